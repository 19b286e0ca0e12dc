//! The usual shapes of a condition, worked out without starting minijinja's machine, since
//! several are tried on every frame of a stream.

use std::sync::Arc;

use super::compile::Compiler;
use super::expression::Expression;
use super::names::outside_strings;
use super::scope::Scope;
use crate::task::Failure;

pub(super) enum Test {
    Any(Vec<Self>),
    All(Vec<Self>),
    Not(Box<Self>),
    IsOneOf(Expression, Vec<String>),
    IsTrue(Expression),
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
            Self::IsOneOf(expression, words) => {
                let value = expression.evaluate(scope)?;
                Ok(words.iter().any(|word| value.spells(word)))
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
        match comparison(source).filter(|(left, _)| self.is_path(left)) {
            Some((left, words)) => Test::IsOneOf(self.expression(left), words),
            None => Test::IsTrue(self.expression(source)),
        }
    }
}

/// Reads `left == 'word'` and `left in ['word', …]`.
fn comparison(source: &str) -> Option<(&str, Vec<String>)> {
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
    Some((left, words))
}

/// Cuts at a keyword wherever it stands outside strings and brackets.
fn split<'a>(source: &'a str, keyword: &str) -> Vec<&'a str> {
    let is_name = |c: char| c.is_alphanumeric() || c == '_' || c == '.';
    let (mut pieces, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, character) in outside_strings(source) {
        depth += i32::from("([{".contains(character)) - i32::from(")]}".contains(character));
        if depth == 0
            && !source[..at].ends_with(is_name)
            && source[at..].strip_prefix(keyword).is_some_and(|rest| !rest.starts_with(is_name))
        {
            pieces.push(&source[start..at]);
            start = at + keyword.len();
        }
    }
    pieces.push(&source[start..]);
    pieces
}
