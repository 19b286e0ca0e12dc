//! Follows the files that the config was built from.
//!
//! They are read again by path and compared by content, which works the same for an edit in place,
//! a rename, and the swap of a link with which Kubernetes updates a volume.

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::logs;
use crate::admin::{Metrics, Refresh};
use crate::config::{Config, Inputs, Settings, Source};
use crate::server::Server;

const INTERVAL: Duration = Duration::from_secs(1);

/// A file that is half written can still be a valid config, so it must stay the same for this long.
const SETTLE: Duration = Duration::from_millis(200);

pub(super) struct Reload {
    source: Source,
    /// What the process started with.
    first: Settings,
    inputs: Inputs,
    /// Why the files cannot be used, while that is so.
    refusal: Option<String>,
}

impl Reload {
    pub(super) fn new(source: Source, config: &Config) -> Self {
        Self {
            source,
            first: config.settings.clone(),
            inputs: config.inputs.clone(),
            refusal: None,
        }
    }

    /// On a thread of its own, since a volume can be slow and compiling takes a while.
    pub(super) fn start(
        self,
        server: Arc<Server>,
        metrics: Option<Arc<Metrics>>,
    ) -> std::io::Result<Refresh> {
        if !self.inputs.can_change() {
            return Ok(Arc::new(|| None));
        }
        let (runtime, reload) = (Handle::current(), Mutex::new(self));
        let refresh: Refresh = Arc::new(move || {
            let (_runtime, mut reload) = (runtime.enter(), reload.lock());
            // A refused config may be waiting for a file that only it names.
            if reload.refusal.is_some() || reload.inputs.have_changed() {
                reload.attempt(&server, metrics.as_deref());
            }
            reload.refusal.clone()
        });
        let now_and_then = refresh.clone();
        let follow = move || {
            loop {
                sleep(INTERVAL);
                now_and_then();
            }
        };
        std::thread::Builder::new().name("reload".into()).spawn(follow).map(|_| refresh)
    }

    fn attempt(&mut self, server: &Server, metrics: Option<&Metrics>) {
        let loaded = self.load();
        sleep(SETTLE);
        match loaded {
            Ok(config) if config.inputs.have_changed() => {}
            Ok(config) => {
                self.apply(config, server);
                metrics.inspect(|metrics| metrics.reloaded());
            }
            Err(mistakes) if self.refusal.as_ref() == Some(&mistakes) => {}
            // Such as a certificate that was replaced a moment before its key.
            Err(mistakes) if self.load().err().as_ref() != Some(&mistakes) => {}
            Err(mistakes) => {
                metrics.inspect(|metrics| metrics.reload_failed());
                tracing::error!(mistakes = %mistakes, "the changed config is refused, and the old one stays");
                self.refusal = Some(mistakes);
            }
        }
    }

    fn load(&self) -> Result<Config, String> {
        let config = self.source.load().map_err(|mistakes| mistakes.to_string())?;
        // `auth` was checked against the new address, and may be too weak for the one in use.
        if config.settings.listen != self.first.listen {
            let path = self.source.path.display();
            return Err(format!("{path}: listen: a change takes a restart"));
        }
        Ok(config)
    }

    fn apply(&mut self, config: Config, server: &Server) {
        logs::hide(config.secrets);
        server.site.store(config.site);
        (self.inputs, self.refusal) = (config.inputs, None);
        let (old, new) = (&self.first, &config.settings);
        let fixed = [
            ("store", old.store != new.store),
            ("limits.retention", old.limits.retention != new.limits.retention),
            ("admin", old.admin != new.admin),
        ];
        for (setting, differs) in fixed {
            if differs {
                tracing::warn!(setting, "this change takes a restart");
            }
        }
        new.warnings().for_each(|warning| tracing::warn!("{warning}"));
        tracing::info!("reloaded the config");
    }
}
