//! An extractive summarizer with an API of its own, as any team might have written it.

use std::collections::HashMap;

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

use crate::http::BoxError;

const MAX_BODY: usize = 32 << 20;

#[derive(Deserialize)]
struct Job {
    document: String,
    sentences: Option<usize>,
}

pub(super) async fn serve(listener: TcpListener) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(
            http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(handle)),
        );
    }
}

async fn handle(request: Request<Incoming>) -> Result<Response<String>, BoxError> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, MAX_BODY).collect().await?.to_bytes();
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
