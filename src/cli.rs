//! The commands.

mod check;
mod completions;
mod demo;
mod discover;
mod doctor;
mod drain;
mod init;
mod inspect;
mod logs;
mod operations;
mod options;
mod reload;
mod remote;
mod run;
mod schema;
mod send;
mod terminal;
mod wrapper;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    Check(check::Check),
    Demo(demo::Demo),
    Send(send::SendMessage),
    Doctor(doctor::Doctor),
    Drain(drain::Drain),
    Schema(schema::PrintSchema),
    Completions(completions::Completions),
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
            Self::Schema(schema) => schema.execute(),
            Self::Completions(completions) => completions.execute(),
            Self::Keep(keep) => keep.execute().await,
        }
    }
}

/// With one core to use, a scheduler that shares work only adds cost.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    match std::thread::available_parallelism().map_or(1, usize::from) {
        1 => tokio::runtime::Builder::new_current_thread().enable_all().build(),
        cores => tokio::runtime::Builder::new_multi_thread()
            .worker_threads(cores.min(MAX_THREADS))
            .enable_all()
            .build(),
    }
}
