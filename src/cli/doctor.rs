use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use url::{Position, Url};

use super::discover::Discovery;
use super::options::Options;
use super::remote::{Credentials, Remote, parse_url};
use super::send::Content;
use super::terminal::{Colour, glimpse, harmless, prompt};
use super::{Error, print};
use crate::config::{Config, Source};
use crate::protocol::client::platform::{PATH, Reply};
use crate::protocol::client::{CARD_PATHS, Draft, Interface, Operation, Protocol};
use crate::server::INSTANCE;
use crate::task::{Code, Json, Part};

/// Check a running sidecar, its agent, and what the platform requires of them
#[derive(clap::Args)]
#[command(
    mut_arg("text", |text| text.help("The test message [default: the skill's first example, or a greeting]")),
    // Here `--header` is for the agent, as in `run`.
    mut_arg("header", |header| header.long("caller-header").short(None)),
    after_help = "Examples:
  a2a-sidecar doctor
  a2a-sidecar doctor --skill translate \"Good morning\"
  a2a-sidecar doctor --no-run"
)]
pub(super) struct Doctor {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    content: Content,
    /// The skill that gets the test message [default: the first]
    #[arg(long, short, value_name = "NAME")]
    skill: Option<String>,
    /// Leave out the one check that runs the agent
    #[arg(long)]
    no_run: bool,
    /// Run the agent without asking first
    #[arg(long, short, conflicts_with = "no_run")]
    yes: bool,
    #[command(flatten)]
    credentials: Credentials,
}

/// What was seen, and what to do about it.
struct Problem {
    seen: String,
    fix: String,
}

/// What was seen, if all is well.
type Finding = Result<String, Problem>;

#[derive(Default)]
struct Checklist {
    problems: usize,
}

/// What the checks of the running sidecar share.
struct Visit<'a> {
    doctor: &'a Doctor,
    config: &'a Config,
    sidecar: Remote,
    instance: String,
}

const SETTINGS: &str = "The settings load";
const AGENT: &str = "The agent answers";
const RUNNING: &str = "The sidecar is running";
const CARD: &str = "The card's URL leads back here";
const ROUTE: &str = "POST /a2a/tasks exists";
const PROVIDES: &str = "The names in capabilities.provides are served";
const UPSTREAM: &str = "a2a.upstream_url reaches this sidecar";
const FAILURE: &str = "A failure has status \"failed\" and an error object";
const SUCCESS: &str = "A success has status \"completed\", result and output";

const NO_MANIFEST: &str = "no manifest is named; for the platform, add `manifest: sekuire.yml`";

impl Doctor {
    pub(super) async fn execute(self) -> Result<ExitCode, Error> {
        let mut list = Checklist::default();
        self.examine(&mut list).await?;
        match list.problems {
            0 => say("\nNo problems found."),
            1 => say("\n1 problem found."),
            count => say(&format!("\n{count} problems found.")),
        }
        Ok(ExitCode::from(u8::from(list.problems > 0)))
    }

    /// The settings that `run` would have with these flags.
    async fn load(&self) -> Result<(Config, Source), Error> {
        let source = match Discovery::wanted_by(&self.options)? {
            Some(discovery) => discovery.source_of(&discovery.draft(Duration::ZERO).await?)?,
            None => self.options.source(),
        };
        Ok((source.load()?, source))
    }

