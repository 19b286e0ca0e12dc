//! Keeps a running task where others can find it: in this process, and in the store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::Engine;
use super::admit::Slot;
use super::live::Live;
use crate::store::StoreError;
use crate::task::{State, Status, Task};

/// A task whose caller is still waiting for its first word is stored once it has run this long,
/// so that a quick one costs a single write.
const STORE_AFTER: Duration = Duration::from_millis(50);

/// How often streamed text goes to a shared store, for each MiB of it.
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(200);

/// How long a caller waits for the store to take a result.
const STORE_PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Place {
    pub(super) engine: Arc<Engine>,
    pub(super) live: Arc<Live>,
    /// Present from the first attempt to store the task, which may have worked unseen.
    stored_as: Option<String>,
    /// Whether anybody else may ask for the task while it runs.
    is_public: bool,
}

impl Place {
    pub(super) fn new(engine: Arc<Engine>, task: Task) -> Self {
        let stored = (task.revision > 0).then(|| task.clone());
        let is_public = task.listed || stored.is_some();
        let mut place =
            Self { engine, is_public, live: Arc::new(Live::new(task)), stored_as: None };
        if let Some(task) = stored {
            place.register(&task);
            place.engine.announce(&task);
        }
        place
    }

    /// Stores the task, before a caller is told of it.
    pub(super) async fn publish(&mut self) -> Result<(), StoreError> {
        let mut task = self.live.snapshot();
        if task.revision == 0 {
            self.register(&task);
            self.commit(&mut task).await?;
        }
        Ok(())
    }

    /// Stores the end of the turn, unless nobody can ask for it.
    pub(super) async fn settle(&self, task: &mut Task) -> Result<(), StoreError> {
        if task.is_spent() && self.stored_as.is_none() {
            return Ok(());
        }
        let started = Instant::now();
        loop {
            match self.commit(task).await {
                Err(StoreError::Unavailable(_)) if started.elapsed() < STORE_PATIENCE => {
                    sleep(STORE_AFTER).await
                }
                result => return result,
            }
        }
    }

    fn register(&mut self, task: &Task) {
        if self.stored_as.is_none() {
            self.engine.live.lock().insert(task.id.clone(), self.live.clone());
            self.stored_as = Some(task.id.clone());
        }
    }

    /// Writes the task over what others have changed, except that a final state stays.
    async fn commit(&self, task: &mut Task) -> Result<(), StoreError> {
        let is_new_state = task.revision == 0 || task.status.state != State::Working;
        while !self.engine.store.put(task).await? {
            match self.engine.store.get(&task.id).await? {
                // An earlier attempt was written, though its reply was lost.
                Some(stored)
                    if stored.status.state != State::Working
                        && stored.status.at == task.status.at =>
                {
                    *task = stored;
                    break;
                }
                Some(stored) if stored.status.state != State::Working => {
                    *task = stored;
                    return Ok(());
                }
                Some(stored) => (task.revision, task.webhooks) = (stored.revision, stored.webhooks),
                None => task.revision = 0,
            }
        }
        self.live.rebase(task);
        if is_new_state {
            self.engine.announce(task);
        }
        Ok(())
    }

    /// Keeps the store up to date, and gives the task if it is cancelled or failed there.
    pub(super) async fn ended_elsewhere(&mut self) -> Task {
        if !self.is_public {
            return std::future::pending().await;
        }
        // A task that is stored already can be cancelled at any moment.
        if self.stored_as.is_none() {
            sleep(STORE_AFTER).await;
        }
        loop {
            // The turn goes on through an outage of the store.
            if let Ok(task) = Box::pin(self.watch_store()).await {
                return task;
            }
            sleep(STORE_AFTER).await;
        }
    }

    async fn watch_store(&mut self) -> Result<Task, StoreError> {
        // Boxed, like the writes below, since a long stream spends its life in the wait.
        Box::pin(self.publish()).await?;
        let (store, mut interval) = (&self.engine.store, CHECKPOINT_INTERVAL);
        loop {
            let (id, revision, is_listed) =
                self.live.read(|task| (task.id.clone(), task.revision, task.listed));
            tokio::select! {
                () = store.changed(&id, revision) => match store.get(&id).await? {
                    Some(task) if task.status.state != State::Working => return Ok(task),
                    Some(task) => self.live.rebase(&task),
                    None => self.live.rebase(&Task { revision: 0, ..self.live.split().0 }),
                },
                () = sleep(interval), if store.is_shared() && is_listed => {
                    if let Some((task, size)) = self.live.take_progress() {
                        let mut task = Box::new(task);
                        Box::pin(self.commit(&mut task)).await?;
                        if task.status.state != State::Working {
                            return Ok(*task);
                        }
                        interval = CHECKPOINT_INTERVAL * (1 + (size >> 20) as u32);
                    }
                }
            }
        }
    }

    /// A task that reads as working must not stay so because the store was away when it ended.
    pub(super) fn store_later(self, mut task: Task, slot: Slot) {
        if self.stored_as.is_none() {
            return;
        }
        task.alias.iter_mut().for_each(|alias| alias.undelivered = task.status.state.is_final());
        tokio::spawn(async move {
            while let Err(error) = self.commit(&mut task).await {
                if let StoreError::Full(_) = error {
                    // A failure without the result may still fit.
                    (task.artifacts, task.history, task.resume) = (Vec::new(), Vec::new(), None);
                    task.status = Status::failed(error.into());
                }
                sleep(Duration::from_secs(1)).await;
            }
            drop(slot);
        });
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Some(id) = &self.stored_as {
            let mut live = self.engine.live.lock();
            // The next turn of a paused task may already have taken the place.
            if live.get(id).is_some_and(|known| Arc::ptr_eq(known, &self.live)) {
                live.remove(id);
            }
        }
    }
}
