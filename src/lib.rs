pub mod agent;
pub mod engine;
pub mod http;
pub mod mapping;
pub mod protocol;
pub mod store;
pub mod task;
