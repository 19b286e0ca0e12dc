//! Two OpenTelemetry spans for each turn, between the caller's span and the agent's.

use std::time::SystemTime;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};

use super::otlp;
use crate::engine::{Observer, Report};
use crate::http::BoxError;
use crate::task::Turn;

pub struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    propagator: TraceContextPropagator,
}

/// The open spans, which travel with the turn.
#[derive(Clone)]
struct Spans {
    task: Context,
    agent: Context,
    started: SystemTime,
}

impl Traces {
    /// Nothing unless the `OTEL_*` variables ask for traces. They may also override `service`.
    pub fn from_environment(service: &str) -> Result<Option<Self>, BoxError> {
        let Some(exporter) = otlp::exporter()? else { return Ok(None) };
        let mut resource = Resource::builder().build();
        let name = resource.get(&"service.name".into());
        if name.is_none_or(|name| name.as_str().starts_with("unknown_service")) {
            resource = Resource::builder().with_service_name(service.to_owned()).build();
        }
        let provider =
            SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter);
        let provider = provider.build();
        let tracer = provider.tracer(env!("CARGO_PKG_NAME"));
        Ok(Some(Self { provider, tracer, propagator: TraceContextPropagator::new() }))
    }

    /// Sends the spans that are still queued, giving up after five seconds.
    pub async fn flush(&self) {
        let provider = self.provider.clone();
        // The SDK logs its own failures.
        let _ = tokio::task::spawn_blocking(move || provider.shutdown()).await;
    }
}

impl Observer for Traces {
    fn turn_started(&self, turn: &mut Turn, _protocol: &'static str) {
        let caller = self.propagator.extract(&HeaderExtractor(&turn.headers));
        let started = SystemTime::now();
        let open = |name: &str, kind, at: SystemTime, parent: &Context| {
            let span = self.tracer.span_builder(format!("{name} {}", turn.input.skill));
            let span = span.with_kind(kind).with_start_time(at);
            parent.with_span(span.start_with_context(&self.tracer, parent))
        };
        let task = open("task", SpanKind::Server, started - turn.timing.arrived.elapsed(), &caller);
        let agent = open("agent", SpanKind::Client, started, &task);
        self.propagator.inject_context(&agent, &mut HeaderInjector(&mut turn.headers));
        // The library writes this header even when there is nothing to put in it.
        if turn.headers.get("tracestate").is_some_and(|state| state.is_empty()) {
            turn.headers.remove("tracestate");
        }
        turn.extensions.insert(Spans { task, agent, started });
    }

    fn turn_ended(&self, report: &Report<'_>) {
        let Some(spans) = report.turn.extensions.get::<Spans>() else { return };
        let (task, agent) = (spans.task.span(), spans.agent.span());
        if !task.is_recording() {
            return;
        }
        let (input, status) = (&report.turn.input, &report.task.status);
        task.set_attributes([
            KeyValue::new("a2a.task.id", input.task_id.clone()),
            KeyValue::new("a2a.context.id", input.context_id.clone()),
            KeyValue::new("a2a.skill", input.skill.clone()),
            KeyValue::new("a2a.protocol", report.protocol),
            KeyValue::new("a2a.outcome", status.state.name()),
        ]);
        if let Some(first_chunk) = report.first_chunk {
            let at = SystemTime::now() - report.elapsed.saturating_sub(first_chunk);
            task.add_event_with_timestamp("first chunk", at, Vec::new());
        }
        // The failure's message may hold the agent's text, so only its code leaves.
        if let Some(code) = status.code {
            task.set_attribute(KeyValue::new("error.type", code.name()));
            task.set_status(Status::error(code.name()));
        }
        agent.end_with_timestamp(spans.started + report.turn.timing.agent);
        task.end();
    }
}
