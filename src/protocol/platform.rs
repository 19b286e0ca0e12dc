//! `POST /a2a/tasks`, the Sekuire platform's contract.

mod request;

use std::time::Instant;

use http::{Response, StatusCode};

pub(super) use self::request::read_message;
use super::{Call, add_failure_headers, http_status, json_response};
use crate::engine::Error;
use crate::http::Body;
use crate::task::{Code, Failure, Json, Members, Part, State, Task, ToJson, Writer, new_id};

pub async fn handle(call: Call<'_>) -> Response<Body> {
    let (body, _charge) = match call.json() {
        Ok(parsed) => parsed,
        Err(failure) => return refuse(&failure, call.arrived),
    };
    let given_id = request::task_id(&body);
    let made_up;
    let (id, name): (&(dyn ToJson + Sync), _) = match &given_id {
        Some(id) => (id, id.as_id().unwrap_or_default().into_owned()),
        None => {
            made_up = new_id();
            (&made_up, made_up.clone())
        }
    };
    let result = match request::read(&call, &body, name) {
        Ok(request) => call.engine.send(call.service.clone(), request).await,
        Err(failure) => Err(failure.into()),
    };
    let failure = match &result {
        Ok(task) => match task.answer() {
            Some(answer) => return completed(id, answer, call.arrived),
            None => failure_of(task),
        },
        Err(Error::Refused(failure)) => failure.clone(),
        Err(other) => Failure::invalid_request(other.to_string()),
    };
    if result.is_err() {
        tracing::info!(
            task_id =
                given_id.as_ref().and_then(Json::as_id).as_deref().filter(|id| id.len() < 200),
            code = failure.code.name(),
            "refused"
        );
    }
    failed(id, &failure, call.arrived)
}

/// The answer to a request whose task id is not known.
pub fn refuse(failure: &Failure, arrived: Instant) -> Response<Body> {
    failed(&new_id(), failure, arrived)
}

fn completed(id: &dyn ToJson, answer: &[Part], arrived: Instant) -> Response<Body> {
    reply(StatusCode::OK, id, arrived, |reply| {
        reply.field("status", "completed");
        write_result(reply.key("result"), answer);
        write_result(reply.key("output"), answer);
    })
}

fn failed(id: &dyn ToJson, failure: &Failure, arrived: Instant) -> Response<Body> {
    let mut response = reply(http_status(failure.code), id, arrived, |reply| {
        reply.field("status", "failed").key("error").object(|error| {
            error.field("code", failure.code.name()).field("message", &failure.message);
        });
    });
    add_failure_headers(response.headers_mut(), failure);
    response
}

fn reply(
    status: StatusCode,
    id: &dyn ToJson,
    arrived: Instant,
    outcome: impl FnOnce(&mut Members<'_>),
) -> Response<Body> {
    json_response(status, |out| {
        out.object(|reply| {
            outcome(reply.field("task_id", id));
            reply.field("execution_time_ms", &(arrived.elapsed().as_millis() as u64));
        });
    })
}

fn write_result(out: &mut Writer, answer: &[Part]) {
    out.object(|result| {
        result.optional("message", Some(&Part::text_of(answer)).filter(|text| !text.is_empty()));
        match &answer.iter().filter_map(Part::as_data).collect::<Vec<_>>()[..] {
            [] => &mut *result,
            [only] => result.field("data", only),
            several => result.field("data", several),
        };
        let files: Vec<_> = answer.iter().filter(|part| part.is_file()).collect();
        result.optional("files", Some(&files[..]).filter(|files| !files.is_empty()));
    });
}

/// This route knows only two statuses, so a question is a failure too.
fn failure_of(task: &Task) -> Failure {
    let status = &task.status;
    let code = match status.state {
        State::InputRequired => Code::InputRequired,
        State::AuthRequired => Code::AuthRequired,
        _ => status.code.unwrap_or(Code::Rejected),
    };
    let message = match &status.message {
        Some(message) => Part::prose_of(&message.parts).to_string(),
        None => format!("the task was {}", status.state.name()),
    };
    Failure { code, message, retry_after: status.retry_after }
}
