//! What operators see: probes, metrics, traces and the inspector. Nothing on the admin port
//! changes any state.

mod drain;
mod inspector;
mod metrics;
mod otlp;
mod probes;
mod traces;

pub use self::drain::{DrainSocket, request_drain};
pub use self::inspector::{Inspector, Page, Refresh};
pub use self::metrics::Metrics;
pub use self::probes::Probes;
pub use self::traces::Traces;
