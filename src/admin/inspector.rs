//! The page of `run --dev`: each call, and what the mapping made of it.

mod excerpt;
mod outlet;
mod record;
mod routes;
mod view;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use http::Method;
use http::request::Parts;
use parking_lot::Mutex;
use tokio::sync::watch;

use self::record::Recording;
pub use self::routes::{Page, Refresh};
use crate::agent::Tap;
use crate::engine::{Observer, Report};
use crate::server::{Outlet, Site, Watcher};
use crate::task::{Caller, Turn};

const MAX_CALLS: usize = 200;

/// Of those, the calls that ran no task, so that a polling client does not push the tasks out.
const MAX_OTHER_CALLS: usize = 50;

const MAX_BYTES: usize = 64 << 20;

/// Keeps the latest calls, in memory.
#[derive(Default)]
pub struct Inspector {
    /// The oldest is at the front.
    calls: Arc<Mutex<VecDeque<Arc<Recording>>>>,
    last_id: AtomicU64,
    /// Counts every change to any call.
    revision: watch::Sender<u64>,
}

/// The extension of a call from the page, which must know its id beforehand.
#[derive(Clone, Copy)]
struct Ticket {
    id: u64,
    /// The call that this one sends again.
    again_of: Option<u64>,
}

impl Inspector {
    fn ticket(&self, again_of: Option<u64>) -> Ticket {
        Ticket { id: self.last_id.fetch_add(1, Ordering::Relaxed) + 1, again_of }
    }

    fn find(&self, id: u64) -> Option<Arc<Recording>> {
        self.calls.lock().iter().find(|call| call.id == id).cloned()
    }

    fn clear(&self) {
        self.calls.lock().drain(..).for_each(|call| call.discard());
        self.revision.send_modify(|revision| *revision += 1);
    }

    fn trim(calls: &Mutex<VecDeque<Arc<Recording>>>) {
        let mut calls = calls.lock();
        let mut others = calls.iter().filter(|call| call.lock().ran_no_task()).count();
        calls.retain(|call| {
            let is_surplus = others > MAX_OTHER_CALLS && call.lock().ran_no_task();
            others -= usize::from(is_surplus);
            !is_surplus
        });
        let mut bytes: usize = calls.iter().map(|call| call.lock().weight()).sum();
        while (calls.len() > MAX_CALLS || bytes > MAX_BYTES)
            && let Some(oldest) = calls.pop_front()
        {
            bytes = bytes.saturating_sub(oldest.lock().weight());
            oldest.discard();
        }
    }
}

impl Watcher for Inspector {
    fn arrived(&self, head: &mut Parts, site: &Site) -> Option<Outlet> {
        let path = head.uri.path();
        let is_noise = matches!(path, "/health" | "/favicon.ico") || path.contains("/.well-known/");
        // A handshake is all credentials. It may come under the path of `public_url`.
        if is_noise || head.method == Method::HEAD || path.contains("/sekuire/") {
            return None;
        }
        let ticket = head.extensions.get().copied();
        let ticket = ticket.unwrap_or_else(|| self.ticket(None));
        let call = Recording::start(ticket, head, site, self.revision.clone());
        head.extensions.insert(call.clone());
        self.calls.lock().push_back(call.clone());
        call.change(|_, _| {});
        Self::trim(&self.calls);
        let calls = self.calls.clone();
        Some(outlet::new(call, move || Self::trim(&calls)))
    }

    fn admitted(&self, head: &Parts, caller: &Arc<Caller>, body: &Bytes) {
        if let Some(call) = head.extensions.get::<Arc<Recording>>() {
            call.admitted(caller, body);
            Self::trim(&self.calls);
        }
    }
}

impl Observer for Inspector {
    fn turn_started(&self, turn: &mut Turn, protocol: &'static str) {
        if let Some(call) = turn.extensions.get::<Arc<Recording>>().cloned() {
            call.turn_started(turn, protocol);
            turn.extensions.insert::<Arc<dyn Tap>>(call);
        }
    }

    fn turn_ended(&self, report: &Report<'_>) {
        if let Some(call) = report.turn.extensions.get::<Arc<Recording>>() {
            call.turn_ended(report.task);
            Self::trim(&self.calls);
        }
    }
}
