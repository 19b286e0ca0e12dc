//! `demo`, and its agent: a summarizer with an API of its own, as any team might have written it.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::process::ExitCode;

use http::header::CONTENT_TYPE;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpListener;

use super::run::{InspectorPort, Sidecar};
use super::{Error, print};
use crate::config::{Flags, Source};
use crate::protocol::client::local_url;
use crate::server::Site;

const MAPPING: &str = include_str!("../../config/demo.yaml");

const SAMPLE: &str = "Bees carry pollen between flowers. The weather was mild. Without bees and their pollen, many flowers would bear no fruit. Lunch is at noon.";

/// Start a small built-in agent with the sidecar in front of it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  a2a-sidecar demo --listen 127.0.0.1:9000")]
pub(super) struct Demo {
    /// Where to listen [default: 127.0.0.1:8011]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    #[command(flatten)]
    port: InspectorPort,
}

impl Demo {
    pub(super) async fn execute(self) -> Result<ExitCode, Error> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let agent_url = format!("http://{}", listener.local_addr()?);
        tokio::spawn(serve(listener));
        let mapping = MAPPING.replace("http://127.0.0.1:8000", &agent_url);
        let flags =
            Flags { agent: Some(agent_url.clone()), listen: self.listen, ..Flags::default() };
        let sidecar =
            Sidecar::start(Source::text("demo", mapping.clone(), flags), Some(self.port)).await?;
        let url = local_url(sidecar.address, false).origin().ascii_serialization();
        let inspector = sidecar.inspector.as_deref().unwrap_or_default();
        let mapping: String = mapping.lines().map(|line| format!("    {line}\n")).collect();
        print(&format!(
            r#"
An agent that knows nothing of A2A is at {agent_url}. This is all that the sidecar is told:

{mapping}
Send it a task:

    curl {url}/a2a/tasks -d '{{"type": "summarize", "input": {{"message": "{SAMPLE}"}}}}'

Or over A2A:

    a2a-sidecar send --url {url} "{SAMPLE}"

The inspector is at {inspector}

"#
        ))?;
        sidecar.serve().await
    }
}

#[derive(Deserialize)]
struct Job {
    document: String,
    sentences: Option<usize>,
}

async fn serve(listener: TcpListener) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(
            http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(handle)),
        );
    }
}

async fn handle(request: Request<Incoming>) -> Result<Response<String>, Error> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, Site::MAX_BODY).collect().await?.to_bytes();
    let problem =
        |status, text: &str| (status, "application/json", json!({ "problem": text }).to_string());
    let (status, label, text) = match (head.uri.path(), serde_json::from_slice::<Job>(&body)) {
        (_, Err(error)) => problem(StatusCode::BAD_REQUEST, &error.to_string()),
        (_, Ok(job)) if words(&job.document).next().is_none() => {
            problem(StatusCode::OK, "the document has no words")
        }
        ("/v1/summarize", Ok(job)) => {
            let chosen = summarize(&job.document, job.sentences.unwrap_or(3));
            let event = |(position, sentence)| {
                format!(
                    "data: {}\n\n",
                    json!({ "sentence": format!("{}{sentence}", if position > 0 { " " } else { "" }) })
                )
            };
            (
                StatusCode::OK,
                "text/event-stream",
                chosen.into_iter().enumerate().map(event).collect::<String>() + "event: end\n\n",
            )
        }
        ("/v1/count", Ok(job)) => {
            let counts = json!({ "words": words(&job.document).count(), "sentences": sentences(&job.document).count() });
            (StatusCode::OK, "application/json", json!({ "counts": counts }).to_string())
        }
        _ => problem(StatusCode::NOT_FOUND, "no such route"),
    };
    Ok(Response::builder().status(status).header(CONTENT_TYPE, label).body(text)?)
}

/// The sentences whose longer words recur most, in their own order.
fn summarize(document: &str, count: usize) -> Vec<&str> {
    let telling = |text| words(text).filter(|word| word.chars().count() > 3);
    let mut uses = HashMap::<String, usize>::new();
    telling(document).for_each(|word| *uses.entry(word).or_default() += 1);
    let mut ranked: Vec<_> = sentences(document).enumerate().collect();
    ranked.sort_by_cached_key(|(_, sentence)| {
        std::cmp::Reverse(
            telling(sentence).map(|word| uses.get(&word).map_or(0, |uses| uses - 1)).sum::<usize>(),
        )
    });
    ranked.truncate(count);
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, sentence)| sentence).collect()
}

fn sentences(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(['.', '!', '?', '。', '\n'])
        .map(str::trim)
        .filter(|sentence| words(sentence).next().is_some())
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric() && c != '\'')
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}
