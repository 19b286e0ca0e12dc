//! What a careful engineer would write on the official SDK in place of the sidecar's YAML.
//!
//! Usage: `sdk-peer LISTEN_ADDRESS AGENT_URL plain|stream`

mod wrapper;

use std::{error::Error, sync::Arc};

use a2a_server::{DefaultRequestHandler, InMemoryTaskStore, jsonrpc::jsonrpc_router};
use axum::serve::ListenerExt;
use tokio::net::TcpListener;

use crate::wrapper::Wrapper;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The SDK keeps every task by default, and would then be charged for faulting in new pages.
const FINISHED_TASKS_KEPT: usize = 100;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [listen, agent, mode] = arguments.as_slice() else {
        return Err("usage: sdk-peer LISTEN_ADDRESS AGENT_URL plain|stream".into());
    };

    let wrapper = Wrapper {
        client: reqwest::Client::builder().no_proxy().build()?,
        agent: agent.parse()?,
        streams: mode == "stream",
    };
    let store = InMemoryTaskStore::new().with_terminal_task_limit(FINISHED_TASKS_KEPT);
    let router = jsonrpc_router(Arc::new(DefaultRequestHandler::new(wrapper, store)));
    let listener = TcpListener::bind(listen).await?.tap_io(|socket| {
        let _ = socket.set_nodelay(true);
    });
    Ok(axum::serve(listener, router).await?)
}
