use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::discover::{Discovery, spelled};
use super::options::Options;
use super::{Error, print, schema};
use crate::config::{Address, DEFAULT_FILE, Flags};

const SCHEMA_FILE: &str = "a2a-sidecar.schema.json";

/// A shorter value could equal that of some variable by chance.
const LEAST_KEY: usize = 8;

/// Find out what the agent is, and write the settings for it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  a2a-sidecar init --agent http://127.0.0.1:8000
  a2a-sidecar init --agent http://127.0.0.1:4000 --with model=llama3 --header \"Authorization: Bearer $KEY\"
  a2a-sidecar init --agent http://127.0.0.1:8000 --openapi api.yaml")]
pub(super) struct Init {
    #[command(flatten)]
    options: Options,
    /// Read this OpenAPI document, and leave the agent alone
    #[arg(long, value_name = "FILE", conflicts_with = "preset")]
    openapi: Option<PathBuf>,
}

/// The variables that the file refers to and the user has yet to set, with what each stands for.
#[derive(Default)]
struct Variables(IndexMap<String, String>);

impl Init {
    pub(super) async fn execute(self) -> Result<ExitCode, Error> {
        let path = self.options.config.clone().unwrap_or_else(|| DEFAULT_FILE.into());
        if path.symlink_metadata().is_ok() {
            return Err(exists(&path));
        }
        if self.options.agent.is_none() && !Discovery::has_agent_in_environment() {
            return Err("say where the agent listens, as in --agent http://127.0.0.1:8000".into());
        }
        if let Some(Err(mistake)) = self.options.listen.clone().map(Address::try_from) {
            return Err(format!("--listen: {mistake}").into());
        }
        // Nothing listens now, so the address needs no `auth` yet.
        let flags = Flags { listen: Some("127.0.0.1:0".into()), ..self.options.flags() };
        let discovery = Discovery::new(flags, self.openapi)?;
        let draft = discovery.draft(Duration::ZERO).await?;
        // The user may yet rename the skills to suit a manifest.
        discovery.source_of(&draft)?.without_manifest().load()?;

        let mut variables = Variables::default();
        let mut agent = Map::from_iter([("url".to_owned(), variables.url(&draft.url).into())]);
        let headers: Map<_, _> = (discovery.config.settings.agent.headers.iter())
            .map(|(name, value)| (name.clone(), variables.header(name, value).into()))
            .collect();
        agent.extend((!headers.is_empty()).then(|| ("headers".to_owned(), headers.into())));
        agent.extend(draft.agent());
        let heading = [
            format!("yaml-language-server: $schema={SCHEMA_FILE}"),
            format!("Written for {}. The first skill is the default one.", draft.server),
        ];
        let mut yaml = draft.yaml(&heading, agent)?;
        if let Some(listen) = &self.options.listen {
            yaml += &format!("listen: {}\n", Value::from(listen.as_str()));
        }
        create(&path, &yaml).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => exists(&path),
            _ => format!("cannot write {}: {error}", path.display()).into(),
        })?;
        // The settings work without it, and one that is there may be the user's own.
        let _ = create(&path.with_file_name(SCHEMA_FILE), &schema::text());

        let mut report = vec![format!("Wrote {} for {}.", path.display(), draft.server)];
        report.extend(draft.summary().map(|line| format!("  {line}")));
        report.extend(variables.0.iter().map(|(name, what)| format!("Set {name} to {what}.")));
        let config = self.options.config.map(|path| format!(" --config {}", path.display()));
        report.push(format!("Start with: a2a-sidecar run{}", config.unwrap_or_default()));
        print(&(report.join("\n") + "\n"))
    }
}

impl Variables {
    fn url(&mut self, url: &str) -> String {
        let is_plain = url::Url::parse(url).is_ok_and(|url| {
            url.username().is_empty() && url.password().is_none() && url.query().is_none()
        });
        match is_plain {
            true => url.replace('{', "%7B"),
            false => self.refer(url, "AGENT_URL", "the agent's address, which may hold a secret"),
        }
    }

    /// Any header may be a key, so none is written out.
    fn header(&mut self, name: &str, value: &Value) -> String {
        let value = spelled(value);
        if value.contains("{{") {
            return value;
        }
        let is_scheme = |word: &str| ["bearer", "basic", "token"].contains(&&*word.to_lowercase());
        let scheme = value.split_once(' ').filter(|(word, _)| is_scheme(word));
        let variable = match name {
            "authorization" => "AGENT_KEY".to_owned(),
            _ => format!(
                "AGENT_{}",
                name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
            ),
        };
        match scheme.filter(|_| holder(&value).is_none()) {
            Some((scheme, key)) => {
                let what = format!("the key in the header {name}, without `{scheme}`");
                format!("{scheme} {}", self.refer(key.trim(), &variable, &what))
            }
            None => self.refer(&value, &variable, &format!("the value of the header {name}")),
        }
    }

    /// The shell has most often taken the value from a variable, which then serves as it is.
    fn refer(&mut self, value: &str, otherwise: &str, what: &str) -> String {
        let name = holder(value).unwrap_or_else(|| {
            self.0.insert(otherwise.to_owned(), what.to_owned());
            otherwise.to_owned()
        });
        format!("{{{{ env.{name} }}}}")
    }
}

fn holder(value: &str) -> Option<String> {
    let is_name = |name: &String| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let equal = std::env::vars_os().filter(|(_, held)| held == value && value.len() >= LEAST_KEY);
    equal.filter_map(|(name, _)| name.into_string().ok()).filter(is_name).min()
}

fn create(path: &Path, text: &str) -> std::io::Result<()> {
    File::create_new(path)?.write_all(text.as_bytes()).inspect_err(|_| drop(fs::remove_file(path)))
}

fn exists(path: &Path) -> Error {
    format!("{} exists and stays as it is; name a new file with --config", path.display()).into()
}
