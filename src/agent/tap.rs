use crate::mapping::{Frame, Outgoing, Reply, Scope, Step};
use crate::task::Saved;

/// Sees a turn's traffic with the agent. An observer puts an `Arc<dyn Tap>` into the turn's
/// extensions. Nothing that it is given has been scrubbed of secrets.
pub trait Tap: Send + Sync {
    /// Before its request is made, which may fail.
    fn entered(&self, step: &Step, scope: &Scope, saved: &Saved);

    fn sent(&self, request: &Outgoing);

    fn replied(&self, reply: &Reply);

    /// `rules` has the positions of those that matched.
    fn received(&self, frame: &Frame, rules: &[usize]);
}
