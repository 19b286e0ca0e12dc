mod fixture;
mod metrics;
mod passthrough;
mod probes;
mod reload;
mod rollout;
#[path = "../support/mod.rs"]
mod support;
// The spans are decoded with prost, which comes with that feature.
#[cfg(feature = "grpc")]
mod traces;
