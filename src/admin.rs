//! What operators see: probes, metrics and traces. Nothing on the admin port changes any state.

mod drain;
mod metrics;
mod otlp;
mod probes;
mod traces;

pub use self::drain::{DrainSocket, request_drain};
pub use self::metrics::Metrics;
pub use self::probes::Probes;
pub use self::traces::Traces;
