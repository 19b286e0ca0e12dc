//! Reads a task in any of the shapes that the platform and its SDKs send.

use std::time::Duration;

use crate::engine::{Request, Target};
use crate::protocol::Call;
use crate::task::{
    Content, Failure, Json, Kind, Message, MessageSource, Owner, Part, Platform, Role, new_id,
};

/// The keys of `context` that tell the users of one platform credential apart.
const IDENTITY: [&str; 4] = ["workspace_id", "requester_id", "user_id", "user_email"];

pub(super) fn task_id(body: &Json) -> Option<Json> {
    body.field("task_id").filter(|id| id.as_id().is_some_and(|id| !id.is_empty()))
}

pub(super) fn read(call: &Call<'_>, body: &Json, task_id: String) -> Result<Request, Failure> {
    if body.kind() != Kind::Object {
        return Err(Failure::invalid_request(
            "the body must be a JSON object, such as {\"input\": {\"message\": \"hello\"}}",
        ));
    }
    name(Some(body), "task_id", "task_id")?;
    let (input, context) = (body.field("input"), body.field("context"));
    if context.as_ref().is_some_and(|context| context.kind() != Kind::Object) {
        return Err(Failure::invalid_request("context must be an object"));
    }
    let mut skill = name(input.as_ref(), "skill", "input.skill")?;
    if skill.is_none() {
        skill = name(context.as_ref(), "skill", "context.skill")?;
    }
    if skill.is_none() {
        skill = name(Some(body), "type", "type")?;
    }
    let context_id = name(context.as_ref(), "context_id", "context.context_id")?;

    let found = (input
        .as_ref()
        .and_then(|input| input.field("message"))
        .map(|found| (found, MessageSource::Input)))
    .or_else(|| {
        Some((
            input.clone().filter(|input| matches!(input.kind(), Kind::Text | Kind::List))?,
            MessageSource::Input,
        ))
    })
    .or_else(|| Some((body.field("message")?, MessageSource::Message)))
    .or_else(|| Some((body.field("description")?, MessageSource::Description)));
    let source = found.as_ref().map_or_else(MessageSource::default, |(_, source)| *source);
    let found = found.map(|(found, _)| found);
    let message = read_message(found.as_ref())?;
    let arguments = input.as_ref().map(arguments).transpose()?.flatten();

    let content = [&found, &arguments]
        .into_iter()
        .fold(0, |sum: u128, json| sum.rotate_left(1) ^ json.as_ref().map_or(0, Json::fingerprint));
    let route = [skill.as_deref().unwrap_or_default(), context_id.as_deref().unwrap_or_default()]
        .join("\n");
    Ok(Request {
        owner: owner(call.caller.owner, context.as_ref()),
        target: Target::Alias {
            name: task_id,
            content: content.rotate_left(1) ^ twox_hash::XxHash3_128::oneshot(route.as_bytes()),
        },
        skill,
        context_id,
        metadata: body.field("metadata"),
        platform: Some(Platform { input, context, arguments, source }),
        timeout: body.field("timeout_ms").map(|value| timeout(&value)).transpose()?,
        ..Request::new(call.caller.clone(), message, call.arrival("platform"))
    })
}

/// A string or a number; an empty one counts as absent.
fn name(parent: Option<&Json>, key: &str, path: &str) -> Result<Option<String>, Failure> {
    let Some(value) = parent.and_then(|parent| parent.field(key)) else { return Ok(None) };
    let name = value
        .as_id()
        .ok_or_else(|| Failure::invalid_request(format!("{path} must be a string")))?;
    Ok(Some(name.into_owned()).filter(|name| !name.is_empty()))
}

fn timeout(value: &Json) -> Result<Duration, Failure> {
    let milliseconds = value
        .as_id()
        .and_then(|digits| digits.trim().parse::<f64>().ok())
        .filter(|&number| number > 0.0);
    let milliseconds = milliseconds
        .ok_or_else(|| Failure::invalid_request("timeout_ms must be a number greater than 0"))?;
    Ok(Duration::from_millis(milliseconds.ceil() as u64))
}

fn owner(caller: Owner, context: Option<&Json>) -> Owner {
    let values = IDENTITY.map(|key| context?.field(key));
    if values.iter().all(Option::is_none) {
        return caller;
    }
    let names = values.each_ref().map(|value| {
        value.as_ref().map(|value| value.as_id().unwrap_or_else(|| value.to_string().into()))
    });
    caller.within(names.iter().map(|name| name.as_deref().unwrap_or_default()))
}

