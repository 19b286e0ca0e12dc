//! The commands. Those of a few lines are here, and the others have a module each.

mod demo;
mod discover;
mod doctor;
mod init;
mod logs;
mod options;
mod reload;
mod remote;
mod run;
mod schema;
mod send;
mod terminal;
mod wrapper;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use self::options::Options;
use crate::admin::request_drain;
use crate::config::preset_names;

/// Beyond this, more threads cost a sidecar more memory than they give it speed.
const MAX_THREADS: usize = 4;

/// What went wrong, in words for the person at the terminal.
type Error = Box<dyn std::error::Error + Send + Sync>;

/// Makes an HTTP agent speak A2A, from a few lines of YAML.
#[derive(Parser)]
#[command(name = "a2a-sidecar", version, after_help = "Try it:\n  a2a-sidecar demo")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Init(init::Init),
    Check(Check),
    Demo(demo::Demo),
    Send(send::SendMessage),
    Doctor(doctor::Doctor),
    Drain(Drain),
    Schema(schema::PrintSchema),
    Completions(Completions),
    #[command(hide = true)]
    Keep(wrapper::Keep),
}

pub fn main() -> ExitCode {
    let command = Arguments::parse().command;
    let result = runtime().map_err(Error::from).and_then(|runtime| {
        let result = runtime.block_on(command.execute());
        // A lookup of a name may still be waiting on its thread.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        eprintln!("{error}");
        ExitCode::FAILURE
    })
}

impl Command {
    async fn execute(self) -> Result<ExitCode, Error> {
        match self {
            Self::Run(run) => run.execute().await,
            Self::Init(init) => init.execute().await,
            Self::Check(check) => check.execute(),
            Self::Demo(demo) => demo.execute().await,
            Self::Send(send) => send.execute().await,
            Self::Doctor(doctor) => doctor.execute().await,
            Self::Drain(drain) => drain.execute().await,
            Self::Schema(_) => print(&schema::text()),
            Self::Completions(completions) => completions.execute(),
            Self::Keep(keep) => keep.execute().await,
        }
    }
}

/// Check the settings, and report each mistake with its line
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  a2a-sidecar check --config agent.yaml\n  a2a-sidecar check --card"
)]
struct Check {
    #[command(flatten)]
    options: Options,
    /// Print the agent card, and nothing else
    #[arg(long)]
    card: bool,
}

impl Check {
    fn execute(self) -> Result<ExitCode, Error> {
        let source = self.options.source();
        let config = source.load()?;
        config.settings.warnings().for_each(|warning| eprintln!("warning: {warning}"));
        if self.card {
            return print(&format!("{:#}\n", config.site.card.to_json()));
        }
        let skills: Vec<_> = config.site.service.skills().map(|(id, _)| id).collect();
        print(&format!("{} is fine. Skills: {}\n", source.path.display(), skills.join(", ")))
    }
}

/// Have a running sidecar take no new tasks, and wait until the running ones have ended
#[derive(clap::Args)]
#[command(
    after_help = "The sidecar stays up until SIGTERM.\n\nExample:\n  a2a-sidecar drain --socket /run/a2a-sidecar/drain.sock --delay 20s"
)]
struct Drain {
    /// The sidecar's admin.socket
    #[arg(long, value_name = "FILE", env = "A2A_SIDECAR_ADMIN__SOCKET")]
    socket: PathBuf,
    /// How long new tasks are still taken, while load balancers update
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = humantime::parse_duration)]
    delay: Duration,
}

impl Drain {
    async fn execute(self) -> Result<ExitCode, Error> {
        request_drain(&self.socket, self.delay).await.map_err(|error| {
            format!(
                "cannot drain the sidecar whose admin.socket is {}: {error}",
                self.socket.display()
            )
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Print a script that completes commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(a2a-sidecar completions bash)
  a2a-sidecar completions zsh > \"${fpath[1]}/_a2a-sidecar\"
  a2a-sidecar completions fish > ~/.config/fish/completions/a2a-sidecar.fish")]
struct Completions {
    shell: Shell,
}

impl Completions {
    fn execute(self) -> Result<ExitCode, Error> {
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
        print(&String::from_utf8(script)?.replace("a2a__subcmd__sidecar", "a2a__sidecar"))
    }
}

/// A command's whole output. `println!` would panic if its reader has gone, as `head` does.
fn print(text: &str) -> Result<ExitCode, Error> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// With one core to use, a scheduler that shares work only adds cost.
fn runtime() -> io::Result<tokio::runtime::Runtime> {
    match std::thread::available_parallelism().map_or(1, usize::from) {
        1 => tokio::runtime::Builder::new_current_thread().enable_all().build(),
        cores => tokio::runtime::Builder::new_multi_thread()
            .worker_threads(cores.min(MAX_THREADS))
            .enable_all()
            .build(),
    }
}
