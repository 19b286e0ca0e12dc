//! Prometheus metrics. Every label comes from the config or from a fixed list, never from a caller.

use std::sync::Arc;

use http::StatusCode;
use prometheus_client::encoding::{EncodeLabelSet, prometheus_text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Metric, Registry};

use crate::engine::{Observer, Report};
use crate::server::Server;

const AGENT_BUCKETS: [f64; 14] =
    [0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0];

const OVERHEAD_BUCKETS: [f64; 12] =
    [0.000_05, 0.000_1, 0.000_25, 0.000_5, 0.001, 0.002_5, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0];

pub struct Metrics {
    registry: Registry,
    tasks: Family<Ending, Counter>,
    agent: Family<OfSkill, Histogram>,
    first_chunk: Family<OfSkill, Histogram>,
    overhead: Family<OfSkill, Histogram>,
    running: Gauge,
    store_is_reachable: Gauge,
    responses: Family<[(&'static str, u16); 1], Counter>,
    reloads: Counter,
    reload_failures: Counter,
    config_is_current: Gauge,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Ending {
    skill: Arc<str>,
    protocol: &'static str,
    outcome: &'static str,
    code: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct OfSkill {
    skill: Arc<str>,
}

impl Metrics {
    pub fn responded(&self, status: StatusCode) {
        self.responses.get_or_create(&[("status", status.as_u16())]).inc();
    }

    pub fn reloaded(&self) {
        self.reloads.inc();
        self.config_is_current.set(1);
    }

    pub fn reload_failed(&self) {
        self.reload_failures.inc();
        self.config_is_current.set(0);
    }

    pub(super) fn encode(&self, server: &Server) -> String {
        self.running.set(server.engine.running() as i64);
        self.store_is_reachable.set(server.engine.store().outage().is_none().into());
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_text::encode(&mut text, &self.registry);
        text
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("a2a_sidecar");
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("build", "The running version", version);
        let to = &mut registry;
        let slow = || Family::<_, _>::new_with_constructor(|| Histogram::new(AGENT_BUCKETS));
        let quick = Family::<_, _>::new_with_constructor(|| Histogram::new(OVERHEAD_BUCKETS));
        let metrics = Self {
            tasks: add(to, "tasks", "Turns of tasks that have ended", Family::default()),
            running: add(to, "tasks_running", "Turns that are running", Gauge::default()),
            store_is_reachable: add(to, "store_up", "0 while Redis is away", Gauge::default()),
            agent: add(to, "agent_seconds", "A turn's exchanges with the agent", slow()),
            first_chunk: add(to, "first_chunk_seconds", "Until the first streamed text", slow()),
            overhead: add(to, "overhead_seconds", "The rest of a turn's time", quick),
            responses: add(to, "http_responses", "Responses on the main port", Family::default()),
            reloads: add(to, "reloads", "Changed configs put to use", Counter::default()),
            reload_failures: add(to, "reload_failures", "Configs refused", Counter::default()),
            config_is_current: add(to, "config_current", "0 after a refusal", Gauge::default()),
            registry,
        };
        metrics.config_is_current.set(1);
        metrics
    }
}

impl Observer for Metrics {
    fn turn_ended(&self, report: &Report<'_>) {
        let (status, agent) = (&report.task.status, report.turn.timing.agent);
        let of_skill = OfSkill { skill: report.task.skill.clone() };
        self.agent.get_or_create(&of_skill).observe(agent.as_secs_f64());
        let overhead = report.elapsed.saturating_sub(agent);
        self.overhead.get_or_create(&of_skill).observe(overhead.as_secs_f64());
        if let Some(first_chunk) = report.first_chunk {
            self.first_chunk.get_or_create(&of_skill).observe(first_chunk.as_secs_f64());
        }
        let ending = Ending {
            skill: of_skill.skill,
            protocol: report.protocol,
            outcome: status.state.name(),
            code: status.code.map_or("", |code| code.name()),
        };
        self.tasks.get_or_create(&ending).inc();
    }
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}
