//! The `store` setting and its retention.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;

use super::mistakes::checked;
use super::sources::Reader;
use super::units::{Size, Time};
use super::{Config, Settings};
use crate::mapping::Compiler;
use crate::store::{Memory, Redis, RedisAddress, Retention, Sqlite, Store};

const AGE: Duration = Duration::from_secs(7 * 24 * 3600);

/// With its log, this fits a volume of 1 GiB.
const SIZE: usize = 512 << 20;
const SIZE_IN_MEMORY: usize = 64 << 20;

/// How much the store keeps. Running tasks always stay.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RetentionSettings {
    /// How long a task or a conversation is kept after its last change; 7d if left out.
    pub age: Option<Time>,
    /// Past this, the oldest finished tasks go first; 512MiB if left out, or 64MiB in memory.
    pub size: Option<Size>,
}

pub(super) enum Location {
    /// A file in the user's state folder.
    Default,
    File(PathBuf),
    Memory,
    Redis(Box<RedisAddress>),
}

impl Location {
    pub(super) fn read(text: Option<&str>, reader: &Reader, compiler: &mut Compiler<'_>) -> Self {
        let location = text.map_or(Ok(Self::Default), |text| Self::parse(text.trim(), reader));
        checked(location, "store", compiler).unwrap_or(Self::Default)
    }

    /// The name is all that keeps the agents of one Redis apart.
    pub(super) fn check_name(&self, settings: &Settings, compiler: &mut Compiler<'_>) {
        if matches!(self, Self::Redis(_)) && settings.given_name().is_none() {
            let problem = "sidecars of one name share their tasks in Redis; set `name`, or \
                           A2A_SIDECAR_NAME, to one that only this agent has";
            compiler.at("store", |compiler| compiler.mistake(problem));
        }
    }

    /// A mistake never quotes the text, which may hold a password.
    fn parse(text: &str, reader: &Reader) -> Result<Self, String> {
        let lowercase = text.to_ascii_lowercase();
        let scheme = lowercase.split_once("://").map(|(scheme, _)| scheme);
        // `cache:6379` or `postgres://…` as a file would give each replica a store of its own.
        let is_address = text.split('/').next().is_some_and(|first| first.contains(':'));
        match (&*lowercase, text.strip_prefix("~/").zip(std::env::home_dir())) {
            ("memory" | ":memory:", _) => Ok(Self::Memory),
            _ if scheme.is_some_and(|scheme| RedisAddress::SCHEMES.contains(&scheme)) => {
                Ok(Self::Redis(Box::new(RedisAddress::parse(text, &reader.path(""))?)))
            }
            (word, _)
                if is_address || ["", "redis", "valkey", "none", "sqlite"].contains(&word) =>
            {
                Err("write `memory`, a path such as ./tasks.db, or a URL such as \
                     redis://cache:6379; leave it out for a file in the user's state folder"
                    .into())
            }
            (_, Some((rest, home))) => Ok(Self::File(home.join(rest))),
            _ => Ok(Self::File(reader.path(text))),
        }
    }
}

impl Config {
    /// `address` is the one that was bound, which names the default file.
    pub async fn open_store(&self, address: SocketAddr) -> Result<Store, String> {
        let (name, settings) = (self.settings.name(), &self.settings.limits.retention);
        let size = if matches!(self.store, Location::Memory) { SIZE_IN_MEMORY } else { SIZE };
        let retention = Retention {
            age: settings.age.map_or(AGE, |age| age.0),
            size: settings.size.map_or(size, |size| size.0),
        };
        let open_file = |path: &PathBuf| {
            let file = Sqlite::open(path, retention).map_err(|error| error.to_string())?;
            Ok::<_, String>((Store::new(file), path.display().to_string()))
        };
        let (store, place) = match &self.store {
            Location::Default => open_file(&default_path(name, address.port())?)?,
            Location::File(path) => open_file(path)?,
            Location::Memory => (Store::new(Memory::new(retention)), "memory".into()),
            Location::Redis(address) => {
                (Store::new(Redis::open((**address).clone(), name, retention)), address.to_string())
            }
        };
        tracing::info!(
            store = place,
            age = %humantime::format_duration(retention.age),
            size = %ByteSize(retention.size as u64),
            "keeping tasks"
        );
        Ok(store)
    }
}

fn default_path(name: &str, port: u16) -> Result<PathBuf, &'static str> {
    // The XDG specification has a relative value ignored.
    let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let state = (state.filter(|folder| folder.is_absolute()))
        .or_else(|| Some(std::env::home_dir()?.join(".local/state")))
        .ok_or(
            "there is no home folder for the task store; set `store` to a path or to `memory`",
        )?;
    let letter = |letter: char| if letter.is_alphanumeric() { letter } else { '-' };
    let name: String = name.chars().take(48).map(letter).collect();
    Ok(state.join(format!("a2a-sidecar/{name}-{port}.db")))
}
