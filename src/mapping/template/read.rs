//! Reads templates as they are written.

use minijinja::ErrorKind;
use serde_json::Value as Written;

use super::{Name, Piece, Printing, Script, Template};
use crate::mapping::compile::Compiler;
use crate::mapping::escape::Place;
use crate::mapping::expression::{Expression, Origin};
use crate::mapping::jinja::{self, ENVIRONMENT};
use crate::mapping::names::{outside_strings, undeclared};
use crate::mapping::slips;
use crate::mapping::value::Value;
use crate::task::Json;

/// Instructions that one script may run, which bounds its loops.
const FUEL: u64 = 5_000_000;

impl Compiler<'_> {
    /// A JSON value whose strings are templates.
    pub(in crate::mapping) fn template(&mut self, written: &Written) -> Template {
        match written {
            Written::String(source) => {
                if self.is_in_reply
                    && let Some(advice) = slips::bare_reply_path(source)
                {
                    self.mistake(advice);
                }
                self.string(source, Place::Text)
            }
            Written::Array(items) => Template::List(
                items
                    .iter()
                    .enumerate()
                    .map(|(position, item)| self.at(position, |this| this.template(item)))
                    .collect(),
            ),
            Written::Object(map) => self.map(map),
            scalar => Template::Constant(Json::of(scalar).ok().into()),
        }
    }

    pub(in crate::mapping) fn string(&mut self, source: &str, place: Place) -> Template {
        if let Some(advice) = slips::foreign_placeholder(source) {
            self.mistake(advice);
        }
        let Some(mut pieces) = split(source) else { return self.script(source, place) };
        let mut significant =
            pieces.iter().filter(|(is_code, text)| *is_code || !text.trim().is_empty());
        if let (Some(&(true, code)), None) = (significant.next(), significant.next()) {
            if place == Place::Text {
                let expression = self.expression(code);
                return expression
                    .constant()
                    .cloned()
                    .map_or(Template::Expression(expression), Template::Constant);
            }
            pieces = vec![(true, code)];
        }
        let is_optional = place == Place::Header && pieces.len() == 1;
        let (mut compiled, mut is_quoted) = (Vec::new(), false);
        for (is_code, text) in pieces {
            if !is_code {
                is_quoted ^=
                    text.replace("\\\\", "").replace("\\\"", "").matches('"').count() % 2 == 1;
                compiled.push(Piece::Literal(text.to_owned()));
                continue;
            }
            let printing = match text.rsplit_once('|').map(|(_, filter)| filter.trim()) {
                Some("safe") => Printing::Verbatim,
                Some("tojson") if place == Place::Json && !is_quoted => Printing::Verbatim,
                _ if place == Place::Json && !is_quoted => Printing::AsJson,
                _ if is_optional => Printing::Optional,
                _ => Printing::Escaped,
            };
            if printing == Printing::Verbatim && place != Place::Text && !is_one_operand(text) {
                self.mistake(format!("in `{}` the filter takes only the last value, and the rest would not be escaped; put brackets around what it is for, as in `(a or b) | tojson`", text.trim()));
            }
            match self.piece(text, printing, place) {
                Some(piece) => compiled.push(piece),
                None => return Template::Constant(Value::Missing),
            }
        }
        let literals = compiled.iter().map(|piece| {
            if let Piece::Literal(literal) = piece { Some(literal.as_str()) } else { None }
        });
        match literals.collect::<Option<String>>() {
            Some(whole) => Template::Constant(Value::Text(whole.into())),
            None => Template::Pieces(compiled, place),
        }
    }

    /// Nothing if the whole value is to be left out.
    fn piece(&mut self, source: &str, printing: Printing, place: Place) -> Option<Piece> {
        let expression = self.expression(source);
        let Some(value) = expression.constant() else {
            return Some(Piece::Printed(expression, printing));
        };
        let mut literal = String::new();
        let printed = match (value.to_text(), printing) {
            (None, Printing::Optional) => return None,
            // It fails the task only if a `$if` lets it be reached.
            (None, _) if self.is_conditional => return Some(Piece::Printed(expression, printing)),
            (None, _) => Err("has no value"),
            (Some(_), Printing::AsJson) => {
                Place::Text.escape(&value.to_json_string(), &mut literal)
            }
            (Some(text), Printing::Verbatim) => Place::Text.escape(&text.as_str(), &mut literal),
            (Some(text), _) => place.escape_setting(&text.as_str(), &mut literal),
        };
        if let Err(reason) = printed {
            self.mistake(format!("`{}` {reason}", source.trim()));
        }
        Some(Piece::Literal(literal))
    }

    fn script(&mut self, source: &str, place: Place) -> Template {
        let mut environment = ENVIRONMENT.clone();
        environment.set_fuel(Some(FUEL));
        environment.set_formatter(move |out, _, value| {
            let place = if value.is_safe() { Place::Text } else { place };
            let text = jinja::export(value.clone()).to_text().ok_or(ErrorKind::UndefinedError)?;
            let mut escaped = String::new();
            place.escape(&text.as_str(), &mut escaped).map_err(|_| ErrorKind::BadEscape)?;
            Ok(out.write_str(&escaped)?)
        });
        let compiled = environment.add_template_owned("script", source.to_owned());
        let ask =
            |source: &str| Ok(ENVIRONMENT.template_from_str(source)?.undeclared_variables(true));
        let names = match compiled.and_then(|()| undeclared(source, ask)) {
            Ok(names) => names,
            Err(error) => {
                let advice =
                    slips::unseen_space(source).unwrap_or("for literal braces write {{ '{{' }}");
                self.mistake(format!(
                    "the template is not valid: {}; {advice}",
                    error.detail().unwrap_or("syntax error")
                ));
                return Template::Constant(Value::Missing);
            }
        };
        let code: Vec<_> = [("{{", "}}"), ("{%", "%}")]
            .iter()
            .flat_map(|(open, close)| {
                source.split(open).skip(1).filter_map(move |rest| rest.split(close).next())
            })
            .collect();
        let needs = self.check_names(&code.join("\n"), names);
        let script = Script { environment, origin: Origin::new(source, &needs), needs };
        match script
            .needs
            .is_constant()
            .then(|| script.render(script.needs.constants.clone().unwrap_or_default()))
        {
            Some(Ok(value)) => Template::Constant(value),
            Some(Err(failure)) if !self.is_conditional => {
                self.mistake(failure.message);
                Template::Constant(Value::Missing)
            }
            _ => Template::Script(Box::new(script)),
        }
    }

    fn map(&mut self, map: &serde_json::Map<String, Written>) -> Template {
        let repeat = map.get("$for").and_then(|written| {
            self.at("$for", |this| {
                let parts = written.as_str().and_then(|source| source.split_once(" in "));
                if parts.is_none() {
                    this.mistake("write a name, `in` and a list, as in `$for: file in files`");
                }
                parts.map(|(name, items)| (name.trim().to_owned(), this.expression(items)))
            })
        });
        let outer = (self.locals.len(), self.is_conditional);
        self.locals.extend(repeat.iter().map(|(name, _)| name.clone()));
        let condition =
            map.get("$if").map(|written| self.at("$if", |this| this.condition(written)));
        self.is_conditional |= condition.is_some();
        // What the config itself switches off does not count as seen by the skill.
        let is_off =
            condition.as_ref().and_then(Expression::constant).is_some_and(|holds| !holds.is_true());
        let used_before = is_off.then(|| self.used.clone());
        let mut template = match map.get("$value") {
            Some(value) => self.at("$value", |this| this.template(value)),
            None => {
                let entries = map
                    .iter()
                    .filter(|(key, _)| !matches!(key.as_str(), "$for" | "$if" | "$merge"));
                Template::Map(
                    entries
                        .map(|(key, value)| {
                            self.at(key, |this| (this.name(key), this.template(value)))
                        })
                        .collect(),
                )
            }
        };
        if let Some(others) = map.get("$merge") {
            let mut objects = match self.at("$merge", |this| this.template(others)) {
                Template::List(objects) => objects,
                object => vec![object],
            };
            objects.push(template);
            template = Template::Merge(objects);
        }
        if let Some(used) = used_before {
            self.used = used;
        }
        self.locals.truncate(outer.0);
        self.is_conditional = outer.1;
        if let Some(condition) = condition {
            template = Template::If(condition, Box::new(template));
        }
        if let Some((name, items)) = repeat {
            template = Template::For(name.into(), items, Box::new(template));
        }
        template
    }

    fn name(&mut self, source: &str) -> Name {
        let template = self.string(source, Place::Text);
        match template.constant().and_then(Value::to_text) {
            Some(name) => Name::Fixed(name.as_str().into()),
            None => Name::Printed(Box::new(template)),
        }
    }
}