fn arguments(input: &Json) -> Result<Option<Json>, Failure> {
    if matches!(input.kind(), Kind::Number | Kind::Bool) {
        return Ok(Some(input.clone()));
    }
    let mut others =
        input.entries().filter(|(key, _)| key != "skill" && key != "message").peekable();
    if others.peek().is_none() {
        return Ok(None);
    }
    if input.get("skill").is_none() && input.get("message").is_none() {
        return Ok(Some(input.clone()));
    }
    Ok(Some(Json::build(|out| {
        out.object(|members| others.for_each(|(key, value)| members.entry(&key, &value)))
    })?))
}

pub(in crate::protocol) fn read_message(found: Option<&Json>) -> Result<Message, Failure> {
    let Some(found) = found else { return Ok(Message::new(new_id(), Role::User, Vec::new())) };
    let is_content = |value: &Json| matches!(value.kind(), Kind::Text | Kind::List);
    let Some(inner) = ["parts", "text", "content"]
        .into_iter()
        .find_map(|key| found.field(key).filter(is_content))
    else {
        let is_bare_envelope = found.kind() == Kind::Object
            && found.entries().all(|(key, value)| key == "role" || value.kind() == Kind::Null);
        return Ok(Message::new(
            new_id(),
            Role::User,
            if is_bare_envelope { Vec::new() } else { read_parts(found)? },
        ));
    };
    let id = ["messageId", "message_id"]
        .into_iter()
        .find_map(|key| Some(found.field(key)?.as_id()?.into_owned()));
    Ok(Message {
        metadata: found.field("metadata"),
        ..Message::new(id.unwrap_or_else(new_id), Role::User, read_parts(&inner)?)
    })
}

fn read_parts(content: &Json) -> Result<Vec<Part>, Failure> {
    match content.kind() {
        Kind::List => Part::gather(
            content.items().filter(|item| item.kind() != Kind::Null).map(|item| read_part(&item)),
        ),
        _ => Ok(vec![read_part(content)?]),
    }
}

fn read_part(part: &Json) -> Result<Part, Failure> {
    if part.kind() != Kind::Object {
        return Ok(match part.kind() {
            Kind::List => Part::data(part.clone()),
            _ => Part::text(part.as_text().unwrap_or_else(|| part.to_string().into())),
        });
    }
    let tag = part.field("type").or_else(|| part.field("kind"));
    let broken = |needs: &str| Failure::invalid_request(format!("a part is tagged as {needs}"));
    let read = match tag.as_ref().and_then(Json::as_str).as_deref() {
        Some("text") => Part::text(
            part.get("text")
                .and_then(|text| text.as_text())
                .ok_or_else(|| broken("text, but has no string in `text`"))?,
        ),
        Some("data") => {
            Part::data(part.field("data").ok_or_else(|| broken("data, but has no `data`"))?)
        }
        Some("file") => read_file(part)
            .ok_or_else(|| broken("a file, but has neither `uri` nor valid base64 in `bytes`"))?,
        _ => match read_untagged(part) {
            Some(read) => read,
            None => return Ok(Part::data(part.clone())),
        },
    };
    Ok(Part { metadata: part.field("metadata"), ..read })
}

/// An object with any key that a part cannot have is somebody's data, and stays whole.
fn read_untagged(part: &Json) -> Option<Part> {
    const DETAILS: [&str; 7] =
        ["metadata", "name", "filename", "mimeType", "mime_type", "mediaType", "media_type"];
    let mut contents = part
        .entries()
        .filter(|(key, value)| value.kind() != Kind::Null && !DETAILS.contains(&&**key));
    let (key, value) = contents.next().filter(|_| contents.next().is_none())?;
    match &*key {
        "text" if part.field("name").is_none() => value.as_text().map(Part::text),
        "data" if part.field("name").is_none() => Some(Part::data(value)),
        "file" | "bytes" | "raw" | "uri" | "url" => read_file(part),
        _ => None,
    }
}

fn read_file(part: &Json) -> Option<Part> {
    let nested = part.field("file");
    let text = |keys: &[&str]| {
        nested
            .iter()
            .chain([part])
            .find_map(|holder| keys.iter().find_map(|key| holder.get(key)?.as_text()))
    };
    let content = match text(&["bytes", "raw", "data"]) {
        Some(bytes) => Content::base64(bytes)?,
        None => Content::Url(text(&["uri", "url"])?),
    };
    let media_type = text(&["mimeType", "mime_type", "mediaType", "media_type"]);
    Some(Part { content, name: text(&["name", "filename"]), media_type, metadata: None })
}
