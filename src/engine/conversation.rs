//! The tasks of one owner and context: what is remembered between them, and whose turn it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{self, OwnedMutexGuard};

use crate::engine::Service;
use crate::store::{Store, StoreError};
use crate::task::{Failure, Json, Part, Saved, State, Task, Text, ToJson, Turn, Writer};

pub(super) struct Conversation {
    /// Empty when no skill remembers anything.
    key: Option<String>,
    /// Whether the caller has named the context, and so can name it again.
    is_known: bool,
    max_history: Option<usize>,
    stored: Option<(u64, Json)>,
}

impl Conversation {
    pub(super) async fn open(
        store: &Store,
        service: &Service,
        task: &Task,
        is_known: bool,
    ) -> Result<Self, StoreError> {
        let remembers = service.keeps_history || service.keeps_saved;
        let mut conversation = Self {
            key: remembers
                .then(|| format!("conversation:{}", task.owner.conversation(&task.context_id))),
            is_known,
            max_history: service.keeps_history.then_some(service.max_history),
            stored: None,
        };
        if is_known {
            conversation.load(store).await?;
        }
        Ok(conversation)
    }

    /// Waits for the turns before this one, and takes in what they have left.
    pub(super) async fn take_floor(
        &mut self,
        store: &Store,
        turn: &mut Turn,
    ) -> Result<(), Failure> {
        let floor = Floor::take(turn.input.owner.conversation(&turn.input.context_id)).await;
        // Held by the turn, so that the next one also waits for a cancel request.
        turn.extensions.insert(Arc::new(floor));
        if self.is_known {
            self.load(store).await?;
            turn.history = self.history();
            turn.saved = Saved::new(&self.saved(), turn.saved.own.clone())?;
        }
        Ok(())
    }

    pub(super) fn history(&self) -> Json {
        self.member("history").unwrap_or_else(Json::empty_list)
    }

    pub(super) fn saved(&self) -> Json {
        self.member("saved").unwrap_or_else(Json::empty_object)
    }

    /// Adds the turn to whatever is stored by now, so that turns which ran together all count.
    pub(super) async fn record(
        &mut self,
        store: &Store,
        turn: &Turn,
        task: &Task,
    ) -> Result<(), Failure> {
        let can_return =
            self.is_known || turn.input.platform.is_none() || task.status.state.is_paused();
        let Some(key) = self.key.clone().filter(|_| can_return) else { return Ok(()) };
        let exchange = self.max_history.and_then(|_| exchange(turn, task));
        if exchange.is_none() && turn.saved.own.is_empty_container() {
            return Ok(());
        }
        loop {
            let saved = Saved::new(&self.saved(), turn.saved.own.clone())?.all;
            let mut out = Writer::default();
            out.object(|stored| {
                self.write_history(stored.key("history"), exchange.as_ref());
                stored.field("saved", &saved);
            });
            let revision = self.stored.as_ref().map_or(0, |(revision, _)| *revision);
            if store.put_value(&key, revision, out.into_bytes(), None).await? {
                return Ok(());
            }
            self.load(store).await?;
        }
    }

    async fn load(&mut self, store: &Store) -> Result<(), StoreError> {
        let Some(key) = &self.key else { return Ok(()) };
        self.stored = match store.value(key).await? {
            Some(value) => Some((
                value.revision,
                Json::parse_own(value.body)
                    .map_err(|error| StoreError::Damaged(error.to_string()))?,
            )),
            None => None,
        };
        Ok(())
    }

    fn member(&self, name: &str) -> Option<Json> {
        self.stored.as_ref()?.1.get(name)
    }

    /// The oldest exchanges go first, whole, and the newest always stays.
    fn write_history(&self, out: &mut Writer, exchange: Option<&[Entry; 2]>) {
        let earlier: Vec<_> = self.history().items().collect();
        let new = exchange.into_iter().flatten();
        let mut size: usize = new.clone().map(|entry| entry.content.escaped().len()).sum();
        let fits = |pair: &&[Json]| {
            size += pair.iter().map(|entry| entry.source().len()).sum::<usize>();
            exchange.is_none() || self.max_history.is_none_or(|limit| size <= limit)
        };
        let kept = earlier.rchunks_exact(2).take_while(fits).count() * 2;
        let entries = earlier[earlier.len() - kept..].iter().map(|entry| entry as &dyn ToJson);
        out.list(entries.chain(new.map(|entry| entry as &dyn ToJson)), |out, entry| {
            entry.write(out)
        });
    }
}

struct Entry {
    role: &'static str,
    content: Text,
}

impl ToJson for Entry {
    fn write(&self, out: &mut Writer) {
        out.object(|entry| {
            entry.field("role", self.role).field("content", &self.content);
        });
    }
}

/// Both sides of a turn that did not fail.
fn exchange(turn: &Turn, task: &Task) -> Option<[Entry; 2]> {
    let reply = match task.status.state {
        State::Completed => task.answer()?,
        state if state.is_paused() => &task.status.message.as_ref()?.parts,
        _ => return None,
    };
    // Chat servers refuse an empty message, which is all that a lone file would leave.
    let content = |text: Text| if text.is_empty() { "(a file)".into() } else { text };
    Some([
        Entry { role: "user", content: content(turn.input.prompt()) },
        Entry { role: "assistant", content: content(Part::prose_of(reply)) },
    ])
}

/// Outside any config, so that turns from before and after a reload wait for each other.
static QUEUES: Mutex<BTreeMap<String, Arc<sync::Mutex<()>>>> = Mutex::new(BTreeMap::new());

/// The right to speak in a conversation, which passes to the longest waiting when this is dropped.
struct Floor {
    conversation: String,
    held: Option<OwnedMutexGuard<()>>,
}

impl Floor {
    async fn take(conversation: String) -> Self {
        // Made first, so that it also tidies up after a turn that ends while it waits.
        let mut floor = Self { conversation, held: None };
        let queue = QUEUES.lock().entry(floor.conversation.clone()).or_default().clone();
        floor.held = Some(queue.lock_owned().await);
        floor
    }
}

impl Drop for Floor {
    fn drop(&mut self) {
        self.held = None;
        let mut queues = QUEUES.lock();
        if queues.get(&self.conversation).is_some_and(|queue| Arc::strong_count(queue) == 1) {
            queues.remove(&self.conversation);
        }
    }
}
