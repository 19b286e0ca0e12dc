//! One message, followed until its task ends or asks.

use std::cell::RefCell;
use std::time::Duration;

use bytes::Bytes;
use http::header::LOCATION;
use http::{Response, StatusCode};

use super::screen::Screen;
use crate::agent::Decoder;
use crate::cli::Error;
use crate::cli::remote::{Absent, MAX_REPLY, Remote};
use crate::cli::terminal::glimpse;
use crate::http::{Chunks, MediaType, ReplyBody};
use crate::protocol::client::{Draft, Interface, Operation, Refusal, Transcript};
use crate::task::{Json, State};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

const SPINNER_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Session {
    pub(super) transcript: Transcript,
    remote: Remote,
    interface: Interface,
    /// Whether the address came from the settings rather than from the person.
    is_assumed: bool,
}

impl Session {
    pub(super) fn new(remote: Remote, interface: Interface, is_assumed: bool) -> Self {
        Self { transcript: Transcript::default(), remote, interface, is_assumed }
    }

    pub(super) async fn turn(&mut self, draft: &Draft, screen: &mut Screen) -> Result<(), Error> {
        screen.begin();
        let screen = RefCell::new(screen);
        let spin = async {
            loop {
                tokio::time::sleep(SPINNER_INTERVAL).await;
                screen.borrow_mut().spin();
            }
        };
        tokio::select! {
            result = self.follow(draft, &screen) => result,
            never = spin => never,
        }
    }

    /// Says what became of the task.
    pub(super) async fn cancel(&mut self) -> String {
        let Some(id) = self.transcript.task_id.clone() else {
            return "stopped waiting; the task may still be running".to_owned();
        };
        match self.ask(Operation::Cancel(&id)).await {
            Ok(()) => format!("canceled the task {id}"),
            Err(error) => format!("could not cancel the task {id}: {error}"),
        }
    }

    async fn follow(&mut self, draft: &Draft, screen: &RefCell<&mut Screen>) -> Result<(), Error> {
        match &draft.task_id {
            // To tell the new answer from what the task already holds.
            Some(id) if self.transcript.task_id.is_none() => _ = self.ask(Operation::Get(id)).await,
            Some(_) => {}
            None => self.transcript = Transcript::default(),
        }
        self.transcript.next_turn();
        let reply = self.remote.send(self.interface.request(Operation::Send(draft))?).await;
        let reply = reply.map_err(|error| match self.is_assumed && error.is::<Absent>() {
            true => {
                format!("{error}\nstart it with `a2a-sidecar run`, or name a server with --url")
                    .into()
            }
            false => error,
        })?;
        if reply.status().is_success() && MediaType::of(reply.headers()).is("text/event-stream") {
            self.stream(reply, screen).await?;
        } else {
            self.take(&self.remote.read(reply).await?)?;
        }
        // The server does not wait, or its stream ended early.
        while self.transcript.state.is_none_or(|state| state == State::Working) {
            screen.borrow_mut().update(&self.transcript)?;
            let id =
                self.transcript.task_id.clone().ok_or("the reply ended before it named a task")?;
            tokio::time::sleep(POLL_INTERVAL).await;
            let lost = |error| format!("lost track of the task {id}: {error}");
            self.ask(Operation::Get(&id)).await.map_err(lost)?;
        }
        Ok(())
    }

    async fn stream(
        &mut self,
        reply: Response<ReplyBody>,
        screen: &RefCell<&mut Screen>,
    ) -> Result<(), Error> {
        let (head, body) = reply.into_parts();
        let mut chunks = Chunks::new(&head.headers, body, &self.remote.limits)
            .map_err(|error| format!("the reply {error}"))?;
        let mut decoder = Decoder::sse();
        while let Ok(chunk) = chunks.next().await {
            match &chunk {
                Some(chunk) => decoder.push(chunk),
                None => decoder.finish(),
            }
            while let Some(frame) = decoder.next_frame() {
                // Some servers keep a stream alive with events of their own.
                if !frame.bytes.trim_ascii_start().starts_with(b"{") {
                    continue;
                }
                let event = Json::parse(frame.bytes)
                    .map_err(|error| format!("an event is not JSON: {error}"))?;
                if self.transcript.apply(&event)? {
                    return Ok(());
                }
                screen.borrow_mut().update(&self.transcript)?;
            }
            if decoder.held().max(self.transcript.text.len()) > MAX_REPLY {
                return Err(format!("the answer is larger than {} MiB", MAX_REPLY >> 20).into());
            }
            if chunk.is_none() {
                break;
            }
        }
        Ok(())
    }

    async fn ask(&mut self, operation: Operation<'_>) -> Result<(), Error> {
        self.take(&self.remote.fetch(self.interface.request(operation)?).await?)
    }

    fn take(&mut self, reply: &Response<Bytes>) -> Result<(), Error> {
        if !reply.status().is_success() {
            return Err(refusal(reply));
        }
        let json = Json::parse(reply.body().clone()).map_err(|_| {
            format!("{} answers, but not in A2A: its reply is not JSON", self.remote.url)
        })?;
        self.transcript.apply(&json)?;
        Ok(())
    }
}

pub(super) fn refusal(reply: &Response<Bytes>) -> Error {
    let said = Json::parse(reply.body().clone()).ok().and_then(|body| Refusal::of(&body));
    let said = said.map_or_else(|| glimpse(&String::from_utf8_lossy(reply.body()), 200), |it| it.0);
    let advice = match reply.headers().get(LOCATION).and_then(|target| target.to_str().ok()) {
        Some(target) => format!("; it redirects to {target}, so pass that address as --url"),
        None if reply.status() == StatusCode::UNAUTHORIZED => {
            "; pass valid credentials with --token, A2A_SIDECAR_TOKEN or --cert".to_owned()
        }
        None => String::new(),
    };
    let said = if said.is_empty() { said } else { format!(": {said}") };
    format!("HTTP {}{said}{advice}", reply.status()).into()
}
