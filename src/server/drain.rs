use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::engine::Engine;

/// How long the last replies get to reach their callers. A subscription to a paused task would
/// stay open for ever.
const LAST_WRITES: Duration = Duration::from_secs(5);

/// Shutdown: take no new work, and let what is running finish.
#[derive(Default)]
pub struct Drain {
    stop: CancellationToken,
    connections: TaskTracker,
}

impl Drain {
    pub fn stop(&self) {
        self.stop.cancel();
    }

    pub async fn stopped(&self) {
        self.stop.cancelled().await;
    }

    pub(super) async fn until_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.stop.run_until_cancelled(work).await
    }

    pub(super) fn spawn(&self, connection: impl Future<Output = ()> + Send + 'static) {
        self.connections.spawn(connection);
    }

    pub(super) async fn finish(&self, engine: &Engine) {
        self.connections.close();
        // A request that was still arriving may start a task after the others have ended.
        loop {
            engine.idle().await;
            let _ = tokio::time::timeout(LAST_WRITES, self.connections.wait()).await;
            if engine.running() == 0 {
                return;
            }
        }
    }
}
