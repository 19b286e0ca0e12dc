//! Tells this sidecar from whatever else may be at an address, without credentials or a task.

use http::{Method, StatusCode};
use url::{Position, Url};

use super::{Problem, fetch, problem};
use crate::cli::Error;
use crate::cli::remote::Remote;
use crate::server::INSTANCE;

/// The id of the process that listens where the settings say.
pub(super) async fn running(sidecar: &Remote) -> Result<String, Problem> {
    let fix = "start it with `a2a-sidecar run`, or pass the same --listen as it was given";
    match probe(sidecar, "/health").await.map_err(|error| problem(error, fix))? {
        (_, Some(instance)) => Ok(instance),
        (_, None) => Err(problem(
            format!("another program listens at {}", sidecar.url),
            "choose a free port in `listen`, then start the sidecar",
        )),
    }
}

/// The error says who is there instead.
pub(super) async fn is_at(remote: &Remote, url: &Url, instance: &str) -> Result<(), String> {
    let path = &url[Position::BeforePath..Position::AfterQuery];
    match probe(remote, path).await.map_err(|error| error.to_string())? {
        (status, None) => Err(format!(
            "{url} is answered (HTTP {status}) by something that is not an a2a-sidecar"
        )),
        (_, Some(found)) if found != instance => Err(format!(
            "{url} leads to another a2a-sidecar, which is right only if that is a replica"
        )),
        (StatusCode::NOT_FOUND, _) if path.trim_end_matches('/').ends_with("/tasks") => {
            Err(format!("{url} reaches this sidecar, but by a path that it does not serve"))
        }
        _ => Ok(()),
    }
}

async fn probe(remote: &Remote, path: &str) -> Result<(StatusCode, Option<String>), Error> {
    let reply = fetch(remote, Method::HEAD, path).await?;
    let instance = reply.headers().get(INSTANCE).and_then(|id| id.to_str().ok());
    Ok((reply.status(), instance.map(str::to_owned)))
}
