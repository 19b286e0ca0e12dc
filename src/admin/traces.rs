//! Two OpenTelemetry spans for each turn, between the caller's span and the agent's.

use std::fmt;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Limited};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{HeaderExtractor, HeaderInjector, HttpClient};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use tokio::runtime::Handle;
use url::Url;

use crate::engine::{Observer, Report};
use crate::http::{BoxError, Client, Origin, tls};
use crate::task::Turn;

/// These two defaults are the specification's.
const ENDPOINT: &str = "http://localhost:4318";
const TIMEOUT_MS: u64 = 10_000;

const MAX_REPLY: usize = 64 * 1024;

pub struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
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
        let Some(exporter) = exporter()? else { return Ok(None) };
        let mut resource = Resource::builder().build();
        let name = resource.get(&"service.name".into());
        if name.is_none_or(|name| name.as_str().starts_with("unknown_service")) {
            resource = Resource::builder().with_service_name(service.to_owned()).build();
        }
        let provider =
            SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter);
        let provider = provider.build();
        let tracer = provider.tracer(env!("CARGO_PKG_NAME"));
        Ok(Some(Self { provider, tracer }))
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
        let propagator = TraceContextPropagator::new();
        let caller = propagator.extract(&HeaderExtractor(&turn.headers));
        let started = SystemTime::now();
        let open = |name: &str, kind, at: SystemTime, parent: &Context| {
            let span = self.tracer.span_builder(format!("{name} {}", turn.input.skill));
            let span = span.with_kind(kind).with_start_time(at);
            parent.with_span(span.start_with_context(&self.tracer, parent))
        };
        let task = open("task", SpanKind::Server, started - turn.timing.arrived.elapsed(), &caller);
        let agent = open("agent", SpanKind::Client, started, &task);
        propagator.inject_context(&agent, &mut HeaderInjector(&mut turn.headers));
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

/// Nothing unless an endpoint or the exporter is named. The library reads the variables that are
/// not about the connection.
fn exporter() -> Result<Option<SpanExporter>, BoxError> {
    let endpoint = setting("ENDPOINT");
    let is_wanted = match variable("OTEL_TRACES_EXPORTER") {
        Some(names) => names.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")),
        None => endpoint.is_some(),
    };
    let is_disabled = variable("OTEL_SDK_DISABLED").is_some_and(|v| v.eq_ignore_ascii_case("true"));
    if !is_wanted || is_disabled {
        return Ok(None);
    }
    if let Some(other) = setting("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
        return Err(format!(
            "OTEL_EXPORTER_OTLP_PROTOCOL is {other}; set it to http/protobuf, which collectors serve on port 4318"
        )
        .into());
    }
    let collector = Collector::new(endpoint.as_deref().unwrap_or(ENDPOINT))?;
    Ok(Some(SpanExporter::builder().with_http().with_http_client(collector).build()?))
}

/// Sends the spans through the sidecar's one HTTP client.
struct Collector {
    client: Client,
    timeout: Duration,
    /// The SDK exports from a thread of its own, which has no runtime.
    runtime: Handle,
}

impl Collector {
    fn new(endpoint: &str) -> Result<Self, BoxError> {
        let mut origin = Url::parse(endpoint).ok().and_then(|url| Origin::of(&url)).ok_or(
            "OTEL_EXPORTER_OTLP_ENDPOINT must start with http:// or https://, as in http://collector:4318",
        )?;
        let pem = |name| {
            let read = |path| {
                std::fs::read_to_string(&path)
                    .map_err(|error| format!("cannot read {path}: {error}"))
            };
            setting(name).map(read).transpose()
        };
        let (ca, certificate, key) =
            (pem("CERTIFICATE")?, pem("CLIENT_CERTIFICATE")?, pem("CLIENT_KEY")?);
        let identity = certificate.as_deref().zip(key.as_deref());
        if ca.is_some() || identity.is_some() {
            origin.tls = Some(tls::client(ca.as_deref(), identity)?);
        }
        let timeout = setting("TIMEOUT").and_then(|text| text.parse().ok()).unwrap_or(TIMEOUT_MS);
        Ok(Self {
            client: Client::new(origin),
            timeout: Duration::from_millis(timeout),
            runtime: Handle::current(),
        })
    }
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, BoxError> {
        *request.uri_mut() =
            request.uri().path_and_query().cloned().map(Into::into).unwrap_or_default();
        let (client, timeout) = (self.client.clone(), self.timeout);
        let exchange = async move {
            let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
            let body = Limited::new(body, MAX_REPLY).collect().await?.to_bytes();
            Ok(Response::from_parts(head, body))
        };
        self.runtime.spawn(async move { tokio::time::timeout(timeout, exchange).await? }).await?
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collector").finish_non_exhaustive()
    }
}

/// An exporter's setting for traces, or else that for all signals.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
