use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::Error;
use crate::admin::request_drain;

/// Have a running sidecar take no new tasks, and wait until the running ones have ended
#[derive(clap::Args)]
#[command(
    after_help = "The sidecar stays up until SIGTERM.\n\nExample:\n  a2a-sidecar drain --socket /run/a2a-sidecar/drain.sock --delay 20s"
)]
pub(super) struct Drain {
    /// The sidecar's admin.socket
    #[arg(long, value_name = "FILE", env = "A2A_SIDECAR_ADMIN__SOCKET")]
    socket: PathBuf,
    /// How long new tasks are still taken, while load balancers update
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = humantime::parse_duration)]
    delay: Duration,
}

impl Drain {
    pub(super) async fn execute(self) -> Result<ExitCode, Error> {
        request_drain(&self.socket, self.delay).await.map_err(|error| {
            format!(
                "cannot drain the sidecar whose admin.socket is {}: {error}",
                self.socket.display()
            )
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
