//! What the development tools need of the server: to see calls, and to make them.

use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use http::request::Parts;

use super::Site;
use crate::http::Body;
use crate::task::Caller;

/// Sees requests and their replies.
pub trait Watcher: Send + Sync {
    /// Gives what the reply must pass through, unless the request is of no interest.
    fn arrived(&self, head: &mut Parts, site: &Site) -> Option<Outlet>;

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
