//! Sekuire's signed requests.

use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;

use super::{Client, MINUTE, Sekuire, from_hex};
use crate::auth::{Refusal, Visit, now};
use crate::http::Budget;
use crate::task::{Caller, Json, Kind};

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

/// JSON as `JSON.stringify(JSON.parse(text))` writes it, which is what Sekuire's SDK hashes.
fn stringify(json: &Json) -> Vec<u8> {
    let mut out = Vec::with_capacity(json.source().len());
    write(json, &mut out);
    out
}

fn write(json: &Json, out: &mut Vec<u8>) {
    match json.kind() {
        Kind::Null | Kind::Bool => out.extend(json.source()),
        Kind::Text => write_text(&json.as_str().unwrap_or_default(), out),
        Kind::Number => {
            let number = json.as_id().and_then(|digits| digits.parse::<f64>().ok());
            match number.filter(|number| number.is_finite()) {
                Some(number) => out.extend(ryu_js::Buffer::new().format(number).as_bytes()),
                None => out.extend(b"null"),
            }
        }
        Kind::List => write_all(*b"[]", json.items(), out, |item, out| write(&item, out)),
        Kind::Object => {
            // A repeated key keeps its first place and its last value.
            let mut members: IndexMap<_, _> = json.entries().collect();
            members.sort_by_cached_key(|key, _| array_index(key).unwrap_or(u32::MAX));
            write_all(*b"{}", members, out, |(key, value), out| {
                write_text(&key, out);
                out.push(b':');
                write(&value, out);
            });
        }
    }
}

fn write_all<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(open);
    for (position, item) in items.into_iter().enumerate() {
        out.extend((position > 0).then_some(b','));
        write(item, out);
    }
    out.push(close);
}

fn write_text(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a Vec takes any write");
}

/// Such keys come first in a JavaScript object, in rising order.
fn array_index(key: &str) -> Option<u32> {
    key.parse().ok().filter(|index: &u32| index.to_string() == key)
}
