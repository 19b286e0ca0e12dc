use std::net::SocketAddr;

use super::Config;
use crate::store::{Memory, Retention, Store, StoreError};

impl Config {
    /// `address` is the one that was bound, which names the default file.
    pub async fn open_store(&self, _address: SocketAddr) -> Result<Store, StoreError> {
        Ok(Store::new(Memory::new(Retention {
            age: std::time::Duration::from_secs(7 * 24 * 3600),
            size: 64 << 20,
        })))
    }
}
