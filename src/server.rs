//! The listener, its connections and routes, and the orderly end of them.

mod connection;
mod crowd;
mod drain;
mod handshake;
mod passthrough;
mod routes;
mod site;
mod watch;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwap;
use http::StatusCode;
use tokio::net::TcpListener;

use self::crowd::Crowd;
pub use self::drain::Drain;
pub use self::passthrough::{Passthrough, Prefix};
pub use self::routes::INSTANCE;
pub use self::site::Site;
pub use self::watch::{Admitted, Outlet, Watcher};
use crate::engine::{Engine, Error, Observer};
use crate::protocol::push::Webhooks;
use crate::store::Store;

/// The pause after a failed `accept`, which most likely found no free file descriptor.
pub const ACCEPT_BACKOFF: Duration = Duration::from_millis(10);

pub struct Server {
    pub engine: Arc<Engine>,
    /// A request keeps the site that it began with.
    pub site: Arc<ArcSwap<Site>>,
    webhooks: Arc<Webhooks>,
    pub drain: Drain,
    pub watcher: OnceLock<Arc<dyn Watcher>>,
    on_response: OnceLock<Box<dyn Fn(StatusCode) + Send + Sync>>,
}

impl Server {
    pub async fn open(
        store: Store,
        site: Arc<Site>,
        mut observers: Vec<Arc<dyn Observer>>,
    ) -> Result<Arc<Self>, Error> {
        let site = Arc::new(ArcSwap::new(site));
        let webhooks = Webhooks::new({
            let site = site.clone();
            move || site.load().push.clone()
        });
        observers.push(webhooks.clone());
        let engine = Engine::open(store, observers).await?;
        Ok(Arc::new(Self {
            engine,
            site,
            webhooks,
            drain: Drain::default(),
            watcher: OnceLock::new(),
            on_response: OnceLock::new(),
        }))
    }

    /// Shows one watcher the status of every response, including refusals that start no task.
    pub fn watch_responses(&self, watcher: impl Fn(StatusCode) + Send + Sync + 'static) {
        let _ = self.on_response.set(Box::new(watcher));
    }

    /// Serves until [`Drain::stop`], and then until the running tasks have ended.
    pub async fn serve(self: &Arc<Self>, listener: TcpListener) {
        let crowd = Arc::<Crowd>::default();
        while let Some(accepted) = self.drain.until_stopped(listener.accept()).await {
            match accepted {
                Ok((stream, remote)) => crowd.join(self.site.load().max_connections, |seat| {
                    self.drain.spawn(connection::serve(self.clone(), stream, remote, seat))
                }),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    crowd.thin_out();
                    tokio::time::sleep(ACCEPT_BACKOFF).await;
                }
            }
        }
        drop(listener);
        self.finish().await;
        self.webhooks.finish().await;
    }
}
