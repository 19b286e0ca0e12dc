use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, Span};
use prost::Message;
use rustix::process::Signal;
use serde_json::json;

use crate::support::{Agent, Authority, CHAT, Launch, Received, Reply, Sidecar};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "b7ad6b7169203331";

fn accept(_: &Received) -> Reply {
    Reply::new(200, "application/x-protobuf", "")
}

fn traced(agent: &Agent, collector: &Agent) -> Launch {
    Launch::new(&format!("name: Echo\n{CHAT}"))
        .agent(agent)
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)
}

async fn ask_within_trace(sidecar: &Sidecar, flags: &str) {
    let task = sidecar.posting(json!({ "task_id": "t-1", "input": "private words" }));
    let task = task.header("traceparent", &format!("00-{TRACE}-{PARENT}-{flags}"));
    task.header("tracestate", "vendor=1").send().await.message();
}

/// Everything that the collector has once the sidecar has stopped.
async fn exported(mut sidecar: Sidecar, collector: &Agent) -> Vec<ResourceSpans> {
    sidecar.signal(Signal::TERM);
    assert!(sidecar.exited().await.success());
    let decode = |request: Received| ExportTraceServiceRequest::decode(&*request.body).unwrap();
    collector.requests().into_iter().flat_map(|request| decode(request).resource_spans).collect()
}

fn span<'a>(exported: &'a [ResourceSpans], name: &str) -> &'a Span {
    let mut spans = exported.iter().flat_map(|all| &all.scope_spans).flat_map(|scope| &scope.spans);
    spans.find(|span| span.name == name).expect("the span was exported")
}

fn text<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a str> {
    match attributes.iter().find(|pair| pair.key == key)?.value.as_ref()?.value.as_ref()? {
        Value::StringValue(text) => Some(text),
        _ => None,
    }
}

fn service(exported: &[ResourceSpans]) -> Option<&str> {
    text(&exported[0].resource.as_ref()?.attributes, "service.name")
}

#[tokio::test]
async fn spans_join_the_callers_trace_to_the_agents() {
    let (agent, collector) = (Agent::echo().await, Agent::start(accept).await);
    let sidecar = traced(&agent, &collector).start().await;
    ask_within_trace(&sidecar, "01").await;

    let exported = exported(sidecar, &collector).await;
    let (task, call) = (span(&exported, "task chat"), span(&exported, "agent chat"));
    assert_eq!([&task.trace_id, &task.parent_span_id].map(hex::encode), [TRACE, PARENT]);
    assert_eq!((&call.trace_id, &call.parent_span_id), (&task.trace_id, &task.span_id));
    assert!(task.start_time_unix_nano <= call.start_time_unix_nano);
    assert!(call.start_time_unix_nano < call.end_time_unix_nano);
    assert!(call.end_time_unix_nano <= task.end_time_unix_nano);
    let onward = format!("00-{TRACE}-{}-01", hex::encode(&call.span_id));
    assert_eq!(agent.last().header("traceparent"), Some(&*onward));
    assert_eq!(agent.last().header("tracestate"), Some("vendor=1"));
    assert_eq!(text(&task.attributes, "a2a.task.id"), Some("t-1"));
    assert_eq!(text(&task.attributes, "a2a.outcome"), Some("completed"));
    assert_eq!(service(&exported), Some("Echo"));
    assert_eq!(collector.last().target, "/v1/traces");
    assert!(collector.requests().iter().all(|request| !request.text().contains("private")));
}

#[tokio::test]
async fn a_failure_without_a_parent_starts_a_trace_and_shows_only_its_code() {
    let agent = Agent::replying(Reply::new(500, "text/plain", "no")).await;
    let collector = Agent::start(accept).await;
    let sidecar = traced(&agent, &collector).start().await;
    sidecar.posting(json!({ "input": "a" })).header("traceparent", "rubbish").send().await;

    let exported = exported(sidecar, &collector).await;
    let task = span(&exported, "task chat");
    assert!(task.parent_span_id.is_empty());
    assert_eq!(task.status.as_ref().map(|it| (it.code, &*it.message)), Some((2, "agent_error")));
    assert!(agent.last().header("traceparent").unwrap().contains(&hex::encode(&task.trace_id)));
    assert_eq!(agent.last().header("tracestate"), None);
}

#[tokio::test]
async fn the_standard_variables_set_the_endpoint_its_authority_headers_and_the_service() {
    let (agent, authority) = (Agent::echo().await, Authority::new());
    let collector = Agent::start_at("127.0.0.1:0", Some(authority.server(false)), accept).await;
    let launch = traced(&agent, &agent)
        .file("ca.pem", authority.pem())
        .env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &format!("{}/spans", collector.url))
        .env("OTEL_EXPORTER_OTLP_CERTIFICATE", "ca.pem")
        .env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20abc")
        .env("OTEL_SERVICE_NAME", "front");
    let sidecar = launch.start().await;
    ask_within_trace(&sidecar, "01").await;

    assert_eq!(service(&exported(sidecar, &collector).await), Some("front"));
    assert_eq!(collector.last().target, "/spans");
    assert_eq!(collector.last().header("authorization"), Some("Bearer abc"));
}

#[tokio::test]
async fn nothing_is_sent_when_the_caller_or_the_variables_say_so() {
    for (flags, variable, value) in [
        ("00", "OTEL_TRACES_EXPORTER", "otlp"),
        ("01", "OTEL_TRACES_EXPORTER", "none"),
        ("01", "OTEL_TRACES_SAMPLER", "always_off"),
        ("01", "OTEL_SDK_DISABLED", "true"),
    ] {
        let (agent, collector) = (Agent::echo().await, Agent::start(accept).await);
        let sidecar = traced(&agent, &collector).env(variable, value).start().await;
        ask_within_trace(&sidecar, flags).await;
        assert!(exported(sidecar, &collector).await.is_empty(), "{variable}={value}");
        assert!(agent.last().header("traceparent").unwrap().contains(TRACE));
    }
}

#[tokio::test]
async fn a_collector_that_hangs_holds_up_neither_tasks_nor_the_exit() {
    let (agent, collector) = (Agent::echo().await, Agent::start(|r| accept(r).held()).await);
    let launch = traced(&agent, &collector).env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000");
    let sidecar = launch.env("OTEL_BSP_SCHEDULE_DELAY", "10").start().await;
    ask_within_trace(&sidecar, "01").await;
    collector.called(1).await;
    ask_within_trace(&sidecar, "01").await;
    assert_eq!(exported(sidecar, &collector).await.len(), 1);
}

#[tokio::test]
async fn another_protocol_is_named_in_the_log_and_tasks_are_served() {
    let (agent, collector) = (Agent::echo().await, Agent::start(accept).await);
    let launch = traced(&agent, &collector).env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    let sidecar = launch.start().await;
    ask_within_trace(&sidecar, "01").await;
    assert!(sidecar.log().contains("is grpc; set it to http/protobuf"), "{}", sidecar.log());
}
