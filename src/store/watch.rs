//! Tells a waiter that a stored task has changed, in this process or in another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::Backend;

/// How often a shared store is asked, in one call, about all watched tasks.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Watchers(Mutex<Watched>);

#[derive(Default)]
struct Watched {
    tasks: HashMap<String, Entry>,
    polling: bool,
}

struct Entry {
    /// The oldest revision that a waiter has seen.
    revision: u64,
    /// Dropped to wake the waiters.
    signal: watch::Sender<()>,
}

struct Waiter<'a> {
    watchers: &'a Watchers,
    id: &'a str,
    signal: watch::Receiver<()>,
}

impl Watchers {
    pub(super) async fn changed(
        self: &Arc<Self>,
        backend: &Arc<dyn Backend>,
        id: &str,
        revision: u64,
    ) {
        let mut waiter = self.register(backend, id, revision);
        // The poll of a shared store also finds a change from before the waiter was registered.
        if backend.is_shared()
            || backend.revisions(&[id.to_owned()]).await.is_ok_and(|stored| stored == [revision])
        {
            let _ = waiter.signal.changed().await;
        }
    }

    pub(super) fn wake(&self, id: &str) {
        self.0.lock().tasks.remove(id);
    }

    fn register<'a>(
        self: &'a Arc<Self>,
        backend: &Arc<dyn Backend>,
        id: &'a str,
        revision: u64,
    ) -> Waiter<'a> {
        let mut watched = self.0.lock();
        if backend.is_shared() && !std::mem::replace(&mut watched.polling, true) {
            tokio::spawn(self.clone().poll(backend.clone()));
        }
        let entry = watched
            .tasks
            .entry(id.to_owned())
            .or_insert_with(|| Entry { revision, signal: watch::Sender::new(()) });
        entry.revision = entry.revision.min(revision);
        Waiter { watchers: self, id, signal: entry.signal.subscribe() }
    }

    async fn poll(self: Arc<Self>, backend: Arc<dyn Backend>) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let (ids, seen): (Vec<_>, Vec<_>) = {
                let mut watched = self.0.lock();
                if watched.tasks.is_empty() {
                    watched.polling = false;
                    return;
                }
                watched.tasks.iter().map(|(id, entry)| (id.clone(), entry.revision)).unzip()
            };
            let stored = backend.revisions(&ids).await.unwrap_or_default();
            for ((id, _), _) in
                ids.iter().zip(seen).zip(stored).filter(|((_, seen), stored)| seen != stored)
            {
                self.wake(id);
            }
        }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut watched = self.watchers.0.lock();
        let still_registered = self.signal.has_changed().is_ok();
        if still_registered
            && watched.tasks.get(self.id).is_some_and(|entry| entry.signal.receiver_count() == 1)
        {
            watched.tasks.remove(self.id);
        }
    }
}