/// Whether this is one value and its filters, with no operator outside brackets.
fn is_one_operand(code: &str) -> bool {
    let mut depth = 0;
    let outermost: String = (outside_strings(code).map(|(_, character)| character))
        .filter(|&character| {
            depth += i32::from("([{".contains(character)) - i32::from(")]}".contains(character));
            depth == 0
        })
        .collect();
    let is_plain = |character: char| character.is_alphanumeric() || "_.'\")]}".contains(character);
    outermost.split('|').all(|piece| piece.trim().chars().all(is_plain))
}

/// Literal text and expressions, marked by whether each is code. Nothing if the string needs
/// more of minijinja's syntax than that, or is broken.
fn split(source: &str) -> Option<Vec<(bool, &str)>> {
    let (mut pieces, mut rest) = (Vec::new(), source);
    loop {
        let (literal, after) =
            rest.split_once("{{").map_or((rest, None), |(literal, after)| (literal, Some(after)));
        if literal.contains("{%") || literal.contains("{#") {
            return None;
        }
        pieces.extend(Some((false, literal)).filter(|_| !literal.is_empty()));
        let Some(after) = after else { return Some(pieces) };
        // The braces that close an expression can also stand inside it, in a string or a map.
        let closes = |&end: &usize| {
            after.is_char_boundary(end)
                && after[end..].starts_with("}}")
                && ENVIRONMENT.compile_expression(&after[..end]).is_ok()
        };
        let end = (0..after.len()).find(closes).filter(|_| !after.starts_with(['-', '+']))?;
        pieces.push((true, &after[..end]));
        rest = &after[end + 2..];
    }
}
