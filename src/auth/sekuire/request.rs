//! Sekuire's signed requests.

use std::sync::Arc;

use bytes::Bytes;

use super::stringify::stringify;
use super::{Client, MINUTE, Sekuire, from_hex};
use crate::auth::{Refusal, Visit, now};
use crate::http::Budget;
use crate::task::{Caller, Json};

/// How far a request's timestamp may be from our clock.
const SKEW: i64 = 5 * MINUTE;

/// A request from a listed client's session, whose signature is still to be checked.
pub struct Signed<'a> {
    pub(in crate::auth) visit: Visit<'a>,
    client: &'a Client,
    timestamp: i64,
    signature: [u8; 64],
}

impl Sekuire {
    pub(in crate::auth) async fn begin<'a>(
        &'a self,
        visit: Visit<'a>,
    ) -> Result<Signed<'a>, Refusal> {
        let header = |name: &str| visit.head.headers.get(name)?.to_str().ok();
        let signature = header("x-sekuire-signature")
            .and_then(from_hex)
            .ok_or("x-sekuire-signature is missing, or not 128 hex digits")?;
        let timestamp = header("x-sekuire-timestamp")
            .and_then(milliseconds)
            .ok_or("x-sekuire-timestamp is missing, or neither milliseconds nor a date")?;
        check_time(timestamp)?;
        let client = self.session(header(Self::SESSION).unwrap_or_default(), visit.store).await?;
        if self.remembers_since.is_some_and(|start| timestamp < start) {
            return Err("the request is older than the memory store, so it may be a replay".into());
        }
        Ok(Signed { visit, client, timestamp, signature })
    }
}

impl Signed<'_> {
    /// Gives the body that was signed. That may be JavaScript's spelling of the one that was sent,
    /// whose further digits and repeated keys nobody has vouched for.
    pub(in crate::auth) async fn confirm(
        &self,
        sent: Bytes,
        budget: &Budget,
    ) -> Result<(Arc<Caller>, Bytes), Refusal> {
        const WRONG: &str = "the request's signature is wrong";
        let (message, body) = match self.signed_message(&sent) {
            Some(message) => (message, sent),
            None => {
                let json = Json::parse(sent).or(Err(WRONG))?;
                let rewritten = Bytes::from(stringify(&json));
                let message = self.signed_message(&rewritten).ok_or(WRONG)?;
                let mut charge = budget.charge();
                charge
                    .grow_to(rewritten.len())
                    .map_err(|full| Refusal::unavailable(full.to_string()))?;
                (message, charge.attach(rewritten))
            }
        };
        // Again, or a body could be held back until the mark of its first use is gone.
        check_time(self.timestamp)?;
        // Long enough for a replica whose clock is behind.
        let lifetime = self.timestamp + SKEW + MINUTE - now();
        if !self.client.use_up(&message, lifetime, self.visit.store).await? {
            return Err("the signed request is a replay".into());
        }
        Ok((self.client.pass.enter()?, body))
    }

    /// A proxy may have taken the path of `public_url` off the path that the client signed.
    fn signed_message(&self, body: &[u8]) -> Option<String> {
        let Visit { head, public_url, .. } = self.visit;
        let prefix = public_url.map(|url| url.path().trim_end_matches('/'));
        let (method, path, hash) = (&head.method, head.uri.path(), blake3::hash(body));
        std::iter::once("")
            .chain(prefix.filter(|prefix| !prefix.is_empty()))
            .map(|prefix| format!("{method}\n{prefix}{path}\n{}\n{hash}", self.timestamp))
            .find(|message| self.client.has_signed(message, &self.signature))
    }
}

fn check_time(timestamp: i64) -> Result<(), &'static str> {
    match timestamp.abs_diff(now()) <= SKEW.unsigned_abs() {
        true => Ok(()),
        false => Err("the request's timestamp is more than 5 minutes from the sidecar's clock"),
    }
}

fn milliseconds(text: &str) -> Option<i64> {
    let date = || {
        let rfc_2822 = |_| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text);
        text.parse::<jiff::Timestamp>().or_else(rfc_2822).ok().map(jiff::Timestamp::as_millisecond)
    };
    text.parse::<f64>().ok().map(|number| number as i64).or_else(date)
}
