pub mod engine;
pub mod http;
pub mod protocol;
pub mod store;
pub mod task;
