//! Scans JSON strings. jiter and serde_json take several times as long to pass one that is dense
//! with escapes, which is how Python writes all text that is not ASCII.

/// The length of the string with which `source` begins, quotes included; nothing if it is not
/// valid. Half a surrogate pair is: JSON allows it, and JavaScript writes it when it cuts a string.
pub(super) fn length(source: &[u8]) -> Option<usize> {
    let mut rest = source.get(1..)?;
    loop {
        rest = match rest {
            [b'\\', b'u', a, b, c, d, rest @ ..] => {
                let all = |kind| [a, b, c, d].iter().fold(kind, |all, byte| all & kinds(**byte));
                (all(HEX) != 0).then_some(rest)?
            }
            [b'\\', letter, rest @ ..] if kinds(*letter) & ESCAPE != 0 => rest,
            [b'"', rest @ ..] => return Some(source.len() - rest.len()),
            [first, rest @ ..] if is_plain(first) => after_plain(rest),
            _ => return None,
        }
    }
}

const HEX: u8 = 1;
const ESCAPE: u8 = 2;

fn kinds(byte: u8) -> u8 {
    static KINDS: [u8; 256] = {
        let (mut kinds, mut byte) = ([0; 256], 0u8);
        while byte.is_ascii() {
            let is_escape = matches!(byte, b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't');
            kinds[byte as usize] = byte.is_ascii_hexdigit() as u8 * HEX + is_escape as u8 * ESCAPE;
            byte += 1;
        }
        kinds
    };
    KINDS[usize::from(byte)]
}

/// Ids and names need none.
pub(super) fn needs_escapes(text: &[u8]) -> bool {
    match text.last_chunk() {
        Some(last) => !(is_all_plain(last) && text.as_chunks().0.iter().all(is_all_plain)),
        None => !text.iter().all(is_plain),
    }
}

fn is_plain(byte: &u8) -> bool {
    (*byte != b'"') & (*byte != b'\\') & (*byte >= b' ')
}

/// Without an early exit, this compiles to a few vector instructions.
fn is_all_plain(block: &[u8; 16]) -> bool {
    block.iter().fold(true, |all, byte| all & is_plain(byte))
}

/// Skips plain bytes, except for some of the last seven of the text.
fn after_plain(mut text: &[u8]) -> &[u8] {
    if !text.first().is_some_and(is_plain) {
        return text;
    }
    while let Some((block, rest)) = text.split_first_chunk()
        && is_all_plain(block)
    {
        text = rest;
    }
    while let Some((word, rest)) = text.split_first_chunk() {
        let (word, each) = (u64::from_le_bytes(*word), |byte| u64::from_le_bytes([byte; 8]));
        // Its lowest bit is in the first byte that is below the limit.
        let below = |word: u64, limit| word.wrapping_sub(each(limit)) & !word & each(0x80);
        match below(word, b' ') | below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1) {
            0 => text = rest,
            stops => return &text[stops.trailing_zeros() as usize / 8..],
        }
    }
    text
}
