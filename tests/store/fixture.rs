use std::sync::Arc;
use std::time::Duration;

use a2a_sidecar::store::{Memory, Query, Redis, RedisAddress, Retention, Sqlite, Store};
use a2a_sidecar::task::{
    Alias, Artifact, Message, Owner, Part, Role, State, Status, Task, Timestamp, new_id,
};

pub const ROOMY: Retention = Retention { age: Duration::from_secs(3600), size: 1 << 30 };
pub const ALICE: Owner = Owner(u128::MAX - 1);
pub const BOB: Owner = Owner(2);

pub enum Kind {
    Memory,
    Sqlite(tempfile::TempDir),
    Redis(String),
}

impl Kind {
    pub fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap())
    }

    pub fn redis() -> Self {
        Self::Redis(new_id())
    }

    pub fn open(&self, retention: Retention) -> Store {
        match self {
            Self::Memory => Store::new(Memory::new(retention)),
            Self::Sqlite(folder) => {
                Store::new(Sqlite::open(&folder.path().join("tasks.db"), retention).unwrap())
            }
            Self::Redis(name) => {
                let url = std::env::var("TEST_REDIS_URL").expect("TEST_REDIS_URL is not set");
                let address = RedisAddress::parse(&url, "".as_ref()).unwrap();
                Store::new(Redis::open(address, name, retention))
            }
        }
    }
}

pub fn task(id: &str, state: State) -> Task {
    Task {
        id: id.into(),
        context_id: "context".into(),
        owner: ALICE,
        skill: "chat".into(),
        status: Status::new(state),
        history: vec![Arc::new(Message::new("m".into(), Role::User, vec![Part::text("hello")]))],
        artifacts: Vec::new(),
        webhooks: Vec::new(),
        alias: None,
        resume: None,
        listed: true,
        revision: 0,
    }
}

pub fn at(mut task: Task, microseconds: i64) -> Task {
    static START: std::sync::LazyLock<Timestamp> = std::sync::LazyLock::new(Timestamp::now);
    task.status.at = Timestamp(START.0 + microseconds);
    task
}

pub fn answered(mut task: Task, text: &str) -> Task {
    task.artifacts = vec![Artifact { id: "answer".into(), parts: vec![Part::text(text)] }];
    task
}

pub fn aliased(mut task: Task, key: u128) -> Task {
    task.alias = Some(Alias { name: "t-1".into(), key, requests: vec![1], undelivered: true });
    task
}

pub fn query() -> Query {
    Query { owner: ALICE, context_id: None, state: None, since: None, after: None, limit: 100 }
}

pub async fn put(store: &Store, mut task: Task) -> Task {
    assert!(store.put(&mut task).await.unwrap(), "{} was not written", task.id);
    task
}

pub async fn has(store: &Store, id: &str) -> bool {
    store.get(id).await.unwrap().is_some()
}

pub fn ids(tasks: &[Task]) -> Vec<&str> {
    tasks.iter().map(|task| &*task.id).collect()
}
