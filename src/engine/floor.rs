//! Lets the turns of one conversation go to the agent one at a time, in the order they came.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{self, OwnedMutexGuard};

/// Outside any config, so that turns from before and after a reload wait for each other.
static QUEUES: Mutex<BTreeMap<String, Arc<sync::Mutex<()>>>> = Mutex::new(BTreeMap::new());

/// The right to speak in a conversation, which passes on when this is dropped.
pub(super) struct Floor {
    conversation: String,
    held: Option<OwnedMutexGuard<()>>,
}

impl Floor {
    pub(super) async fn take(conversation: String) -> Self {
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
