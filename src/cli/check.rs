use std::process::ExitCode;

use super::Error;
use super::options::Options;

/// Check the settings, and report each mistake with its line
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  a2a-sidecar check --config agent.yaml\n  a2a-sidecar check --card"
)]
pub(super) struct Check {
    #[command(flatten)]
    options: Options,
    /// Print the agent card, and nothing else
    #[arg(long)]
    card: bool,
}

impl Check {
    pub(super) fn execute(self) -> Result<ExitCode, Error> {
        let source = self.options.source();
        let config = source.load()?;
        if self.card {
            println!("{:#}", config.site.card.to_json());
            return Ok(ExitCode::SUCCESS);
        }
        let skills: Vec<_> = config.site.service.skills().map(|(id, _)| id).collect();
        println!("{} is fine. Skills: {}", source.path.display(), skills.join(", "));
        Ok(ExitCode::SUCCESS)
    }
}
