//! The routes by which a stranger checks who the agent is, and gets a Sekuire session.

use http::request::Parts;
use http::{HeaderMap, Response};
use hyper::body::Incoming;

use super::Site;
use crate::auth::{Sekuire, Welcome};
use crate::http::{Body, Chunks, Limits, Peer};
use crate::protocol::handshake::{self, Request, Step};
use crate::store::Store;
use crate::task::Failure;

const MAX_BODY: usize = 4096;

pub(super) struct Route<'a> {
    sekuire: &'a Sekuire,
    step: Step,
}

impl<'a> Route<'a> {
    pub(super) fn of(site: &'a Site, head: &Parts) -> Option<Self> {
        Some(Self { sekuire: site.auth.sekuire()?, step: Step::of(head, &site.card)? })
    }

    pub(super) async fn handle(
        self,
        site: &Site,
        store: &Store,
        peer: &Peer,
        head: &Parts,
        body: Incoming,
    ) -> Response<Body> {
        // A stranger that stalls here must not keep its connection when room is needed.
        let _uploading = peer.uploads.clone();
        let reply = async {
            match self.step {
                Step::About => Ok(handshake::about(&site.card)),
                Step::Hello => {
                    let Welcome { nonce, signature, public_key } =
                        self.sekuire.welcome(read(site, body).await?.nonce()?)?;
                    Ok(handshake::welcome(&site.card, &nonce, &signature, &public_key))
                }
                Step::Auth => {
                    let request = read(site, body).await?;
                    let token =
                        self.sekuire.open_session(request.proof(head)?, store, peer).await?;
                    Ok(handshake::session(&token, Sekuire::SESSION_SECONDS))
                }
            }
        };
        handshake::respond(reply.await)
    }
}

/// A stranger's body is never decompressed, since a decoder alone can take megabytes.
async fn read(site: &Site, body: Incoming) -> Result<Request, Failure> {
    let limits = Limits { body: MAX_BODY, ..site.limits.clone() };
    let body = async { Chunks::new(&HeaderMap::new(), body, &limits)?.collect().await }.await;
    (body.ok().and_then(|body| Request::parse(&body)))
        .ok_or_else(|| Failure::invalid_request("the body must be JSON of at most 4 KiB"))
}
