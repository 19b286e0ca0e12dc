//! Works out a mapping for the agent at an address, for `init` and for `run --agent`.

mod draft;
mod fields;
mod known;
mod openapi;
mod probe;
mod text;

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use url::Url;

use self::draft::Draft;
use self::probe::{Found, Miss};
pub(super) use self::text::spelled;
use super::options::Options;
use super::{Error, logs};
use crate::config::{Config, DEFAULT_FILE, Flags, Source, read_text};

const PROBES: &str = include_str!("../../config/discovery.yaml");

/// For all probes together.
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// How many segments of the address may belong to the API rather than lead to it.
const MAX_ENDING: usize = 4;

/// Endings that people copy from a browser, whatever the server.
const DOCUMENT_PATHS: [&str; 3] = ["/docs", "/redoc", "/openapi.json"];

/// What frameworks call an app that has no title. Agents of one name share their tasks in Redis.
const STOCK_TITLES: [&str; 2] = ["FastAPI", "OpenAPI definition"];

/// The way on when nothing is found. Whoever has only the binary has no docs at hand.
const OWN_MAPPING: &str = r#"a mapping of your own in a2a-sidecar.yaml, as docs/unknown-agents.md explains:
    agent: { url: "http://127.0.0.1:8000" }
    skills:
      chat:
        request: { path: /chat, body: { message: "{{ text }}" } }
        reply: { message: "{{ body.reply }}" }"#;

pub(super) struct Discovery {
    flags: Flags,
    /// The settings of the command line and the environment, with the probes as their skills.
    pub(super) config: Config,
    openapi: Option<PathBuf>,
}

enum Setback {
    /// The server may be starting.
    NotReady(String),
    Final(String),
}

impl Discovery {
    /// Nothing if the options name a mapping, or no agent to ask for one.
    pub(super) fn wanted_by(options: &Options) -> Result<Option<Self>, Error> {
        let has_mapping = options.config.is_some()
            || options.preset.is_some()
            || Path::new(DEFAULT_FILE).exists();
        let has_agent = options.agent.is_some() || Self::has_agent_in_environment();
        (has_agent && !has_mapping).then(|| Self::new(options.flags(), None)).transpose()
    }

    pub(super) fn has_agent_in_environment() -> bool {
        std::env::var_os("A2A_SIDECAR_AGENT__URL").is_some()
    }

    pub(super) fn new(flags: Flags, openapi: Option<PathBuf>) -> Result<Self, Error> {
        Ok(Self { config: probes(&flags, flags.agent.clone()).load()?, flags, openapi })
    }

    /// Stands in for the settings until the agent has been asked.
    pub(super) fn probes(&self) -> Source {
        probes(&self.flags, self.flags.agent.clone())
    }

    /// The mapping in memory, with a log of what was found. `patience` is for an agent that has
    /// only just been started.
    pub(super) async fn announce(self, patience: Duration) -> Result<Source, Error> {
        logs::start(&self.config);
        tracing::info!("asking the agent what it is");
        let draft = self.draft(patience).await?;
        tracing::info!("found {}", draft.server);
        draft.summary().for_each(|line| tracing::info!("{line}"));
        Ok(self.source_of(&draft)?)
    }

    /// The address and the headers stay in the flags, so that the text holds no secret.
    pub(super) fn source_of(&self, draft: &Draft) -> Result<Source, String> {
        let flags = Flags { agent: Some(draft.url.clone()), ..plain(&self.flags) };
        Ok(Source::text("the mapping that was found", draft.yaml(&[], draft.agent())?, flags))
    }

    pub(super) async fn draft(&self, patience: Duration) -> Result<Draft, Error> {
        let mut draft = self.find(patience).await?;
        draft.name.take_if(|name| STOCK_TITLES.contains(&name.as_str()));
        // What the user has written of the agent is better than what its server says.
        if self.config.settings.manifest.is_some() {
            (draft.name, draft.description) = (None, None);
        }
        Ok(draft)
    }

