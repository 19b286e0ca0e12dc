use std::sync::Arc;

use url::Url;

use super::Settings;
use super::agent::parse_url;
use crate::auth::{Auth, Methods, Sekuire};
use crate::engine::Service;
use crate::mapping::Compiler;
use crate::protocol::card::{Address, Card, Scheme, SchemeKind, Signer};

pub(super) fn build(
    settings: &Settings,
    service: &Service,
    auth: &Auth,
    public_url: Option<Url>,
) -> Card {
    let mut card = Card::new(service);
    for skill in &mut card.skills {
        skill.is_public = auth.policy.skills.iter().all(|(id, _)| *id != skill.id);
    }
    Card {
        name: settings.name().to_owned(),
        description: settings.description.clone(),
        version: settings.version.clone(),
        address: Address {
            public_url,
            listen: settings.listen.0,
            is_tls: settings.tls.is_some(),
            trusts_forwarded: settings.trust_forwarded_headers,
        },
        has_extended: auth.methods().is_some(),
        schemes: auth.methods().map(schemes).unwrap_or_default(),
        signer: auth.card_key.clone().map(|key| Arc::new(move |card: &_| key.sign(card)) as Signer),
        agent_id: auth.sekuire().map(|sekuire| sekuire.agent_id.clone()),
        ..card
    }
}

/// Clients add paths to it, and anybody can read it.
pub(super) fn public_url(written: &str, compiler: &mut Compiler<'_>) -> Option<Url> {
    let url = parse_url(written, compiler)?;
    if url.query().or(url.fragment()).or(url.password()).is_some() || !url.username().is_empty() {
        compiler.mistake("write only a scheme, a host and a path here, with no query and no user");
    }
    Some(url)
}

/// A2A has no scheme for Sekuire's signatures, so that one is given as its session header.
fn schemes(methods: &Methods) -> Vec<Scheme> {
    use SchemeKind::{Bearer, Header, MutualTls};
    const TOKEN: &str = "A secret token from the agent's operator";
    const JWT: &str = "A JWT whose audience is this agent";
    const MTLS: &str = "A client certificate with a SPIFFE id or a DNS name";
    const SEKUIRE: &str = "A session from /sekuire/hello and /sekuire/auth; each request also needs x-sekuire-timestamp and x-sekuire-signature";
    let all = [
        (!methods.tokens.is_empty(), "token", TOKEN, Bearer { format: None }),
        (methods.jwt.is_some(), "jwt", JWT, Bearer { format: Some("JWT") }),
        (methods.mtls.is_some(), "mtls", MTLS, MutualTls),
        (methods.sekuire.is_some(), "sekuire", SEKUIRE, Header { name: Sekuire::SESSION }),
    ];
    let scheme = |(is_on, name, description, kind): (bool, &str, &str, _)| {
        is_on.then(|| Scheme { name: name.into(), description: description.into(), kind })
    };
    all.into_iter().filter_map(scheme).collect()
}
