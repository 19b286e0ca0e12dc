//! Our readers of JSON and of streams, against serde_json and against themselves.

use a2a_sidecar::agent::Decoder;
use a2a_sidecar::task::{Json, Text, ToJson};
use proptest::prelude::*;
use serde_json::Value;

use crate::seeded;

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        crate::text::text().prop_map(Value::from)
    ];
    leaf.prop_recursive(5, 40, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((crate::text::text(), inner), 0..5)
                .prop_map(|members| members.into_iter().collect())
        ]
    })
}

fn assert_same(ours: &Json, theirs: &Value) {
    assert_eq!(&ours.to::<Value>().unwrap(), theirs);
    assert_eq!(ours.as_str().as_deref(), theirs.as_str());
    for (key, member) in theirs.as_object().into_iter().flatten() {
        assert_same(&ours.get(key).unwrap(), member);
    }
    let items = theirs.as_array().map_or(&[][..], Vec::as_slice);
    assert_eq!(ours.items().count(), items.len());
    for (position, item) in items.iter().enumerate() {
        assert_same(&ours.item(position as i64 - items.len() as i64).unwrap(), item);
    }
}

fn frames(mut decoder: Decoder, reads: &[&[u8]]) -> Vec<(Option<bytes::Bytes>, bytes::Bytes)> {
    let mut frames = Vec::new();
    for read in reads.iter().map(Some).chain([None]) {
        match read {
            Some(read) => decoder.push(read),
            None => decoder.finish(),
        }
        frames.extend(
            std::iter::from_fn(|| decoder.next_frame()).map(|frame| (frame.event, frame.bytes)),
        );
    }
    frames
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn any_document_reads_as_serde_json_reads_it(value in value()) {
        let (compact, pretty) = (Json::parse(value.to_string().into()).unwrap(), Json::parse(format!(" {value:#}\r\n").into()).unwrap());
        assert_same(&compact, &value);
        assert_same(&pretty, &value);
        prop_assert_eq!(pretty.to_bytes(), value.to_string());
        prop_assert_eq!(compact.fingerprint(), pretty.fingerprint());
    }

    #[test]
    fn a_damaged_document_is_refused_exactly_when_serde_json_refuses_it(value in value(), at: prop::sample::Index, byte in prop::sample::select(&b"\"{}[],: 0e-\0\xff"[..])) {
        let mut bytes = value.to_string().into_bytes();
        *at.get_mut(&mut bytes) = byte;
        let is_valid = std::str::from_utf8(&bytes).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
        prop_assert_eq!(Json::parse(bytes.into()).is_ok(), is_valid);
    }

    #[test]
    fn a_string_is_refused_exactly_when_serde_json_refuses_it(inside in r#"([a-z ]{0,40}|\\[nu"\\/x]|\\u[0-9dDfg]{4}|["\\\x00\x1f\x7fé]){0,6}"#) {
        let text = format!("[\"{inside}\",1]");
        let theirs = serde_json::from_str::<serde::de::IgnoredAny>(&text);
        prop_assert_eq!(Json::parse(text.into()).is_ok(), theirs.is_ok());
    }

    #[test]
    fn texts_join_and_part_again(first in crate::text::text(), second in crate::text::text()) {
        let whole = Text::join(&[first.as_str().into(), second.as_str().into()], "");
        prop_assert_eq!(whole.to_string(), format!("{first}{second}"));
        prop_assert_eq!(whole.after(&first.into()).unwrap().to_string(), second);
    }

    #[test]
    fn any_split_of_a_stream_gives_the_same_frames(
        pieces in prop::collection::vec(prop::sample::select(&["data:", "data", "event: e", ": ", "\n", "\n\n", "\r", "\r\n", "é", "{}", "\u{feff}"][..]), 0..40),
        cuts in prop::collection::vec(any::<prop::sample::Index>(), 0..20),
    ) {
        let stream = pieces.concat().into_bytes();
        let mut cuts: Vec<_> = cuts.iter().map(|cut| cut.index(stream.len() + 1)).chain([0, stream.len()]).collect();
        cuts.sort_unstable();
        let reads: Vec<_> = cuts.windows(2).map(|pair| &stream[pair[0]..pair[1]]).collect();
        for decoder in [Decoder::sse, Decoder::ndjson] {
            prop_assert_eq!(frames(decoder(), &reads), frames(decoder(), &[&stream]));
        }
    }
}

#[test]
fn half_a_surrogate_pair_is_kept_until_its_other_half_comes() {
    let [high, low] = [r#""\ud83d""#, r#""\ude00""#]
        .map(|half| Json::parse(half.into()).unwrap().as_text().unwrap());
    assert!(high.to_string().starts_with('\u{fffd}'));
    assert_eq!(Text::join([&high, &low], "").to_string(), "😀");
    let around =
        Json::parse(r#"{"a": ["\ud83dx", "\ud83d\n", "\ud83d\u0041"], "b": 1}"#.into()).unwrap();
    assert_eq!(
        (around.get("a").unwrap().items().count(), around.get("b").unwrap().source()),
        (3, &b"1"[..])
    );
}
