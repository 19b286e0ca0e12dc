//! The parameters of each operation, in every dialect.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::Dialect;
use super::fields::Fields;
use super::write::{WRAPPED, state_name};
use crate::engine::{Request, Target};
use crate::protocol::{Call, platform};
use crate::store::{Cursor, Query};
use crate::task::{
    Content, Failure, Json, Kind, Message, Owner, Part, Role, State, Timestamp, Webhook, new_id,
};

const PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 100;

/// A message, and how its sender wants to be answered.
pub(super) struct Sending {
    pub(super) request: Request,
    pub(super) waits: bool,
    pub(super) history: Option<usize>,
}

pub(super) fn sending(
    call: &Call<'_>,
    params: &Fields,
    dialect: Dialect,
    protocol: &'static str,
) -> Result<Sending, Failure> {
    let given = params.get("message").ok_or_else(|| params.missing("message"))?;
    let (message, target, context_id) = match dialect {
        Dialect::Sekuire => {
            let name = alias(params)?.unwrap_or_else(new_id);
            let content = params.json.fingerprint();
            let context_id = params.string("contextId")?.or(params.string("sessionId")?);
            (platform::read_message(Some(&given))?, Target::Alias { name, content }, context_id)
        }
        Dialect::V1 | Dialect::V03 => {
            let given = Fields::new(given, "message.")?;
            let target = given.string("taskId")?.map_or(Target::New, Target::Task);
            (message(&given, dialect)?, target, given.string("contextId")?)
        }
    };
    let metadata = params.object("metadata")?;
    let skill = [&message.metadata, &metadata].into_iter().flatten().find_map(skill).transpose()?;
    let request = Request::new(call.caller.clone(), message, call.arrival(protocol));
    let request = Request { target, skill, context_id, metadata, ..request };
    let mut sending = Sending { request, waits: true, history: None };

    if let Some(configuration) = params.child("configuration", "configuration.")? {
        sending.history = configuration.count("historyLength")?;
        sending.waits = configuration.flag("returnImmediately")? != Some(true)
            && configuration.flag("blocking")? != Some(false);
        let config = (configuration.get("taskPushNotificationConfig"))
            .or_else(|| configuration.get("pushNotificationConfig"));
        sending.request.webhook = config.map(|config| webhook(config, dialect)).transpose()?;
    }
    Ok(sending)
}

/// The task id that a Sekuire caller chose.
pub(super) fn alias(params: &Fields) -> Result<Option<String>, Failure> {
    Ok(params.string("taskId")?.or(params.string("id")?))
}

fn skill(metadata: &Json) -> Option<Result<String, Failure>> {
    match metadata.field("skill")?.as_str() {
        Some(skill) => (!skill.is_empty()).then(|| Ok(skill.into_owned())),
        None => Some(Err(Failure::invalid_request("metadata.skill must be a string"))),
    }
}

fn message(given: &Fields, dialect: Dialect) -> Result<Message, Failure> {
    let roles = if dialect == Dialect::V1 { "ROLE_USER or ROLE_AGENT" } else { "user or agent" };
    let role = given.read("role", roles, |role| match &*role.as_id()? {
        "ROLE_USER" | "user" | "1" => Some(Role::User),
        "ROLE_AGENT" | "agent" | "2" => Some(Role::Agent),
        _ => None,
    })?;
    let parts = given.read("parts", "a list of at least one part", |parts| {
        (parts.kind() == Kind::List && !parts.is_empty_container()).then(|| parts.clone())
    })?;
    let parts = parts.ok_or_else(|| given.missing("parts"))?;
    Ok(Message {
        id: given.required("messageId")?,
        role: role.ok_or_else(|| given.missing("role"))?,
        parts: Part::gather(parts.items().map(|item| part(item, dialect)))?,
        metadata: given.object("metadata")?,
        extensions: given.strings("extensions")?,
        references: given.strings("referenceTaskIds")?,
    })
}

