use std::io::Write;
use std::process::ExitCode;

use clap::CommandFactory;
use clap::builder::PossibleValuesParser;
use clap_complete::Shell;

use super::{Arguments, Error};
use crate::config::preset_names;

/// Print a script that completes commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(a2a-sidecar completions bash)
  a2a-sidecar completions zsh > \"${fpath[1]}/_a2a-sidecar\"
  a2a-sidecar completions fish > ~/.config/fish/completions/a2a-sidecar.fish")]
pub(super) struct Completions {
    shell: Shell,
}

impl Completions {
    pub(super) fn execute(self) -> Result<ExitCode, Error> {
        let offer_presets = |flag: clap::Arg| match flag.get_long() {
            Some("preset") => flag.value_parser(PossibleValuesParser::new(preset_names())),
            _ => flag,
        };
        let mut command =
            Arguments::command().mut_subcommands(|command| command.mut_args(offer_presets));
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "a2a-sidecar", &mut script);
        // For bash it spells the hyphen of our name in two ways, and then completes no flag.
        let script = String::from_utf8(script)?.replace("a2a__subcmd__sidecar", "a2a__sidecar");
        std::io::stdout().write_all(script.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}
