//! What has to be read from the text of an expression, since minijinja keeps its tree to itself.

use std::collections::HashSet;

/// The dotted names that `source` uses, given a way to ask minijinja for them.
///
/// minijinja overlooks what is sliced, as in `text[:9]`, and a name that is set from itself, so it
/// is also asked about a copy that spells those in another way.
pub(super) fn undeclared(
    source: &str,
    ask: impl Fn(&str) -> Result<HashSet<String>, minijinja::Error>,
) -> Result<HashSet<String>, minijinja::Error> {
    let mut names = ask(source)?;
    let copy = printing_assignments(&without_slices(source));
    if copy != source {
        names.extend(ask(&copy).unwrap_or_default());
    }
    Ok(names)
}

fn without_slices(source: &str) -> String {
    let (mut out, mut open) = (String::new(), Vec::new());
    for character in source.chars() {
        match (character, open.last_mut()) {
            ('[', _) => open.push((out.len(), false)),
            (':', Some((at, is_slice))) => *is_slice |= !out[*at..].contains('{'),
            (']', _) => {
                if let Some((at, true)) = open.pop() {
                    out.replace_range(at.., "[0");
                }
            }
            _ => {}
        }
        out.push(character);
    }
    out
}

/// Puts `{{ value }}` before each `{% set name = value %}`.
fn printing_assignments(source: &str) -> String {
    let with_value = |piece: &str| {
        let (literal, tag) = piece.rsplit_once("{%")?;
        let statement = tag.strip_suffix("%}")?.trim_matches(['-', '+']).trim();
        let (_, value) = statement.strip_prefix("set ")?.split_once('=')?;
        Some(format!("{literal}{{{{ {value} }}}}{{%{tag}"))
    };
    source
        .split_inclusive("%}")
        .map(|piece| with_value(piece).unwrap_or_else(|| piece.to_owned()))
        .collect()
}

/// The characters of code, with their positions, but of each string only its opening quote.
pub(super) fn outside_strings(code: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut quote, mut is_escaped) = (None, false);
    let keep = move |&(_, c): &(usize, char)| {
        let was_inside = quote.is_some();
        match quote {
            None if c == '\'' || c == '"' => quote = Some(c),
            Some(open) if c == open && !is_escaped => quote = None,
            _ => {}
        }
        is_escaped = c == '\\' && !is_escaped;
        !was_inside
    };
    code.char_indices().filter(keep)
}

/// As [`outside_strings`], and of each pair of brackets only the closing one.
pub(super) fn outermost(code: &str) -> impl Iterator<Item = (usize, char)> {
    let mut depth = 0;
    outside_strings(code).filter(move |&(_, character)| {
        depth += i32::from("([{".contains(character)) - i32::from(")]}".contains(character));
        depth == 0
    })
}

/// Whether this is one value and its filters, with no operator outside brackets.
pub(super) fn is_one_operand(code: &str) -> bool {
    let code: String = outermost(code).map(|(_, character)| character).collect();
    let is_plain = |character: char| character.is_alphanumeric() || "_.'\")]}".contains(character);
    code.split('|').all(|piece| piece.trim().chars().all(is_plain))
}

/// Empty if there is none.
pub(super) fn last_filter(code: &str) -> &str {
    code.rsplit_once('|').unwrap_or_default().1.trim()
}
