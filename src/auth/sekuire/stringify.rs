//! JSON as `JSON.stringify(JSON.parse(text))` writes it, which is what Sekuire's SDK hashes.

use indexmap::IndexMap;

use crate::task::{Json, Kind};

pub(super) fn stringify(json: &Json) -> Vec<u8> {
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
