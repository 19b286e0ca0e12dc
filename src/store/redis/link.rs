//! The connection to Redis, and the heartbeat that tests it and shows this replica to be alive.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, RedisResult, Script};
use tokio::sync::{Notify, watch};

use super::RedisAddress;
use crate::store::{FORMAT, Outage, Retention, StoreError};
use crate::task::new_id;

const BEAT_INTERVAL: Duration = Duration::from_secs(1);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(250);

/// For a connection, and for each reply.
const TIMEOUT: Duration = Duration::from_secs(5);

/// With no heartbeat from any replica for this long, the fault may be that of Redis.
pub(super) const SILENCE: Duration = Duration::from_secs(3);

/// Long enough for a replica that waits for the task to read its result.
const SPENT_AGE: Duration = Duration::from_secs(10);

const SOURCE: &str = include_str!("store.lua");
static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));

pub(super) struct Link {
    pub(super) replica: String,
    pub(super) retention: Retention,
    address: RedisAddress,
    prefix: String,
    /// Empty until the first attempt to connect has ended.
    state: watch::Sender<Option<Result<MultiplexedConnection, String>>>,
    was_reached: AtomicBool,
    /// Brings the next heartbeat forward.
    trouble: Notify,
}

impl Link {
    pub(super) fn new(address: RedisAddress, name: &str, retention: Retention) -> Self {
        Self {
            replica: new_id(),
            retention,
            address,
            prefix: format!("a2a-sidecar:{{{}}}:", utf8_percent_encode(name, NON_ALPHANUMERIC)),
            state: watch::Sender::new(None),
            was_reached: AtomicBool::new(false),
            trouble: Notify::new(),
        }
    }

    pub(super) fn key(&self, kind: &str, name: &str) -> String {
        [&self.prefix, kind, name].concat()
    }

    /// A call of a function in the script, to which its arguments can be added.
    pub(super) fn call(&self, function: &str) -> Cmd {
        let mut call = redis::cmd("EVALSHA");
        call.arg(SCRIPT.get_hash()).arg(1).arg(&self.prefix).arg(function);
        call
    }

    pub(super) async fn send<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, StoreError> {
        query(&mut self.connection().await?, command).await.map_err(|error| {
            let text = format!("{}: {error}", self.address);
            if error.code() == Some("OOM") {
                return StoreError::Full(text);
            }
            self.trouble.notify_one();
            StoreError::Unavailable(text)
        })
    }

    /// Fails at once during an outage, so that no calls pile up.
    pub(super) async fn connection(&self) -> Result<MultiplexedConnection, StoreError> {
        loop {
            if let Some(state) = &*self.state.borrow() {
                return state.clone().map_err(StoreError::Unavailable);
            }
            let _ = self.state.subscribe().wait_for(Option::is_some).await;
        }
    }

    pub(super) fn outage(&self) -> Option<Outage> {
        let cause = match &*self.state.borrow() {
            None => format!("{}: not connected yet", self.address),
            Some(state) => state.as_ref().err()?.clone(),
        };
        Some(Outage { cause, since_start: !self.was_reached.load(Ordering::Relaxed) })
    }

    pub(super) async fn keep_up(self: Arc<Self>) {
        loop {
            let Err(cause) = self.connect_and_beat().await;
            let cause = format!("{}: {cause}", self.address);
            if self.outage().is_none_or(|known| known.cause != cause) {
                tracing::error!("cannot use the task store, and will keep trying: {cause}");
            }
            self.state.send_replace(Some(Err(cause)));
            tokio::time::sleep(RECONNECT_INTERVAL).await;
        }
    }

    async fn connect_and_beat(&self) -> Result<Infallible, String> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let client = self.address.client()?;
        let mut connection = (client.get_multiplexed_async_connection_with_config(&config).await)
            .map_err(|error| error.to_string())?;
        self.beat(&mut connection).await?;
        self.was_reached.store(true, Ordering::Relaxed);
        self.state.send_replace(Some(Ok(connection.clone())));
        tracing::info!("connected to the task store at {}", self.address);
        loop {
            if !self.beat(&mut connection).await? {
                let _ = tokio::time::timeout(BEAT_INTERVAL, self.trouble.notified()).await;
            }
        }
    }

    /// Says whether retention has more to delete. A heartbeat writes, so it also fails on a
    /// server that a failover has made read-only.
    async fn beat(&self, connection: &mut MultiplexedConnection) -> Result<bool, String> {
        let mut call = self.call("beat");
        call.arg(&self.replica).arg(FORMAT).arg(milliseconds(SILENCE));
        call.arg(milliseconds(self.retention.age)).arg(self.retention.size);
        call.arg(milliseconds(SPENT_AGE));
        match query(connection, &call).await.map_err(|error| error.to_string())? {
            (FORMAT, is_behind) => Ok(is_behind),
            (format, _) => Err(format!(
                "the keys under {} have format {format}, and this version reads format {FORMAT}; \
                 upgrade, or use another database",
                self.prefix
            )),
        }
    }
}

/// Within what Redis accepts as a lifetime.
pub(super) fn milliseconds(time: Duration) -> u64 {
    time.as_millis().min(1 << 50) as u64
}

async fn query<T: FromRedisValue>(
    connection: &mut MultiplexedConnection,
    command: &Cmd,
) -> RedisResult<T> {
    match command.query_async(connection).await {
        Err(error) if error.code() == Some("NOSCRIPT") => {
            SCRIPT.load_async(connection).await?;
            command.query_async(connection).await
        }
        result => result,
    }
}
