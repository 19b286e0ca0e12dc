//! The settings that name callers: lists, and limits for each.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::auth::{Ledger, Method, Names, Pattern, Policy, Quota, Rate};
use crate::config::Settings;
use crate::config::mistakes::checked;
use crate::config::units::{Count, Time};
use crate::mapping::{Compiler, suggestion};

/// What is left out stays as it is for other callers.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct QuotaSettings {
    pub rate: Option<RateSetting>,
    /// How many tasks this caller may run at once.
    pub tasks: Option<Count>,
}

/// Requests in a period, such as 10/s, 600/m or 5/10s.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct RateSetting(Rate);

impl TryFrom<String> for RateSetting {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parse = || {
            let (requests, period) = text.split_once('/')?;
            let one = if period.trim().starts_with(char::is_alphabetic) { "1" } else { "" };
            let period = Time::try_from([one, period].concat());
            let requests = Count::try_from(requests.to_owned()).ok()?.0.try_into().ok()?;
            Some(Self(Rate { requests, period: period.ok()?.0 }))
        };
        parse().ok_or_else(|| {
            format!("`{text}` will not do; write a rate such as 10/s, 600/m or 5/10s")
        })
    }
}

pub(super) fn build(settings: &Settings, ledger: Ledger, compiler: &mut Compiler<'_>) -> Policy {
    let limits = &settings.limits;
    let quota = Quota {
        rate: limits.rate.map(|rate| rate.0),
        tasks: limits.tasks_per_caller.map(|tasks| tasks.0),
    };
    let exceptions = compiler.elsewhere(&["limits", "callers"], |compiler| {
        let exceptions = limits.callers.iter().filter_map(|(name, own)| {
            let quota = Quota {
                rate: own.rate.map(|rate| rate.0).or(quota.rate),
                tasks: own.tasks.map(|tasks| tasks.0).or(quota.tasks),
            };
            Some((checked(pattern(name, settings), name, compiler)?, quota))
        });
        exceptions.collect()
    });
    let skills = settings.skills.iter().filter_map(|(id, skill)| {
        let written = skill.callers.as_ref()?;
        let path = ["skills", id, "callers"];
        Some((
            id.clone(),
            compiler.elsewhere(&path, |compiler| callers(written, settings, compiler)),
        ))
    });
    Policy { skills: skills.collect(), quota, exceptions, ledger }
}

/// A list of full names.
pub(in crate::config) fn callers(
    written: &[String],
    settings: &Settings,
    compiler: &mut Compiler<'_>,
) -> Names {
    list(written, compiler, |name| pattern(name, settings))
}

/// A method's own `allow` list, where its prefix may be left out.
pub(super) fn allowed(
    method: Method,
    written: &Option<Vec<String>>,
    compiler: &mut Compiler<'_>,
) -> Option<Names> {
    let (written, prefix) = (written.as_ref()?, method.prefix());
    Some(compiler.at("allow", |compiler| {
        list(written, compiler, |name| {
            Ok(Pattern::new(&[prefix, name.strip_prefix(prefix).unwrap_or(name)].concat())?)
        })
    }))
}

fn list(
    written: &[String],
    compiler: &mut Compiler<'_>,
    read: impl Fn(&str) -> Result<Pattern, String>,
) -> Names {
    let patterns = (written.iter().enumerate())
        .filter_map(|(position, name)| checked(read(name), position, compiler));
    Names(patterns.collect())
}

/// A name that no caller can have is a mistake.
fn pattern(name: &str, settings: &Settings) -> Result<Pattern, String> {
    let pattern = Pattern::new(name)?;
    let Some(methods) = settings.methods() else {
        return (pattern.matches("anonymous").then_some(pattern))
            .ok_or_else(|| format!("`{name}` cannot call while `auth` has no method; set one"));
    };
    let clients = methods.sekuire.iter().flat_map(|sekuire| sekuire.clients.keys());
    let listed: Vec<_> = (methods.tokens.keys().cloned())
        .chain(clients.map(|client| [Method::Sekuire.prefix(), client].concat()))
        .collect();
    match pattern.method() {
        None => Ok(pattern),
        Some(method @ (Method::Jwt | Method::Mtls)) if methods.has(method) => Ok(pattern),
        Some(_) if listed.iter().any(|caller| pattern.matches(caller)) => Ok(pattern),
        Some(_) => {
            let open =
                [Method::Jwt, Method::Mtls].into_iter().filter(|&method| methods.has(method));
            let open: Vec<_> = open.map(|method| format!("{}NAME", method.prefix())).collect();
            let known = listed.iter().chain(&open).map(String::as_str);
            Err(format!("no caller is named `{name}`; {}", suggestion(name, known)))
        }
    }
}
