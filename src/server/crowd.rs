//! Keeps connections that do nothing from crowding out those that would.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use crate::http::{Peer, Tally};

/// The open connections.
#[derive(Default)]
pub(super) struct Crowd {
    members: Mutex<HashMap<u64, Arc<Member>>>,
    /// Rises with every connection.
    clock: AtomicU64,
}

#[derive(Default)]
pub(super) struct Member {
    /// Known once TLS is set up.
    pub(super) peer: OnceLock<Peer>,
    /// From a request's head to the end of its reply.
    pub(super) requests: Tally,
    task: OnceLock<AbortHandle>,
    last_heard: AtomicU64,
}

/// A connection's place, given up when it is dropped.
pub(super) struct Seat {
    crowd: Arc<Crowd>,
    id: u64,
    pub(super) member: Arc<Member>,
}

impl Crowd {
    /// Gives `start` a seat, unless all of `limit` connections are being answered.
    pub(super) fn join(self: &Arc<Self>, limit: usize, start: impl FnOnce(Seat) -> AbortHandle) {
        let is_full = self.members.lock().len() >= limit;
        if is_full && !self.thin_out() {
            tracing::warn!(
                "closed a new connection: all others are being answered (limits.connections)"
            );
            return;
        }
        let id = self.clock.fetch_add(1, Ordering::Relaxed);
        let member = Arc::new(Member { last_heard: id.into(), ..Member::default() });
        self.members.lock().insert(id, member.clone());
        let _ = member.task.set(start(Seat { crowd: self.clone(), id, member: member.clone() }));
    }

    /// Closes those that have gone longest without a request, several at once since finding them
    /// takes a look at all. One that is being answered always stays.
    pub(super) fn thin_out(&self) -> bool {
        let mut members = self.members.lock();
        let waiting = members.iter().filter(|(_, member)| !member.is_being_answered());
        let mut waiting: Vec<_> =
            waiting.map(|(&id, member)| (member.last_heard.load(Ordering::Relaxed), id)).collect();
        waiting.sort_unstable();
        for (_, id) in waiting.iter().take(members.len() / 8 + 1) {
            members.remove(id).inspect(|member| _ = member.task.get().inspect(|task| task.abort()));
        }
        !waiting.is_empty()
    }
}

impl Member {
    fn is_being_answered(&self) -> bool {
        self.peer.get().is_some_and(|peer| self.requests.count() > peer.uploads.count())
    }
}

impl Seat {
    pub(super) fn note_request(&self) {
        self.member.last_heard.store(self.crowd.clock.load(Ordering::Relaxed), Ordering::Relaxed);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.crowd.members.lock().remove(&self.id);
    }
}
