//! Reads the settings and builds from them everything that a reload can replace.

mod agent;
mod auth;
mod card;
mod layers;
mod manifest;
mod mistakes;
mod presets;
mod settings;
mod sources;
mod store;
mod tls;
mod units;
mod yaml;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

pub use self::layers::{ENV_PREFIX, Flags};
pub use self::manifest::Manifest;
pub use self::mistakes::Mistakes;
use self::mistakes::read_leniently;
pub use self::presets::names as preset_names;
pub use self::settings::Settings;
use self::sources::Reader;
pub use self::sources::{Inputs, read_file, read_text};
pub use self::units::Address;
use crate::agent::MappedSkill;
use crate::engine::Service;
use crate::http::{Budget, Limits};
use crate::mapping::{Compiler, Secrets};
use crate::server::Site;

pub const DEFAULT_FILE: &str = "a2a-sidecar.yaml";

/// Where the settings come from. It is kept, to load them again.
#[derive(Clone, Debug)]
pub struct Source {
    /// Names the file in messages; relative paths in the settings start from its folder.
    pub path: PathBuf,
    /// Stands in for the file's content.
    text: Option<String>,
    flags: Flags,
    ignores_manifest: bool,
    /// Counts the bytes in flight, across reloads.
    budget: Budget,
    auth: auth::Carried,
}

/// Settings without a mistake, and what was built from them.
pub struct Config {
    pub settings: Settings,
    pub site: Arc<Site>,
    pub secrets: Arc<Secrets>,
    pub inputs: Inputs,
    /// Each environment variable that a template reads, with the top-level keys that read it.
    pub variables: BTreeMap<String, BTreeSet<String>>,
    pub manifest: Option<Manifest>,
    store: store::Location,
}

impl Source {
    pub fn file(path: impl Into<PathBuf>, flags: Flags) -> Self {
        Self {
            path: path.into(),
            text: None,
            flags,
            ignores_manifest: false,
            budget: Budget::new(0),
            auth: Default::default(),
        }
    }

    pub fn text(name: &str, text: String, flags: Flags) -> Self {
        Self { text: Some(text), ..Self::file(name, flags) }
    }

    /// For skills that will not be served as they are, and so need not be those of the manifest.
    pub fn without_manifest(self) -> Self {
        Self { ignores_manifest: true, ..self }
    }

    pub fn load(&self) -> Result<Config, Mistakes> {
        let reader = Reader::new(self.folder());
        let mut document = self.document(&reader)?;
        let mut compiler = Compiler::new(&reader);
        let written = layers::combine(&mut document, &self.flags, &mut compiler);
        let mut mistakes = Mistakes::default();
        let config = self.build(written, &reader, &mut compiler, &mut mistakes);
        mistakes.add_found(&document, compiler.mistakes, &reader.secrets());
        config.filter(|_| mistakes.is_empty()).ok_or(mistakes)
    }

    /// As much of the settings as can be read, for a client that lacks the sidecar's environment.
    pub fn skim(&self) -> Result<Settings, Mistakes> {
        let reader = Reader::new(self.folder());
        let mut compiler = Compiler::new(&reader);
        let written = layers::combine(&mut self.document(&reader)?, &self.flags, &mut compiler);
        let settings: Settings = read_leniently(written, &mut compiler);
        match compiler.mistakes.iter().any(|mistake| mistake.path == ["listen"]) {
            true => self.load().map(|config| config.settings),
            false => Ok(settings),
        }
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    fn document(&self, reader: &Reader) -> Result<yaml::Document, Mistakes> {
        let text = self.text.clone().map_or_else(|| reader.read_at(&self.path), Ok);
        let text = text.map_err(|error| {
            let other = self.path.with_extension("yml");
            let advice = match other != self.path && other.exists() {
                true => format!("rename {}, or name it", other.display()),
                false => "make one with `a2a-sidecar init --agent URL`, or name one".into(),
            };
            Mistakes::whole(format!("{error}; {advice} with --config"))
        })?;
        yaml::Document::parse(&self.path, &text)
    }

    /// Goes on past a mistake, so that one run shows them all.
    fn build(
        &self,
        mut written: Value,
        reader: &Reader,
        compiler: &mut Compiler<'_>,
        mistakes: &mut Mistakes,
    ) -> Option<Config> {
        presets::expand(&mut written, compiler);
        let mut settings: Settings = read_leniently(written, compiler);
        let manifest = (!self.ignores_manifest)
            .then(|| manifest::apply(&mut settings, reader, compiler, mistakes))
            .flatten();
        let tls = settings
            .tls
            .as_ref()
            .and_then(|tls| compiler.at("tls", |compiler| tls.build(reader, compiler)));
        let public_url = settings
            .public_url
            .as_ref()
            .and_then(|url| compiler.at("public_url", |compiler| card::public_url(url, compiler)));
        settings.limits.check(compiler);
        let store = store::Location::read(settings.store.as_deref(), reader, compiler);
        // A manifest that has not been read yet may hold the name.
        if !(self.ignores_manifest && settings.manifest.is_some()) {
            store.check_name(&settings, compiler);
        }
        let auth = auth::build(&settings, &store, &self.auth, reader, compiler);

        let base = compiler.at("agent", |compiler| settings.agent.base(reader, compiler));
        compiler.saved_names = settings
            .skills
            .values()
            .flat_map(|skill| skill.saved_names())
            .map(str::to_owned)
            .collect();
        let mappings: Vec<_> = settings
            .skills
            .iter()
            .map(|(id, skill)| {
                (id, compiler.elsewhere(&["skills", id], |compiler| compiler.skill(skill, &base)))
            })
            .collect();
        if mappings.is_empty() {
            compiler.at("skills", |compiler| compiler.vague_mistake("at least one skill is needed, such as `skills: { chat: { preset: openai } }`; `a2a-sidecar init --agent URL` writes them"));
        }
        let limits = Limits {
            body: settings.limits.body.0,
            budget: self.budget.with_limit(settings.limits.memory.0),
            idle: None,
            least_rate: None,
        };
        let forwarded = compiler.at("agent", |compiler| settings.agent.forwarded(compiler));
        let health = mappings.iter().find_map(|(_, mapping)| mapping.health.clone());
        let agent = Arc::new(compiler.at("agent", |compiler| {
            settings.agent.build(&base, health, limits.clone(), reader, compiler)
        })?);

        let mut service = Service::default();
        (service.timeout, service.max_tasks, service.max_history) =
            (settings.agent.timeout.0, settings.limits.tasks.0, settings.limits.history.0);
        for (id, mapping) in mappings {
            service.add(id, Arc::new(MappedSkill { agent: agent.clone(), mapping }));
        }
        let secrets = agent.secrets.clone();
        let card = card::build(&settings, &service, &auth, public_url.clone(), reader, compiler);
        let push = Arc::new(settings.push.build(compiler));
        let passthrough = agent::passthrough(&settings, &base, compiler);
        let defaults = Site::new(service);
        let limits = Limits {
            idle: Some(settings.limits.client_timeout.0),
            least_rate: defaults.limits.least_rate,
            ..limits
        };
        let site = Site {
            agent: Some(agent),
            auth,
            tls,
            public_url,
            card,
            push,
            forwarded,
            passthrough,
            limits,
            max_connections: settings.limits.connections.0,
            ..defaults
        };
        Some(Config {
            settings,
            site: Arc::new(site),
            secrets,
            inputs: reader.inputs(),
            variables: std::mem::take(&mut compiler.variables),
            manifest,
            store,
        })
    }
}
