use url::Url;

use super::Settings;
use super::agent::parse_url;
use super::mistakes::checked;
use super::sources::Reader;
use crate::auth::{Auth, Methods, Sekuire};
use crate::engine::Service;
use crate::http::tls;
use crate::mapping::Compiler;
use crate::protocol::card::{Address, Card, CardKey, Scheme, SchemeKind};

pub(super) fn build(
    settings: &Settings,
    service: &Service,
    auth: &Auth,
    public_url: Option<Url>,
    reader: &Reader,
    compiler: &mut Compiler<'_>,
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
        key: key(settings, reader, compiler),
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

fn key(settings: &Settings, reader: &Reader, compiler: &mut Compiler<'_>) -> Option<CardKey> {
    let pem = reader.read("signing_key", settings.signing_key.as_ref()?, compiler)?;
    let build = || -> Result<CardKey, Box<dyn std::error::Error>> {
        let url = settings.public_url.as_ref().ok_or(
            "set `public_url` too; otherwise anybody could get a signed card for a Host of their own",
        )?;
        let jku = [url.trim_end_matches('/'), CardKey::PATH].concat();
        Ok(CardKey::new(tls::private_key(&pem)?.secret_der(), &jku)?)
    };
    checked(build(), "signing_key", compiler)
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
