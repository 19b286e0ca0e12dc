//! The two things that are worked out without starting minijinja's machine.
//!
//! A plain path is a lookup, so text that only passes through is never decoded. A condition is cut
//! at its `or`, `and` and `not`, since several are tried on every frame of a stream and the first
//! lookup mostly decides. minijinja has checked the whole expression before, and runs every piece
//! that is more than this. tests/presets/templates.rs holds both to its results.

use std::sync::Arc;

use super::code::outermost;
use super::compile::Compiler;
use super::expression::Expression;
use super::jinja;
use super::scope::{Scope, Variable};
use super::value::Value;
use crate::task::{Failure, Kind};

pub(super) struct Path {
    root: Root,
    keys: Vec<Key>,
}

enum Root {
    Variable(Variable),
    /// The item of an enclosing `$for`, by how many loops are around that one.
    Local(usize),
}

enum Key {
    Name(String),
    Position(i64),
}

pub(super) enum Test {
    Any(Vec<Self>),
    All(Vec<Self>),
    Not(Box<Self>),
    IsOneOf(Path, Vec<String>),
    IsTrue(Expression),
}

impl Path {
    /// Reads `name.name[0].name`, and nothing else.
    pub(super) fn read(source: &str, locals: &[String]) -> Option<Self> {
        let mut keys = Vec::new();
        for piece in source.split('.') {
            let mut pieces = piece.split('[');
            let name = pieces.next().filter(|name| {
                name.starts_with(|c: char| !c.is_ascii_digit())
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            })?;
            keys.push(Key::Name(name.to_owned()));
            for position in pieces {
                keys.push(Key::Position(position.strip_suffix(']')?.parse().ok()?));
            }
        }
        let Key::Name(name) = keys.remove(0) else { return None };
        let local = locals.iter().rposition(|local| *local == name).map(Root::Local);
        Some(Self { root: local.or_else(|| Variable::named(&name).map(Root::Variable))?, keys })
    }

    pub(super) fn value(&self, scope: &Scope) -> Value {
        self.keys.iter().fold(self.start(scope), Key::look_into)
    }

    /// The innermost list or object that it reaches.
    pub(super) fn last_container(&self, scope: &Scope) -> Value {
        let mut place = self.start(scope);
        for key in &self.keys {
            match Key::look_into(place.clone(), key) {
                inner if inner.is_container() => place = inner,
                _ => break,
            }
        }
        place
    }

    fn start(&self, scope: &Scope) -> Value {
        match self.root {
            Root::Variable(variable) => scope.get(variable),
            Root::Local(depth) => {
                scope.locals.get(depth).map_or(Value::Missing, |(_, item)| item.clone())
            }
        }
    }
}

impl Key {
    fn look_into(value: Value, key: &Self) -> Value {
        match (value, key) {
            (Value::Missing, _) => Value::Missing,
            (Value::Json(json), Self::Name(name)) => json.get(name).into(),
            (Value::Json(json), Self::Position(position)) if json.kind() == Kind::List => {
                json.item(*position).into()
            }
            (Value::Map(entries), Self::Name(name)) => entries
                .into_iter()
                .find(|(key, _)| **key == **name)
                .map_or(Value::Missing, |(_, value)| value),
            (Value::List(items), &Self::Position(position @ 0..)) => {
                items.into_iter().nth(position as usize).unwrap_or(Value::Missing)
            }
            (other, Self::Name(name)) => {
                jinja::import(other).get_attr(name).map_or(Value::Missing, jinja::export)
            }
            (other, Self::Position(position)) => jinja::import(other)
                .get_item(&(*position).into())
                .map_or(Value::Missing, jinja::export),
        }
    }
}

impl Test {
    pub(super) fn holds(&self, scope: &Arc<Scope>) -> Result<bool, Failure> {
        let first = |tests: &[Self], wanted: bool| {
            let mut results = tests.iter().map(|test| test.holds(scope));
            results.find(|result| *result != Ok(!wanted)).unwrap_or(Ok(!wanted))
        };
        match self {
            Self::Any(tests) => first(tests, true),
            Self::All(tests) => first(tests, false),
            Self::Not(test) => Ok(!test.holds(scope)?),
            Self::IsOneOf(path, words) => {
                let is_one = |text: &str| words.iter().any(|word| word == text);
                Ok(match path.value(scope) {
                    Value::Text(text) => is_one(&text.as_str()),
                    Value::Json(json) => json.as_str().is_some_and(|text| is_one(&text)),
                    Value::Computed(value) => value.as_str().is_some_and(is_one),
                    _ => false,
                })
            }
            Self::IsTrue(expression) => Ok(expression.evaluate(scope)?.is_true()),
        }
    }
}

impl Compiler<'_> {
    /// `source` is known to be a valid expression. The operators are tried from the loosest.
    pub(super) fn test(&mut self, source: &str) -> Test {
        let source = source.trim();
        if split(source, "if").len() > 1 {
            return Test::IsTrue(self.expression(source));
        }
        for (operator, join) in [("or", Test::Any as fn(_) -> _), ("and", Test::All)] {
            if let operands @ [_, _, ..] = &split(source, operator)[..] {
                return join(operands.iter().map(|operand| self.test(operand)).collect());
            }
        }
        if let Some(rest) = source.strip_prefix("not ") {
            return Test::Not(Box::new(self.test(rest)));
        }
        comparison(source, &self.locals).unwrap_or_else(|| Test::IsTrue(self.expression(source)))
    }
}

/// Reads `path == 'word'` and `path in ['word', …]`.
fn comparison(source: &str, locals: &[String]) -> Option<Test> {
    let word = |literal: &str| {
        let word = literal.trim().strip_prefix('\'')?.strip_suffix('\'')?;
        (!word.contains(['\'', '\\'])).then(|| word.to_owned())
    };
    let (left, rest) = source.split_once(' ')?;
    let words = match rest.strip_prefix("==") {
        Some(literal) => vec![word(literal)?],
        None => rest
            .strip_prefix("in [")?
            .strip_suffix(']')?
            .split(',')
            .map(word)
            .collect::<Option<_>>()?,
    };
    Some(Test::IsOneOf(Path::read(left, locals)?, words))
}

/// Cuts at a keyword wherever it stands outside strings and brackets.
fn split<'a>(source: &'a str, keyword: &str) -> Vec<&'a str> {
    let is_name = |c: char| c.is_alphanumeric() || c == '_' || c == '.';
    let (mut pieces, mut start) = (Vec::new(), 0);
    for (at, _) in outermost(source) {
        if !source[..at].ends_with(is_name)
            && source[at..].strip_prefix(keyword).is_some_and(|rest| !rest.starts_with(is_name))
        {
            pieces.push(&source[start..at]);
            start = at + keyword.len();
        }
    }
    pieces.push(&source[start..]);
    pieces
}