    async fn examine(&self, list: &mut Checklist) -> Result<(), Error> {
        let live = [CARD, ROUTE, PROVIDES, UPSTREAM, FAILURE, SUCCESS];
        let (config, source) = match self.load().await {
            Ok(loaded) => loaded,
            Err(mistakes) => {
                list.show(SETTINGS, Err(problem(mistakes, "correct that, then run doctor again")));
                [AGENT, RUNNING].iter().chain(&live).for_each(|title| list.skip(title, ""));
                return Ok(());
            }
        };
        list.show(SETTINGS, Ok(source.path.display().to_string()));
        let agent = check_agent(&config).await;
        list.show(AGENT, agent.map(|url| config.secrets.scrub(&url).into_owned()));

        let sidecar = self.credentials.sidecar(&source, &config.settings)?;
        let instance = match running(&sidecar).await {
            Ok(instance) => instance,
            Err(problem) => {
                list.show(RUNNING, Err(problem));
                live.iter().for_each(|title| list.skip(title, ""));
                return Ok(());
            }
        };
        list.show(RUNNING, Ok(sidecar.url.to_string()));
        Visit { doctor: self, config: &config, sidecar, instance }.examine(list).await
    }
}

impl Visit<'_> {
    async fn examine(&self, list: &mut Checklist) -> Result<(), Error> {
        list.show(CARD, self.check_card().await);
        // No skill has this name, so the task fails before the agent hears of it.
        let skill = Some(format!("doctor-{}", crate::task::new_id()));
        let refusal =
            self.post(&Draft { parts: vec![Part::text("?")], skill, ..Draft::default() }).await;
        let (code, message) = match refusal {
            Ok(Reply::Failed { code, message }) => (code, message),
            other => {
                let unexpected =
                    || problem("it completed a task of no skill", "restart the sidecar");
                list.show(ROUTE, Err(other.err().unwrap_or_else(unexpected)));
                [PROVIDES, UPSTREAM, FAILURE, SUCCESS]
                    .iter()
                    .for_each(|title| list.skip(title, ""));
                return Ok(());
            }
        };
        list.show(ROUTE, Ok(String::new()));
        if let Some(manifest) = &self.config.manifest {
            list.show(PROVIDES, Self::check_provides(&manifest.provides, &code, &message));
            list.show(UPSTREAM, self.check_upstream(manifest.upstream_url.as_deref()).await);
        } else {
            [PROVIDES, UPSTREAM].iter().for_each(|title| list.skip(title, NO_MANIFEST));
        }
        list.show(FAILURE, Ok(format!("a task for a made-up skill gave {code}")));
        match self.trial().await? {
            Some(draft) => list.show(SUCCESS, self.check_success(&draft).await),
            None => list.skip(SUCCESS, "it would run the agent"),
        }
        Ok(())
    }

    async fn check_card(&self) -> Finding {
        let reply = fetch(&self.sidecar, Method::GET, CARD_PATHS[0]).await;
        let card = reply.ok().and_then(|reply| Json::parse(reply.into_body()).ok());
        let interface = card.and_then(|card| Interface::of_card(&card, &self.sidecar.url));
        let url = interface.ok_or_else(|| problem("no card is served", "restart the sidecar"))?.url;
        let fix =
            "set `public_url` to the address at which callers reach this sidecar, or leave it out";
        self.leads_here(&url, fix).await
    }

    /// The running sidecar lists its skills when it refuses one.
    fn check_provides(provides: &[String], code: &str, message: &str) -> Finding {
        if code != Code::UnknownSkill.name() {
            return Err(failure(code, message));
        }
        let served: Vec<_> = message.rsplit_once(": ").unwrap_or_default().1.split(", ").collect();
        let missing: Vec<_> =
            provides.iter().map(String::as_str).filter(|name| !served.contains(name)).collect();
        match (provides.is_empty(), missing.is_empty()) {
            (true, _) => Err(problem(
                "the manifest provides nothing, so the platform will route no task here",
                format!("write `capabilities: {{ provides: [{}] }}` in it", served.join(", ")),
            )),
            (_, true) => Ok(provides.join(", ")),
            (_, false) => Err(problem(
                format!("the running sidecar does not serve {} to this caller", missing.join(", ")),
                "restart it with these settings, or pass the platform's token with --token",
            )),
        }
    }

    async fn check_upstream(&self, url: Option<&str>) -> Finding {
        let own = self.config.site.public_url.as_ref().unwrap_or(&self.sidecar.url);
        let own = format!("{}{PATH}", own.as_str().trim_end_matches('/'));
        let fix = format!("set `a2a.upstream_url` in the manifest to this sidecar, as in {own}");
        let url = url.ok_or_else(|| problem("it is not set", &fix))?;
        self.leads_here(&parse_url(url).map_err(|why| problem(why, &fix))?, &fix).await
    }

    async fn leads_here(&self, url: &Url, fix: &str) -> Finding {
        let mut remote =
            self.doctor.credentials.remote(url.clone()).map_err(|it| problem(it, fix))?;
        // Whoever is there has not yet been shown to be the sidecar.
        remote.headers.clear();
        let remote =
            if url.origin() == self.sidecar.url.origin() { &self.sidecar } else { &remote };
        is_at(remote, url, &self.instance).await.map_err(|seen| problem(seen, fix))?;
        Ok(url.to_string())
    }

    /// The task that will run the agent, once that has been said and not turned down.
    async fn trial(&self) -> Result<Option<Draft>, Error> {
        let Doctor { content, skill, no_run, yes, .. } = self.doctor;
        let skills = &self.config.settings.skills;
        let Some(skill) = skill.as_ref().or(skills.keys().next()).filter(|_| !no_run) else {
            return Ok(None);
        };
        let example = skills.get(skill).and_then(|skill| skill.examples.first());
        let parts = match content.is_empty() {
            true => vec![Part::text(example.map_or("Hello. This is a test.", String::as_str))],
            false => content.given()?,
        };
        let message = glimpse(&Part::prose_of(&parts).as_str(), 60);
        say(&format!(
            "\nThe last check really runs the agent: the skill {skill} gets \"{message}\" (--no-run leaves it out)."
        ));
        if !yes && io::stdin().is_terminal() && io::stdout().is_terminal() {
            let answer = prompt("Run it? [Y/n]").await?.map(|line| line.trim().to_lowercase());
            if !matches!(answer.as_deref(), Some("" | "y" | "yes")) {
                return Ok(None);
            }
        }
        Ok(Some(Draft { parts, skill: Some(skill.clone()), ..Draft::default() }))
    }

    async fn check_success(&self, draft: &Draft) -> Finding {
        match self.post(draft).await? {
            Reply::Completed { result } => Ok(glimpse(&result.to_string(), 80)),
            Reply::Failed { code, message } => Err(failure(&code, &message)),
        }
    }

    async fn post(&self, draft: &Draft) -> Result<Reply, Problem> {
        let interface = Interface::new(Protocol::Platform, self.sidecar.url.clone());
        let exchange = async {
            self.sidecar
                .read(self.sidecar.send(interface.request(Operation::Send(draft))?).await?)
                .await
        };
        let fix = "look at the sidecar's log, and restart it";
        let reply: Response<Bytes> = exchange.await.map_err(|error: Error| problem(error, fix))?;
        let status = reply.status();
        Reply::read(status, reply.into_body())
            .map_err(|lack| problem(format!("the reply (HTTP {status}) {lack}"), fix))
    }
}

