mod content;
mod screen;
mod turn;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use bytes::Bytes;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use http::header::LOCATION;
use http::{Request, StatusCode};
use indexmap::IndexSet;
use url::{Position, Url};

pub(super) use self::content::Content;
use self::screen::{Output, Screen};
use self::turn::{Session, refusal};
use super::options::is_local;
use super::remote::{Credentials, Remote, parse_url};
use super::{Error, terminal};
use crate::config::{DEFAULT_FILE, Flags, Source};
use crate::protocol::client::{CARD_PATHS, Draft, Interface, Protocol};
use crate::task::{Json, Kind, Part, State};

/// 2 is for a wrong flag.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Completed = 0,
    Failed = 1,
    Waiting = 3,
    NoOutcome = 4,
    Interrupted = 130,
}

/// Send a message to a running sidecar, or to any A2A server
#[derive(clap::Args)]
#[command(after_help = "Examples:
  a2a-sidecar send \"What is the weather in Oslo?\"
  a2a-sidecar send --skill summarize < report.txt
  a2a-sidecar send --url https://agent.example.com --json --data '{\"city\": \"Oslo\"}'
  a2a-sidecar send                      # a conversation, until Ctrl-D

Exit status: 0 completed; 1 failed, rejected or canceled; 3 waiting for an answer;
4 refused or not reached.")]
pub(super) struct SendMessage {
    #[command(flatten)]
    content: Content,
    /// The skill to use [default: the first]
    #[arg(long, short, value_name = "NAME")]
    skill: Option<String>,
    /// Go on with this conversation, or start one under this id
    #[arg(long, value_name = "ID")]
    context: Option<String>,
    /// Answer the question of this task
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// Any A2A server, or its card [default: the sidecar of the settings]
    #[arg(long, short, value_parser = parse_url)]
    url: Option<Url>,
    /// The settings that say where the sidecar listens [default: a2a-sidecar.yaml]
    #[arg(long, short, value_name = "FILE", env = "A2A_SIDECAR_CONFIG")]
    config: Option<PathBuf>,
    /// Speak this to the address, without reading a card
    #[arg(long, value_name = "NAME", value_parser = protocol())]
    protocol: Option<Protocol>,
    /// Print the outcome as one JSON object, and never prompt
    #[arg(long)]
    json: bool,
    /// Print the answer as it comes, even into a pipe
    #[arg(long, conflicts_with = "json")]
    stream: bool,
    /// Write the files of the answer into this folder
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
    #[command(flatten)]
    credentials: Credentials,
}

impl SendMessage {
    pub(super) async fn execute(self) -> Result<ExitCode, Error> {
        let output = match self.json {
            true => Output::Json,
            false if self.stream || io::stdout().is_terminal() => Output::Streamed,
            false => Output::Whole,
        };
        let mut screen = Screen::new(output, self.save.clone());
        let exit = match self.converse(&mut screen).await {
            Ok(exit) => exit,
            Err(error) => screen.fail(&error, None),
        };
        Ok(ExitCode::from(exit as u8))
    }

    async fn converse(&self, screen: &mut Screen) -> Result<Exit, Error> {
        let can_ask = io::stdin().is_terminal() && !self.json;
        let parts = self.content.parts()?;
        if parts.is_empty() && !can_ask {
            return Err("there is nothing to send; give a text, --data or --file".into());
        }
        let is_chat = parts.is_empty();
        let mut session = self.session().await?;
        let (skill, context_id) = (self.skill.clone(), self.context.clone());
        let mut draft = Draft { parts, skill, context_id, task_id: self.task.clone() };
        let mut exit = Exit::Completed;
        let mut interrupt =
            tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
        loop {
            while draft.parts.is_empty() {
                let line = tokio::select! {
                    line = terminal::prompt(">") => line?,
                    _ = interrupt.recv() => return Ok(Exit::Interrupted),
                };
                let Some(line) = line else { return Ok(exit) };
                draft.parts.extend((!line.trim().is_empty()).then(|| Part::text(line)));
            }
            let result = tokio::select! {
                result = session.turn(&draft, screen) => result,
                _ = interrupt.recv() => {
                    screen.pause();
                    tokio::select! {
                        note = session.cancel() => screen.note(&note),
                        _ = interrupt.recv() => {}
                    }
                    return Ok(Exit::Interrupted);
                }
            };
            let task = &session.transcript;
            exit = match result {
                Ok(()) => screen.conclude(task, can_ask)?,
                Err(error) => screen.fail(&error, Some(task)),
            };
            let is_paused = task.state.is_some_and(State::is_paused);
            if !(is_chat || is_paused && can_ask) {
                return Ok(exit);
            }
            draft.parts.clear();
            draft.task_id = task.task_id.clone().filter(|_| is_paused);
            draft.context_id = task.context_id.clone().or(draft.context_id);
        }
    }

