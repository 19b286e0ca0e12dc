//! Calls from the page. They take the server's own routes, from just past the check of credentials.

use std::sync::Arc;

use bytes::Bytes;
use http::Request;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::record::{Origin, Recording};
use super::routes::Page;
use crate::http::Peer;
use crate::protocol::client::{Draft, Interface, Operation, Protocol, platform};
use crate::server::Admitted;
use crate::task::{Caller, Json, Part};

pub(super) struct Outgoing {
    request: Request<Bytes>,
    caller: Arc<Caller>,
    origin: Origin,
}

impl Page {
    /// `form` has `protocol`, `skill`, `text`, `data`, `files`, and `after`, the call before.
    pub(super) fn chat(&self, form: &Json) -> Result<Outgoing, String> {
        let text = |key| Some(form.get(key)?.as_str()?.into_owned()).filter(|it| !it.is_empty());
        let protocol = text("protocol").and_then(|name| Protocol::named(&name));
        let data = text("data").map(|data| Json::parse(data.into())).transpose();
        let data = data.map_err(|error| format!("The data is not JSON: {error}"))?;
        let mut draft = Draft { skill: text("skill"), ..Draft::default() };
        draft.parts.extend(text("text").map(Part::text).into_iter().chain(data.map(Part::data)));
        draft
            .parts
            .extend(form.get("files").iter().flat_map(Json::items).flat_map(|it| Part::file(&it)));
        let before = form.get("after").and_then(|id| self.inspector.find(id.to().ok()?));
        if let Some(turn) =
            before.as_ref().map(|call| call.lock()).as_ref().and_then(|it| it.turn.as_ref())
        {
            let is_paused = turn.ending.as_ref().is_some_and(|ending| ending.state.is_paused());
            draft.context_id = Some(turn.context_id.clone());
            draft.task_id = is_paused.then(|| turn.task_id.clone());
        }
        let interface = Interface::new(protocol.ok_or("No such protocol.")?, self.sidecar_url());
        let request = interface.request(Operation::Send(&draft)).map_err(|it| it.to_string())?;
        let caller = match self.server.site.load().auth.methods().is_some() {
            true => Arc::new(Caller::new("inspector", "inspector")),
            false => Caller::anonymous(),
        };
        Ok(Outgoing { request, caller, origin: Origin::Chat })
    }

    /// Gives the id of the new call. Its reply is only recorded.
    pub(super) fn dispatch(&self, outgoing: Outgoing, peer: Arc<Peer>, spent: Incoming) -> u64 {
        let ticket = self.inspector.ticket(outgoing.origin);
        let (mut head, body) = outgoing.request.into_parts();
        head.extensions.insert(Admitted { caller: outgoing.caller, body });
        head.extensions.insert(ticket);
        let server = self.server.clone();
        tokio::spawn(async move {
            let mut reply =
                server.respond(&peer, Request::from_parts(head, spent)).await.into_body();
            while let Some(Ok(_)) = reply.frame().await {}
        });
        ticket.id
    }
}

impl Recording {
    pub(super) fn again(&self) -> Result<Outgoing, String> {
        let record = self.lock();
        let kept = record.whole_body.as_ref().zip(record.caller.clone());
        let (body, caller) = match (kept, record.why_not_again()) {
            (Some(kept), None) => kept,
            (_, why) => return Err(why.unwrap_or_default().to_owned()),
        };
        let renamed = record.turn.as_ref().and_then(|turn| platform::renamed(body, &turn.task_id));
        let request = Request::builder().method(&self.method).uri(&self.target);
        let mut request =
            request.body(renamed.unwrap_or_else(|| body.clone())).map_err(|it| it.to_string())?;
        request.headers_mut().clone_from(&record.headers);
        for name in [CONTENT_LENGTH, CONTENT_ENCODING] {
            request.headers_mut().remove(name);
        }
        Ok(Outgoing { request, caller, origin: Origin::Again(self.id) })
    }
}
