//! Keeps the sidecar's own secrets from the agent.

use std::process::Command;

use crate::config::{Config, ENV_PREFIX};

/// Settings that the agent gets to see anyway, or that hold no secret. A variable that only the
/// others read, such as `auth`, `store` and `tls`, is the sidecar's own.
const OPEN_SETTINGS: [&str; 9] = [
    "agent",
    "skills",
    "name",
    "description",
    "version",
    "listen",
    "public_url",
    "manifest",
    "limits",
];

/// A path in a setting may start from one of these, and every program needs them.
const SYSTEM_VARIABLES: [&str; 7] =
    ["HOME", "HOSTNAME", "LOGNAME", "PATH", "PWD", "TMPDIR", "USER"];

pub(super) fn withhold_secrets(command: &mut Command, config: &Config) {
    let is_system = |name: &str| SYSTEM_VARIABLES.contains(&name) || name.starts_with("XDG_");
    let private: Vec<_> = (config.variables.iter())
        .filter(|(name, read_by)| {
            !is_system(name) && !OPEN_SETTINGS.iter().any(|&open| read_by.contains(open))
        })
        .map(|(name, _)| name.as_str())
        .collect();
    if !private.is_empty() {
        tracing::info!(variables = private.join(", "), "kept out of the agent's environment");
    }
    for (name, _) in std::env::vars_os() {
        let spelled = name.to_string_lossy();
        // Settings are read from the environment in any case of letters.
        if spelled.to_ascii_uppercase().starts_with(ENV_PREFIX) || private.contains(&&*spelled) {
            command.env_remove(&name);
        }
    }
    // The agent runs as the same user, and could otherwise read them from /proc.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
}