/// The spellings of the two versions do not clash, so either is read in both.
pub(in crate::protocol) fn part(json: Json, dialect: Dialect) -> Result<Part, Failure> {
    let given = Fields::new(json, "message.parts[].")?;
    let metadata = given.object("metadata")?;
    let file = given.child("file", "message.parts[].file.")?;
    let (holder, [bytes, url, name, media_type]) = match &file {
        Some(file) => (file, ["bytes", "uri", "name", "mimeType"]),
        None => (&given, ["raw", "url", "filename", "mediaType"]),
    };
    let filled = |key| Ok::<_, Failure>(holder.text(key)?.filter(|text| !text.is_empty()));
    let contents = [
        given.text("text")?.map(Content::Text),
        given.get("data").map(|data| Content::Data(unwrapped(data, metadata.as_ref()))),
        holder.read(bytes, "base64", |bytes| Content::base64(bytes.as_text()?))?,
        filled(url)?.map(Content::Url),
    ];
    let mut contents = contents.into_iter().flatten();
    // Null is a value of `data`, unless it only marks the member as unused.
    let content = contents.next().or_else(|| given.json.get("data").map(Content::Data));
    let Some(content) = content.filter(|_| contents.next().is_none()) else {
        return Err(Failure::invalid_request(match dialect {
            Dialect::V1 => "each part needs exactly one of text, data, raw and url",
            _ => "each part needs exactly one of text, data, file.bytes and file.uri",
        }));
    };
    let part = Part { content, name: filled(name)?, media_type: filled(media_type)?, metadata };
    if dialect == Dialect::V03 {
        let (kind, tag) = (super::write::part_kind(&part), given.string("kind")?);
        if tag.or(given.string("type")?).is_some_and(|tag| tag != kind) {
            return Err(given.wrong("kind", &format!("{kind:?}, for a part with this content")));
        }
    }
    Ok(part)
}

fn unwrapped(data: Json, metadata: Option<&Json>) -> Json {
    let is_wrapped = metadata.and_then(|metadata| metadata.get(WRAPPED)?.as_bool()) == Some(true);
    is_wrapped.then(|| data.get("value")).flatten().unwrap_or(data)
}

pub(super) fn webhook(json: Json, dialect: Dialect) -> Result<Webhook, Failure> {
    let given = Fields::new(json, "pushNotificationConfig.")?;
    let url = given.required("url")?;
    // One address is one webhook, however many messages of the task repeat it.
    let id =
        given.string("id")?.unwrap_or_else(|| blake3::hash(url.as_bytes()).to_hex()[..32].into());
    let mut webhook = Webhook {
        id,
        url,
        token: given.string("token")?,
        schemes: Vec::new(),
        credentials: None,
        version: dialect.version().to_owned(),
    };
    if let Some(authentication) = given.child("authentication", "authentication.")? {
        let listed = authentication.strings("schemes")?.and_then(|list| list.to().ok());
        webhook.schemes = listed.unwrap_or_default();
        webhook.schemes.extend(authentication.string("scheme")?);
        webhook.credentials = authentication.string("credentials")?;
    }
    Ok(webhook)
}

/// Nothing if no task can match.
pub(super) fn query(params: &Fields, owner: Owner) -> Result<Option<Query>, Failure> {
    let limit = params.count("pageSize")?.unwrap_or(PAGE_SIZE);
    if !(1..=MAX_PAGE_SIZE).contains(&limit) {
        return Err(params.wrong("pageSize", &format!("from 1 to {MAX_PAGE_SIZE}")));
    }
    let filter = params.read("status", "a task state such as TASK_STATE_WORKING", state_filter)?;
    let since =
        params.read("statusTimestampAfter", "a time such as 2025-10-27T10:00:00Z", |at| {
            Some(Timestamp(at.as_str()?.parse::<jiff::Timestamp>().ok()?.as_microsecond()))
        })?;
    let after = params.string("pageToken")?.map(|token| {
        cursor(&token).ok_or_else(|| params.wrong("pageToken", "a nextPageToken from this agent"))
    });
    let state = match filter {
        None | Some(Filter::Any) => None,
        Some(Filter::Only(state)) => Some(state),
        Some(Filter::Submitted) => return Ok(None),
    };
    let context_id = params.string("contextId")?;
    Ok(Some(Query { owner, context_id, state, since, after: after.transpose()?, limit }))
}

#[derive(Clone, Copy)]
enum Filter {
    Any,
    /// A task here is working from its first moment.
    Submitted,
    Only(State),
}

fn state_filter(given: &Json) -> Option<Filter> {
    use State::{AuthRequired, Canceled, Completed, Failed, InputRequired, Rejected, Working};
    let in_protobuf_order =
        [Working, Completed, Failed, Canceled, InputRequired, Rejected, AuthRequired];
    match &*given.as_id()? {
        "" | "0" | "TASK_STATE_UNSPECIFIED" => Some(Filter::Any),
        "1" | "TASK_STATE_SUBMITTED" | "submitted" => Some(Filter::Submitted),
        name => (2..).zip(in_protobuf_order).find_map(|(number, state)| {
            (name == state_name(state) || name == state.name() || name.parse() == Ok(number))
                .then_some(Filter::Only(state))
        }),
    }
}

pub(super) fn page_token(cursor: &Cursor) -> String {
    URL_SAFE_NO_PAD.encode(format!("{} {}", cursor.updated.0, cursor.id))
}

fn cursor(token: &str) -> Option<Cursor> {
    let text = String::from_utf8(URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
    let (updated, id) = text.split_once(' ')?;
    Some(Cursor { updated: Timestamp(updated.parse().ok()?), id: id.to_owned() })
}
