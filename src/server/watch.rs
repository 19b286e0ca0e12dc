//! What the development tools need of the server: to see calls, to make them, and to know it.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderName, Method, Request, Response};
use hyper::body::Incoming;

use super::{Server, Site, routes};
use crate::http::{Body, Peer};
use crate::task::Caller;

/// The header of every reply to HEAD by which `doctor` tells one process from another.
pub const INSTANCE: HeaderName = HeaderName::from_static("sidecar-instance");

/// Sees requests and their replies.
pub trait Watcher: Send + Sync {
    /// Gives what the reply must pass through, unless the request is of no interest.
    fn arrived(&self, request: &mut Request<Incoming>, site: &Site) -> Option<Outlet>;

    fn admitted(&self, head: &Parts, caller: &Arc<Caller>, body: &Bytes);
}

/// Dropped without a call if the caller hangs up first.
pub type Outlet = Box<dyn FnOnce(Response<Body>) -> Response<Body> + Send>;

/// The extension of a request that this process makes of itself. It stands in for credentials and
/// a body.
#[derive(Clone)]
pub struct Admitted {
    pub caller: Arc<Caller>,
    pub body: Bytes,
}

impl Server {
    pub async fn respond(&self, peer: &Peer, mut request: Request<Incoming>) -> Response<Body> {
        static ID: LazyLock<u64> = LazyLock::new(rand::random);
        let is_probe = request.method() == Method::HEAD;
        let outlet = self.watcher.get().and_then(|it| it.arrived(&mut request, &self.site.load()));
        let mut response = routes::handle(self, peer, request).await;
        if is_probe {
            response.headers_mut().insert(INSTANCE, (*ID).into());
        }
        match outlet {
            Some(outlet) => outlet(response),
            None => response,
        }
    }
}
