use schemars::JsonSchema;
use serde::Deserialize;

use super::units::Address;

/// For operators. A change takes a restart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AdminSettings {
    /// Serves /livez, /readyz, /metrics and /drained here, without credentials; off if left out.
    pub listen: Option<Address>,
    /// The path of a Unix socket for `a2a-sidecar drain`; none if left out.
    pub socket: Option<String>,
}