    async fn find(&self, patience: Duration) -> Result<Draft, Error> {
        let (with, url) = (self.flags.typed_with(), self.url());
        if let Some(preset) = &self.flags.preset {
            return Ok(known::named(preset, with, url));
        }
        if let Some(path) = &self.openapi {
            return Ok(openapi::Document::parse(&read_text(path)?)?.draft(url, None, &with)?);
        }
        let started = Instant::now();
        loop {
            let limit = humantime::format_duration(TIME_LIMIT);
            let too_slow =
                Setback::NotReady(format!("it was still answering probes after {limit}"));
            match timeout(TIME_LIMIT, self.search()).await.unwrap_or(Err(too_slow)) {
                Ok(draft) => return Ok(draft),
                Err(Setback::Final(message)) => return Err(message.into()),
                Err(Setback::NotReady(_)) if started.elapsed() < patience => {
                    sleep(Duration::from_millis(500)).await
                }
                Err(Setback::NotReady(reason)) => {
                    let address = self.config.site.agent.as_ref().map(|agent| agent.address());
                    return Err(format!(
                        "cannot ask the agent at {} what it is: {reason}\nStart it first, or name its API with --preset, which needs no probing.",
                        address.unwrap_or_default()
                    )
                    .into());
                }
            }
        }
    }

    /// Probes the address, and then those above it: people give that of the route they call.
    async fn search(&self) -> Result<Draft, Setback> {
        let with = self.flags.typed_with();
        let (mut complaint, mut refusal) = (None, None);
        for (url, ending) in roots(self.url()) {
            let config = probes(&self.flags, Some(url.clone()))
                .load()
                .map_err(|mistakes| Setback::Final(mistakes.to_string()))?;
            let ending =
                Some(&*ending).filter(|path| !path.is_empty() && !DOCUMENT_PATHS.contains(path));
            let mut is_locked = false;
            for (_, probe) in config.site.service.skills() {
                match probe::run(&config, &**probe, &with).await {
                    Ok(Found::Known(server)) if server.serves(ending) => {
                        return server.draft(url, ending, with).map_err(Setback::Final);
                    }
                    // Frameworks leave this document open, even those of the known servers.
                    Ok(Found::Described { openapi }) if !is_locked => {
                        let document = openapi::Document::parse(&openapi);
                        match document
                            .and_then(|document| document.draft(url.clone(), ending, &with))
                        {
                            Ok(draft) => return Ok(draft),
                            Err(message) => drop(complaint.get_or_insert(message)),
                        }
                    }
                    Ok(_) | Err(Miss::Other) => {}
                    Err(Miss::Refused(status)) => {
                        is_locked |= status == 401;
                        refusal.get_or_insert(status);
                    }
                    Err(Miss::NotReady(reason)) => return Err(Setback::NotReady(reason)),
                    Err(Miss::Unsuitable(reason)) => drop(complaint.get_or_insert(reason)),
                }
            }
        }
        Err(Setback::Final(complaint.unwrap_or_else(|| self.nothing_found(refusal))))
    }

    fn nothing_found(&self, refusal: Option<http::StatusCode>) -> String {
        match refusal {
            Some(status) if self.config.settings.agent.headers.is_empty() => format!(
                "the agent answered {status}; give its key, as in --header \"Authorization: Bearer $KEY\""
            ),
            Some(status) => {
                format!("the agent answered {status}; check the key and its header's name")
            }
            None => format!(
                "the agent is no server that is known, and offers no OpenAPI document. Use one of:\n  a2a-sidecar init --agent URL --openapi FILE\n  --preset NAME, out of {}\n  {OWN_MAPPING}",
                crate::config::preset_names().collect::<Vec<_>>().join(", ")
            ),
        }
    }

    fn url(&self) -> String {
        self.config.settings.agent.url.clone().unwrap_or_default()
    }
}

fn probes(flags: &Flags, agent: Option<String>) -> Source {
    Source::text("the command line", PROBES.to_owned(), Flags { agent, ..plain(flags) })
        .without_manifest()
}

/// Without those that would change the first skill.
fn plain(flags: &Flags) -> Flags {
    Flags { preset: None, with: Vec::new(), ..flags.clone() }
}

/// The address and those above it, each with the part of the path that it lacks.
fn roots(written: String) -> Vec<(String, String)> {
    let mut roots = vec![(written.clone(), String::new())];
    let Ok(mut url) = Url::parse(&written) else { return roots };
    let path = url.path().trim_end_matches('/').to_owned();
    for (cut, _) in path.rmatch_indices('/').take(MAX_ENDING) {
        url.set_path(&path[..cut]);
        let root = url.as_str().strip_suffix('/').filter(|_| url.query().is_none());
        roots.push((root.unwrap_or(url.as_str()).to_owned(), path[cut..].to_owned()));
    }
    roots
}
