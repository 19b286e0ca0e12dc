//! Habits from other languages. Most would load as plain text and give a wrong result.

use super::code::outside_strings;
use super::scope::Variable;

/// What to write in place of a string that is another tool's placeholder.
pub fn foreign_placeholder(source: &str) -> Option<String> {
    let source = source.trim();
    // A credential may follow its scheme, as in `Bearer $KEY`.
    let value = source.split_once(' ').map_or(source, |(_, rest)| rest);
    let shell_name = value.strip_prefix('$').map(|rest| braced(rest).unwrap_or(rest));
    if shell_name.is_some_and(is_environment_name) {
        // The name is not repeated, in case this is a secret after all.
        return Some(
            "`$NAME` is not filled in; write \"{{ env.NAME }}\", or {{ '$' }} for the sign itself"
                .to_owned(),
        );
    }
    let path = braced(source.strip_prefix('$').unwrap_or(source))?.trim();
    Variable::named(path.split(['.', '[']).next()?)?;
    Some(format!("a template needs two braces; write \"{{{{ {path} }}}}\""))
}

/// What to write in place of a path into the reply that lacks its braces.
pub(super) fn bare_reply_path(source: &str) -> Option<String> {
    let keys = source.strip_prefix("body").or_else(|| source.strip_prefix('$'))?;
    (keys.starts_with(['.', '[']) && !keys.contains(' ')).then(|| {
        format!(
            "this is plain text, and reads nothing of the reply; write \"{{{{ body{keys} }}}}\""
        )
    })
}

/// Advice for an expression that does not parse.
pub(super) fn foreign_operator(source: &str) -> Option<&'static str> {
    let code: String = outside_strings(source).map(|(_, character)| character).collect();
    let rest = ["==", "!=", "<=", ">="].iter().fold(code, |code, known| code.replace(known, ""));
    match rest {
        _ if rest.contains('=') => Some("compare with `==` or `!=`"),
        _ if rest.contains(['&', '!']) || rest.contains("||") => Some("write `and`, `or`, `not`"),
        _ => None,
    }
}

/// Text that was copied from a web page can hold spaces that are none to a parser.
pub fn unseen_space(source: &str) -> Option<&'static str> {
    source.contains('\u{a0}').then_some("there is a no-break space here; type a plain space")
}

/// Our words for what other tools call `name`.
pub(super) fn synonyms(name: &str) -> &'static [&'static str] {
    match name {
        "json" | "payload" => &["body"],
        "response" => &["reply", "body"],
        "url" | "endpoint" => &["path", "url"],
        "port" | "host" => &["listen"],
        _ => &[],
    }
}

fn braced(text: &str) -> Option<&str> {
    text.strip_prefix('{')?.strip_suffix('}')
}

/// With or without a shell's default, as in `KEY:-none`.
fn is_environment_name(text: &str) -> bool {
    let name = text.split_once(':').map_or(text, |(name, _)| name);
    name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}
