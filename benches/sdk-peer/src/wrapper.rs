//! The translation between A2A and the mock agent's API.

use std::{fmt::Display, io};

use a2a::{
    A2AError, Artifact, Message, Part, PartContent, StreamResponse, Task, TaskArtifactUpdateEvent,
    TaskState, TaskStatus, TaskStatusUpdateEvent,
};
use a2a_server::{AgentExecutor, ExecutorContext};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{
    FutureExt, StreamExt, TryFutureExt, TryStreamExt,
    stream::{self, BoxStream},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

type Events = BoxStream<'static, Result<StreamResponse, A2AError>>;

/// The SDK fails a caller that falls 32 events behind, so its writer must get to run. An event is two
/// lines, and yielding no more often than this lets several share a write.
const LINES_BETWEEN_YIELDS: u64 = 32;

#[derive(Clone)]
pub struct Wrapper {
    pub client: reqwest::Client,
    pub agent: reqwest::Url,
    pub streams: bool,
}

impl AgentExecutor for Wrapper {
    fn execute(&self, context: ExecutorContext) -> Events {
        if self.streams {
            return self.clone().relay(context).try_flatten_stream().boxed();
        }
        self.clone().answer(context).into_stream().boxed()
    }

    fn cancel(&self, context: ExecutorContext) -> Events {
        stream::iter([Ok(update(context.task_info(), TaskState::Canceled))]).boxed()
    }
}

impl Wrapper {
    /// One finished task: the SDK copies the task for each event, so fewer events are cheaper.
    async fn answer(self, context: ExecutorContext) -> Result<StreamResponse, A2AError> {
        let response = self.call(context.message.as_ref()).await?;
        let part = match response.json().await.map_err(internal)? {
            Answer::Summary(text) => Part::text(text),
            Answer::Record(value) => Part::data(value),
        };
        let artifacts = Some(vec![artifact(part)]);
        Ok(task(context, TaskState::Completed, artifacts))
    }

    async fn relay(self, context: ExecutorContext) -> Result<Events, A2AError> {
        let response = self.call(context.message.as_ref()).await?;
        let bytes = StreamReader::new(response.bytes_stream().map_err(io::Error::other));
        let ids = context.task_info();
        let mut append = false;
        let updates = FramedRead::new(bytes, LinesCodec::new())
            .map_err(internal)
            .zip(stream::iter(0_u64..))
            .then(|(line, number)| async move {
                if number % LINES_BETWEEN_YIELDS == 0 {
                    tokio::task::yield_now().await;
                }
                line
            })
            .try_filter_map(|line| async move {
                let Some(data) = line.strip_prefix("data: ") else {
                    return Ok(None);
                };
                serde_json::from_str(data).map(Some).map_err(internal)
            })
            .map_ok(move |frame| match frame {
                Frame::Delta(text) => StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
                    task_id: ids.0.clone(),
                    context_id: ids.1.clone(),
                    artifact: artifact(Part::text(text)),
                    append: Some(std::mem::replace(&mut append, true)),
                    last_chunk: None,
                    metadata: None,
                }),
                Frame::Done(true) => update(ids.clone(), TaskState::Completed),
                Frame::Done(false) => update(ids.clone(), TaskState::Failed),
            });
        let first = task(context, TaskState::Working, None);
        Ok(stream::iter([Ok(first)]).chain(updates).boxed())
    }

    async fn call(&self, message: Option<&Message>) -> Result<reqwest::Response, A2AError> {
        let mut question = Question { max_words: 100, ..Question::default() };
        for part in message.iter().flat_map(|message| &message.parts) {
            match &part.content {
                PartContent::Text(text) => question.document = Some(text),
                PartContent::Data(value) => question.record = Some(value),
                PartContent::Raw(bytes) => question.file = Some(BASE64_STANDARD.encode(bytes)),
                PartContent::Url(_) => return Err(A2AError::content_type_not_supported()),
            }
        }
        let response = self.client.post(self.agent.clone()).json(&question).send();
        let response = response.await.map_err(internal)?;
        response.error_for_status().map_err(internal)
    }
}

#[derive(Default, Serialize)]
struct Question<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    document: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    max_words: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Answer {
    Summary(String),
    Record(Value),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Frame {
    Delta(String),
    Done(bool),
}

fn task(
    context: ExecutorContext,
    state: TaskState,
    artifacts: Option<Vec<Artifact>>,
) -> StreamResponse {
    StreamResponse::Task(Task {
        id: context.task_id,
        context_id: context.context_id,
        status: status(state),
        artifacts,
        history: context.message.map(|message| vec![message]),
        metadata: None,
    })
}

fn update((task_id, context_id): (String, String), state: TaskState) -> StreamResponse {
    StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
        task_id,
        context_id,
        status: status(state),
        metadata: None,
    })
}

fn status(state: TaskState) -> TaskStatus {
    TaskStatus { state, message: None, timestamp: None }
}

fn artifact(part: Part) -> Artifact {
    Artifact {
        artifact_id: "answer".into(),
        name: None,
        description: None,
        parts: vec![part],
        metadata: None,
        extensions: None,
    }
}

fn internal(error: impl Display) -> A2AError {
    A2AError::internal(error.to_string())
}
