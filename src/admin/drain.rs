//! Both ends of the socket through which `a2a-sidecar drain` reaches the running sidecar.
//!
//! A port could be reached by anything in the pod's network, and a signal needs a process id,
//! which is not 1 under `shareProcessNamespace`. A file is guarded by its mode and its mount.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio_util::task::TaskTracker;

use crate::server::{ACCEPT_BACKOFF, Server};

/// Asks for a drain that takes new work for `delay` more, and waits for its end.
pub async fn request_drain(socket: &Path, delay: Duration) -> io::Result<()> {
    let mut stream = UnixStream::connect(socket).await?;
    stream.write_u64(delay.as_millis().try_into().unwrap_or(u64::MAX)).await?;
    stream.read_u8().await.map(drop).map_err(|_| io::Error::other("it ended before it had drained"))
}

pub struct DrainSocket(UnixListener);

impl DrainSocket {
    pub fn bind(path: &Path) -> io::Result<Self> {
        // An earlier process left it, unless one still answers there.
        if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
            && std::os::unix::net::UnixStream::connect(path).is_err()
        {
            fs::remove_file(path)?;
        }
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        Ok(Self(listener))
    }

    pub async fn serve(self, server: Arc<Server>, replies: TaskTracker) {
        loop {
            match self.0.accept().await {
                Ok((stream, _)) => drop(replies.spawn(answer(stream, server.clone()))),
                Err(_) => tokio::time::sleep(ACCEPT_BACKOFF).await,
            }
        }
    }
}

async fn answer(mut stream: UnixStream, server: Arc<Server>) -> io::Result<()> {
    let delay = Duration::from_millis(stream.read_u64().await?);
    server.wind_down(delay).await;
    stream.write_u8(0).await
}
