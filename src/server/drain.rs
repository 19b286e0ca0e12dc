use std::time::Duration;

use tokio::sync::SetOnce;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::Server;

/// How long the last replies get to reach their callers.
const LAST_WRITES: Duration = Duration::from_secs(5);

/// Shutdown: take no new work, and let what is running finish.
#[derive(Default)]
pub struct Drain {
    /// Callers should go elsewhere, though they may still be served.
    leaving: SetOnce<()>,
    /// The agent has no more work from here, and will get none.
    drained: SetOnce<()>,
    /// The port is closed.
    stop: SetOnce<()>,
    connections: TaskTracker,
    /// The requests of `agent.passthrough`, which the engine does not know of.
    pub(super) passing: TaskTracker,
}

impl Drain {
    pub fn stop(&self) {
        let _ = self.leaving.set(());
        let _ = self.stop.set(());
    }

    pub async fn stopped(&self) {
        self.stop.wait().await;
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stop.initialized()
    }

    pub fn is_leaving(&self) -> bool {
        self.leaving.initialized()
    }

    pub async fn leaving(&self) {
        self.leaving.wait().await;
    }

    pub async fn drained(&self) {
        self.drained.wait().await;
    }

    pub(super) async fn until_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.stopped() => None,
            done = work => Some(done),
        }
    }

    pub(super) fn spawn(
        &self,
        connection: impl Future<Output = ()> + Send + 'static,
    ) -> AbortHandle {
        self.connections.spawn(connection).abort_handle()
    }
}

impl Server {
    /// Frees the agent to stop, while the port stays open for reading and cancelling tasks.
    /// New work is taken for `delay` more, as load balancers learn of the change.
    pub async fn wind_down(&self, delay: Duration) {
        let _ = self.drain.leaving.set(());
        tracing::info!(running = self.engine.running(), "draining");
        self.drain.until_stopped(sleep(delay)).await;
        self.engine.refuse_new_turns();
        tracing::info!(running = self.engine.running(), "taking no new tasks");
        self.idle().await;
        tracing::info!("drained");
        let _ = self.drain.drained.set(());
    }

    pub(super) async fn finish(&self) {
        self.drain.connections.close();
        self.engine.release_subscribers();
        // A request that was still arriving may start a task after the others have ended.
        loop {
            self.idle().await;
            let _ = timeout(LAST_WRITES, self.drain.connections.wait()).await;
            if self.engine.running() == 0 {
                break;
            }
        }
        let _ = self.drain.drained.set(());
    }

    async fn idle(&self) {
        self.drain.passing.close();
        // A stream that is passed through has no deadline of its own, so it gets that of a turn.
        let patience = self.site.load().service.timeout;
        let _ = tokio::join!(self.engine.idle(), timeout(patience, self.drain.passing.wait()));
    }
}
