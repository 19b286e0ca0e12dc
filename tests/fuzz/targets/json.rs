//! The index agrees with serde_json on what is JSON, and on what is in it.

#![no_main]

use a2a_sidecar::task::{Json, ToJson};
use serde_json::Value;

fn compare(ours: &Json, theirs: &Value) {
    assert_eq!(ours.as_str().as_deref(), theirs.as_str());
    for (key, member) in theirs.as_object().into_iter().flatten() {
        compare(&ours.get(key).expect("the member is found"), member);
    }
    assert_eq!(ours.items().count(), theirs.as_array().map_or(0, Vec::len));
    ours.items()
        .zip(theirs.as_array().into_iter().flatten())
        .for_each(|(ours, theirs)| compare(&ours, theirs));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let is_valid = std::str::from_utf8(bytes)
        .is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
    let ours = match Json::parse(bytes.to_vec().into()) {
        Ok(ours) => ours,
        // Half a surrogate pair in a key, and a number of thousands of digits, are refused too.
        Err(error) => {
            return assert!(
                !is_valid
                    || ["levels deep", "hex escape", "out of range"]
                        .iter()
                        .any(|reason| error.to_string().contains(reason))
            );
        }
    };
    let written = ours.to_bytes();
    assert!(is_valid && !written.contains(&b'\n') && Json::parse(written.clone()).is_ok());
    ours.fingerprint();
    // serde_json has no value for half a surrogate pair, or for a number past the largest float.
    if let Ok(theirs) = serde_json::from_slice::<Value>(bytes) {
        compare(&ours, &theirs);
        assert_eq!(serde_json::from_slice::<Value>(&written).ok(), Some(theirs));
    }
});