impl Checklist {
    fn show(&mut self, title: &str, finding: Finding) {
        match finding {
            Ok(seen) => Self::line(Colour::Green, "✓", title, &seen),
            Err(Problem { seen, fix }) => {
                self.problems += 1;
                Self::line(Colour::Red, "✗", title, "");
                harmless(&seen).lines().for_each(|line| say(&format!("    {line}")));
                say(&format!(
                    "    {} {}",
                    Colour::Yellow.paint("Fix:", &io::stdout()),
                    harmless(&fix)
                ));
            }
        }
    }

    fn skip(&self, title: &str, why: &str) {
        let colon = if why.is_empty() { "" } else { ": " };
        Self::line(Colour::Dim, "-", title, &format!("not checked{colon}{why}"));
    }

    fn line(colour: Colour, sign: &str, title: &str, detail: &str) {
        let detail = if detail.is_empty() { String::new() } else { format!(" ({detail})") };
        let out = io::stdout();
        say(&format!(
            "{} {title}{}",
            colour.paint(sign, &out),
            Colour::Dim.paint(&harmless(&detail), &out)
        ));
    }
}

async fn check_agent(config: &Config) -> Finding {
    let Some(agent) = &config.site.agent else { return Ok(String::new()) };
    let url = &agent.url[..Position::AfterPath];
    agent.check().await.map(|()| url.to_owned()).map_err(|reason| {
        let seen = config.secrets.scrub(&format!("{url}: {reason}")).into_owned();
        problem(seen, "start the agent, or correct `agent.url`, `agent.health` or `agent.headers`")
    })
}

