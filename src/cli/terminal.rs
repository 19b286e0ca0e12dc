//! Text from elsewhere, made safe to print, and lines from the person who reads it.

use std::io::{self, IsTerminal};

#[derive(Clone, Copy)]
pub(super) enum Colour {
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

impl Colour {
    pub(super) fn paint(self, text: &str, stream: &impl IsTerminal) -> String {
        match is_rich(stream) && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty()) {
            true => format!("\x1b[{}m{text}\x1b[0m", self as u8),
            false => text.to_owned(),
        }
    }
}

/// Whether escape codes of our own will be understood.
pub(super) fn is_rich(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// With every control character but tabs and line ends made visible, so that a server cannot
/// drive the terminal. A pipe gets the same, since most pipes end in one.
pub(super) fn harmless(text: &str) -> String {
    let shown = text.char_indices().filter_map(|(at, character)| match character {
        '\n' | '\t' => Some(character),
        '\r' if text[at..].starts_with("\r\n") => Some(character),
        // Its line feed may be in the next chunk.
        '\r' if at + 1 == text.len() => None,
        '\0'..='\x1f' => char::from_u32(0x2400 + u32::from(character)),
        _ if character.is_control() => Some(char::REPLACEMENT_CHARACTER),
        _ => Some(character),
    });
    shown.collect()
}

/// JSON may hold some control characters as they are; this spells them out, and keeps the value.
pub(super) fn harmless_json(json: &str) -> String {
    json.chars().fold(String::with_capacity(json.len()), |mut safe, character| {
        match character {
            '\x7f'..='\u{9f}' => safe += &format!("\\u{:04x}", u32::from(character)),
            '\r' => {}
            _ => safe.push(character),
        }
        safe
    })
}

/// The start of a text, on one line.
pub(super) fn glimpse(text: &str, length: usize) -> String {
    let (start, rest) = text.split_at(text.floor_char_boundary(length));
    let line = harmless(&start.split_whitespace().collect::<Vec<_>>().join(" "));
    if rest.trim().is_empty() { line } else { line + "…" }
}

/// Nothing at the end of the input.
pub(super) async fn prompt(label: &str) -> io::Result<Option<String>> {
    eprint!("{} ", Colour::Cyan.paint(label, &io::stderr()));
    let line = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await?.transpose()?;
    if line.is_none() {
        eprintln!();
    }
    Ok(line)
}
