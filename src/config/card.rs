use url::Url;

use super::Settings;
use super::auth::AuthSettings;
use crate::engine::Service;
use crate::protocol::card::{Address, Card, Scheme, SchemeKind};

pub(super) fn build(settings: &Settings, service: &Service, public_url: Option<Url>) -> Card {
    let mut schemes = Vec::new();
    if let Some(AuthSettings::Methods(_)) = &settings.auth {
        schemes.push(Scheme {
            name: "token".to_owned(),
            description: "A secret token from the agent's operator".to_owned(),
            kind: SchemeKind::Bearer { format: None },
        });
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
        has_extended: !schemes.is_empty(),
        schemes,
        ..Card::new(service)
    }
}