/// The id of the process that listens where the settings say.
async fn running(sidecar: &Remote) -> Result<String, Problem> {
    let fix = "start it with `a2a-sidecar run`, or pass the same --listen as it was given";
    match probe(sidecar, "/health").await.map_err(|error| problem(error, fix))? {
        (_, Some(instance)) => Ok(instance),
        (_, None) => Err(problem(
            format!("another program listens at {}", sidecar.url),
            "choose a free port in `listen`, then start the sidecar",
        )),
    }
}

/// The error says who is there instead.
async fn is_at(remote: &Remote, url: &Url, instance: &str) -> Result<(), String> {
    let path = &url[Position::BeforePath..Position::AfterQuery];
    match probe(remote, path).await.map_err(|error| error.to_string())? {
        (status, None) => Err(format!(
            "{url} is answered (HTTP {status}) by something that is not an a2a-sidecar"
        )),
        (_, Some(found)) if found != instance => Err(format!(
            "{url} leads to another a2a-sidecar, which is right only if that is a replica"
        )),
        (StatusCode::NOT_FOUND, _) if path.trim_end_matches('/').ends_with("/tasks") => {
            Err(format!("{url} reaches this sidecar, but by a path that it does not serve"))
        }
        _ => Ok(()),
    }
}

/// Tells one sidecar from whatever else may be at an address, without running a task.
async fn probe(remote: &Remote, path: &str) -> Result<(StatusCode, Option<String>), Error> {
    let reply = fetch(remote, Method::HEAD, path).await?;
    let instance = reply.headers().get(INSTANCE).and_then(|id| id.to_str().ok());
    Ok((reply.status(), instance.map(str::to_owned)))
}

async fn fetch(remote: &Remote, method: Method, path: &str) -> Result<Response<Bytes>, Error> {
    remote.fetch(Request::builder().method(method).uri(path).body(Bytes::new())?).await
}

/// The checks go on, for the exit status, even if nobody reads.
fn say(line: &str) {
    let _ = print(&format!("{line}\n"));
}

fn problem(seen: impl ToString, fix: impl ToString) -> Problem {
    Problem { seen: seen.to_string(), fix: fix.to_string() }
}

fn failure(code: &str, message: &str) -> Problem {
    let fix = match serde_json::from_value(code.into()) {
        Ok(Code::Unauthorized | Code::Forbidden) => {
            "pass a caller's credentials, with --token or --cert"
        }
        Ok(Code::UnknownSkill) => {
            "name one of those with --skill, or restart the sidecar with these settings"
        }
        Ok(Code::AgentUnavailable) => "start the agent, or correct `agent.url`",
        Ok(Code::Timeout) => "look at the agent's log, or raise `agent.timeout`",
        Ok(Code::RateLimitExceeded | Code::Overloaded) => "try again in a moment",
        Ok(Code::AgentError | Code::InvalidAgentReply) => {
            "run the sidecar with --dev; the inspector shows what was sent, what came back and which rule matched"
        }
        _ => "give doctor a message that this skill can complete, as a text, --data or --file",
    };
    problem(format!("the task failed with {code}: {}", glimpse(message, 500)), fix)
}
