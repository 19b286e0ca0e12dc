//! A string with `{% statements %}`, which minijinja runs as a whole.

use std::sync::Arc;

use minijinja::{Environment, Error, ErrorKind, OutputSpanKind};

use super::Template;
use crate::mapping::code::undeclared;
use crate::mapping::compile::Compiler;
use crate::mapping::escape::Place;
use crate::mapping::expression::Origin;
use crate::mapping::jinja::{self, ENVIRONMENT};
use crate::mapping::names::Needs;
use crate::mapping::scope::Scope;
use crate::mapping::slips;
use crate::mapping::value::Value;
use crate::task::{Failure, Json};

/// Instructions that one script may run, which bounds its loops.
const FUEL: u64 = 5_000_000;

const NAME: &str = "script";

pub(in crate::mapping) struct Script {
    environment: Environment<'static>,
    place: Place,
    origin: Origin,
    needs: Needs,
}

impl Script {
    pub(super) fn render(&self, scope: &Arc<Scope>) -> Result<Value, Failure> {
        self.run(self.needs.context(scope))
    }

    /// Where a value lands is known only from the text that came out before it. So values are
    /// first printed as JSON, and then escaped one by one.
    fn run(&self, context: minijinja::Value) -> Result<Value, Failure> {
        let script = self.environment.get_template(NAME).map_err(|error| self.failure(&error))?;
        if self.place == Place::Text {
            let text = script.render(context).map_err(|error| self.failure(&error))?;
            return Ok(Value::Computed(text.into()));
        }
        let (draft, spans) =
            script.render_with_spans(context).map_err(|error| self.failure(&error))?;
        let (mut out, mut here) = (String::new(), self.place);
        for span in spans {
            let printed = &draft[span.output_range()];
            if span.kind() == OutputSpanKind::Raw {
                here = here.after(printed);
                out.push_str(printed);
                continue;
            }
            let code = script.source().get(span.source_range()).unwrap_or_default();
            let value = Value::Json(Json::parse(printed.to_owned().into())?);
            let refuse = |reason| self.origin.failure(format!("`{code}` {reason}"));
            here.asked_by(code).print(&value, &mut out).map_err(refuse)?;
        }
        Ok(Value::Computed(out.into()))
    }

    fn failure(&self, error: &Error) -> Failure {
        match error.kind() {
            ErrorKind::UndefinedError => self.origin.failure(format!(
                "a value that `{}` prints is missing or null",
                self.origin.source
            )),
            _ => self.origin.error(error),
        }
    }
}

impl Compiler<'_> {
    pub(super) fn script(&mut self, source: &str, place: Place) -> Template {
        let mut environment = ENVIRONMENT.clone();
        environment.set_fuel(Some(FUEL));
        environment.set_formatter(move |out, _, value| {
            let value = jinja::export(value.clone());
            let text = value.to_text().ok_or(ErrorKind::UndefinedError)?;
            Ok(match place {
                Place::Text => out.write_str(&text.as_str()),
                _ => out.write_str(&value.to_json_string()),
            }?)
        });
        let compiled = environment.add_template_owned(NAME, source.to_owned());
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
        let code = |open, close| {
            let tags = source.split(open).skip(1).filter_map(move |rest| rest.split(close).next());
            tags.map(|tag| tag.trim_matches(['-', '+']).trim())
        };
        code("{{", "}}").for_each(|printed| self.check_last_filter(printed, place));
        if place != Place::Text && code("{%", "%}").any(captures) {
            self.mistake("a `macro`, `filter` or `set` block hides where its values land, so they cannot be escaped; write its text in place");
        }
        let all_code: Vec<_> = code("{{", "}}").chain(code("{%", "%}")).collect();
        let needs = self.check_names(&all_code.join("\n"), names);
        let script = Script { environment, place, origin: Origin::new(source, &needs), needs };
        let constants = || script.needs.constants.clone().unwrap_or_default();
        match script.needs.is_constant().then(|| script.run(constants())) {
            Some(Ok(value)) => Template::Constant(value),
            Some(Err(failure)) if !self.is_conditional => {
                self.mistake(failure.message);
                Template::Constant(Value::Missing)
            }
            _ => Template::Script(Box::new(script)),
        }
    }
}

/// Whether a statement ends a block whose output becomes a value.
fn captures(statement: &str) -> bool {
    matches!(statement, "endmacro" | "endfilter" | "endset")
}
