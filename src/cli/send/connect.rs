//! From an address to the interface that its card offers.

use bytes::Bytes;
use http::header::LOCATION;
use http::{Request, StatusCode};
use url::{Host, Position, Url};

use super::turn::refusal;
use crate::cli::Error;
use crate::cli::remote::Remote;
use crate::protocol::client::{CARD_PATHS, Interface};
use crate::task::{Json, Kind};

/// Points `remote` at the server that the card names.
pub(super) async fn by_card(remote: &mut Remote) -> Result<Interface, Error> {
    let card = card(remote).await?;
    let mut interface = Interface::of_card(&card, &remote.url)
        .ok_or("the card offers neither JSON-RPC nor the HTTP+JSON of A2A 1.0")?;
    let (given, named) = (&remote.url, &interface.url);
    if means_itself(named, given) {
        let (origin, rest) = (&given[..Position::BeforePath], &named[Position::BeforePath..]);
        interface.url = format!("{origin}{rest}").parse()?;
    } else if named.origin() != given.origin() && !remote.headers.is_empty() {
        return Err(format!(
            "the card sends callers on to {named}, which is not where you sent your credentials; \
             to call either address, pass it as --url with --protocol {}",
            interface.protocol.name()
        )
        .into());
    }
    remote.url.clone_from(&interface.url);
    Ok(interface)
}

async fn card(remote: &Remote) -> Result<Json, Error> {
    let url = &remote.url;
    let mut places = Vec::new();
    if url.path().ends_with(".json") {
        places.push(url[Position::BeforePath..].to_owned());
    } else {
        for prefix in [url.path().trim_end_matches('/'), ""] {
            let more = CARD_PATHS.map(|path| format!("{prefix}{path}"));
            places
                .extend(more.into_iter().filter(|path| !places.contains(path)).collect::<Vec<_>>());
        }
    }
    for place in &places {
        let request = Request::get(place).header("a2a-version", "1.0").body(Bytes::new())?;
        let reply = remote.fetch(request).await?;
        let card = Json::parse(reply.body().clone()).ok().filter(|it| it.kind() == Kind::Object);
        match (reply.status(), card) {
            (StatusCode::OK, Some(card)) => return Ok(card),
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => return Err(refusal(&reply)),
            _ if reply.headers().contains_key(LOCATION) => return Err(refusal(&reply)),
            _ => {}
        }
    }
    Err(format!(
        "{} has no agent card at {}; if it speaks A2A without one, add --protocol jsonrpc",
        &url[..Position::BeforePath],
        places[0]
    )
    .into())
}

/// Cards often name the address that the server listens on, which is of no use elsewhere.
fn means_itself(named: &Url, given: &Url) -> bool {
    let is_local = match named.host() {
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        host => host == Some(Host::Domain("localhost")),
    };
    is_local && named.port_or_known_default() == given.port_or_known_default()
}
