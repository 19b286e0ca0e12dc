use schemars::JsonSchema;
use serde::Deserialize;

use crate::mapping::Compiler;
use crate::protocol::push::Guard;

/// Push notifications, which go to webhooks that callers name.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct PushSettings {
    /// Private hosts or networks that webhooks may reach, such as `hooks.internal`,
    /// `*.svc.cluster.local` or `10.0.0.0/8`. Public addresses are always allowed.
    pub allow: Vec<String>,
}

impl PushSettings {
    pub(super) fn build(&self, compiler: &mut Compiler<'_>) -> Guard {
        let allowed = self.allow.iter().enumerate().filter_map(|(position, entry)| {
            let place = ["push", "allow", &position.to_string()];
            let note =
                |problem: String| compiler.elsewhere(&place, |compiler| compiler.mistake(problem));
            entry.parse().map_err(note).ok()
        });
        Guard(allowed.collect())
    }
}