    async fn session(&self) -> Result<Session, Error> {
        let mut remote = match &self.url {
            Some(url) => self.credentials.remote(url.clone())?,
            None => {
                let source = match &self.config {
                    Some(path) => Source::file(path, Flags::default()),
                    None if Path::new(DEFAULT_FILE).exists() => {
                        Source::file(DEFAULT_FILE, Flags::default())
                    }
                    None => Source::text("the defaults", String::new(), Flags::default()),
                };
                self.credentials.sidecar(&source, &source.skim()?)?
            }
        };
        if self.credentials.need_tls() && remote.url.scheme() != "https" {
            return Err(format!("--ca and --cert are for https://, not for {}", remote.url).into());
        }
        let interface = match self.protocol.or(self.url.is_none().then_some(Protocol::JsonRpc)) {
            Some(protocol) => Interface::new(protocol, remote.url.clone()),
            None => by_card(&mut remote).await?,
        };
        Ok(Session::new(remote, interface, self.url.is_none()))
    }
}

fn protocol() -> impl TypedValueParser<Value = Protocol> {
    PossibleValuesParser::new(Protocol::STANDARD.map(Protocol::name))
        .try_map(|name| Protocol::named(&name).ok_or("unknown"))
}

/// Points `remote` at the server that the card names.
async fn by_card(remote: &mut Remote) -> Result<Interface, Error> {
    let card = card(remote).await?;
    let mut interface = Interface::of_card(&card, &remote.url)
        .ok_or("the card offers neither JSON-RPC nor the HTTP+JSON of A2A 1.0")?;
    let (given, named) = (&remote.url, &interface.url);
    // Cards often name the address that the server listens on, which is of no use elsewhere.
    if is_local(named) && named.port_or_known_default() == given.port_or_known_default() {
        let (origin, rest) = (&given[..Position::BeforePath], &named[Position::BeforePath..]);
        interface.url = format!("{origin}{rest}").parse()?;
    } else if named.origin() != given.origin() && remote.has_credentials() {
        return Err(format!(
            "the card sends callers on to {named}, which is not where you sent your credentials; \
             to call either address, pass it as --url with --protocol {}",
            interface.protocol.name()
        )
        .into());
    }
    remote.url.clone_from(&interface.url);
    Ok(interface)
}

async fn card(remote: &Remote) -> Result<Json, Error> {
    let url = &remote.url;
    let under = |prefix| CARD_PATHS.map(|path| format!("{prefix}{path}"));
    let places: IndexSet<_> = match url.path().ends_with(".json") {
        true => [url[Position::BeforePath..].to_owned()].into(),
        false => [url.path().trim_end_matches('/'), ""].into_iter().flat_map(under).collect(),
    };
    for place in &places {
        let request = Request::get(place).header("a2a-version", "1.0").body(Bytes::new())?;
        let reply = remote.fetch(request).await?;
        let card = Json::parse(reply.body().clone()).ok().filter(|it| it.kind() == Kind::Object);
        match (reply.status(), card) {
            (StatusCode::OK, Some(card)) => return Ok(card),
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => return Err(refusal(&reply)),
            _ if reply.headers().contains_key(LOCATION) => return Err(refusal(&reply)),
            _ => {}
        }
    }
    Err(format!(
        "{} has no agent card at {}; if it speaks A2A without one, add --protocol jsonrpc",
        &url[..Position::BeforePath],
        places[0]
    )
    .into())
}
