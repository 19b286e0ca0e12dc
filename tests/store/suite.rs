//! What every store must do.

use std::sync::Arc;
use std::time::Duration;

use a2a_sidecar::store::{Query, Record, Retention};
use a2a_sidecar::task::{
    Content, Failure, Json, Message, Owner, Part, Resume, State, Status, Timestamp, Webhook,
};
use bytes::Bytes;
use futures_util::future::join_all;

use crate::fixture::*;
use crate::support::eventually;

macro_rules! for_every_store {
    ($($case:ident,)*) => {
        mod memory {$(
            #[tokio::test]
            async fn $case() { super::$case(&super::Kind::Memory).await }
        )*}
        mod sqlite {$(
            #[tokio::test]
            async fn $case() { super::$case(&super::Kind::sqlite()).await }
        )*}
        mod redis {$(
            #[tokio::test]
            #[ignore = "needs a server"]
            async fn $case() { super::$case(&super::Kind::redis()).await }
        )*}
    };
}

for_every_store! {
    a_task_comes_back_as_it_went_in,
    large_tasks_come_back_whole_and_end_a_page_early,
    of_writers_with_one_revision_only_one_wins,
    a_list_is_filtered_ordered_and_paged,
    a_total_follows_changes_between_pages,
    an_alias_finds_its_newest_tasks,
    a_delivered_result_does_not_stay,
    a_waiter_hears_of_a_change,
    a_value_is_written_only_over_the_revision_that_was_read,
    a_value_with_a_lifetime_expires,
    past_the_size_the_oldest_finished_tasks_go_first,
    past_the_size_conversations_go_before_paused_tasks,
    conversations_leave_room_for_finished_tasks,
    past_the_age_everything_but_running_tasks_goes,
}

fn json(text: &'static str) -> Json {
    Json::parse(text.into()).unwrap()
}

async fn a_task_comes_back_as_it_went_in(kind: &Kind) {
    let store = kind.open(ROOMY);
    let odd = "'; DROP TABLE tasks; --\0\r\n\"\\ {日本} 🦀";
    let mut task = aliased(answered(task(odd, State::Failed), odd), u128::MAX);
    task.context_id = odd.into();
    task.status = Status::failed(Failure::overloaded(odd));
    let file = Part {
        name: Some("a.png".into()),
        media_type: Some("image/png".into()),
        metadata: Some(json(r#"{"a":null}"#)),
        content: Content::Bytes("aGk=".into()),
    };
    let link = Content::Url("https://example.com/a".into()).into();
    let parts = vec![file, link, Part::data(json(r#"{"id":9007199254740993}"#))];
    task.history.push(Arc::new(Message {
        metadata: Some(json("{}")),
        extensions: Some(json(r#"["x"]"#)),
        references: Some(json(r#"["y"]"#)),
        ..Message::from_agent(parts)
    }));
    task.resume = Some(Resume { step: Some("poll".into()), saved: json(r#"{"job":7}"#) });
    task.webhooks.push(Webhook {
        id: "w".into(),
        url: "https://example.com/hook".into(),
        token: Some(odd.into()),
        schemes: vec!["Bearer".into()],
        credentials: None,
        version: "1.0".into(),
    });

    assert!(!has(&store, odd).await);
    let task = put(&store, task).await;
    assert_eq!(format!("{:?}", store.get(odd).await.unwrap().unwrap()), format!("{task:?}"));
    let page = store.list(&Query { context_id: Some(odd.into()), ..query() }).await.unwrap();
    assert_eq!(ids(&page.tasks), [odd]);

    let task = put(&store, at(task, 1)).await;
    assert_eq!((store.list(&query()).await.unwrap().total, task.revision), (1, 2));
}

async fn large_tasks_come_back_whole_and_end_a_page_early(kind: &Kind) {
    let store = kind.open(ROOMY);
    let sizes = [10, 20_000, 100_000, 33 << 20];
    let text = |size: usize| "0123456789".repeat(size / 10);
    for (position, size) in (0..).zip(sizes) {
        let task = answered(task(&size.to_string(), State::Completed), &text(size));
        put(&store, at(task, position)).await;
    }
    let first = store.list(&query()).await.unwrap();
    let rest = store.list(&Query { after: first.next, ..query() }).await.unwrap();
    assert_eq!((first.tasks.len(), rest.tasks.len(), rest.next), (1, 3, None));
    for task in first.tasks.iter().chain(&rest.tasks) {
        let answer = task.answer().unwrap()[0].as_text().unwrap();
        assert!(answer.escaped() == text(task.id.parse().unwrap()).as_bytes(), "{}", task.id);
    }
}

async fn of_writers_with_one_revision_only_one_wins(kind: &Kind) {
    let store = kind.open(ROOMY);
    for revision in 0..3 {
        let write = async |writer: usize| {
            let mut task = answered(task("t", State::Completed), &writer.to_string());
            task.revision = revision;
            store.put(&mut task).await.unwrap().then_some(task)
        };
        let winners: Vec<_> = join_all((0..20).map(write)).await.into_iter().flatten().collect();
        let stored = Vec::from_iter(store.get("t").await.unwrap());
        assert_eq!(format!("{winners:?}"), format!("{stored:?}"));
    }
    let mut missing = task("missing", State::Working);
    missing.revision = 1;
    assert!(!store.put(&mut missing).await.unwrap());
}

async fn a_list_is_filtered_ordered_and_paged(kind: &Kind) {
    let store = kind.open(ROOMY);
    let states = [State::Completed, State::Working, State::InputRequired];
    let mut all = Vec::new();
    for number in 0..90 {
        // Many share a time, and the order of writing is neither that of times nor that of ids.
        let mut task = at(task(&format!("t{}", number * 37 % 90), states[number % 3]), 0);
        task.status.at.0 += (number * 7 % 11) as i64;
        task.context_id = format!("c{}", number % 2);
        task.owner = [ALICE, ALICE, ALICE, BOB, Owner::ANONYMOUS][number % 5];
        task.listed = number % 7 != 0;
        all.push(put(&store, task).await);
    }
    all.sort_by_key(|task| std::cmp::Reverse((task.status.at, task.id.clone())));

    let middle = all[40].status.at;
    for owner in [ALICE, Owner::ANONYMOUS, Owner(3)] {
        for context_id in [None, Some("c1".to_owned()), Some("c".to_owned())] {
            for state in [None, Some(State::Working), Some(State::Canceled)] {
                for since in [None, Some(middle), Some(Timestamp(-1))] {
                    let context_id = context_id.clone();
                    let mut query =
                        Query { owner, context_id, state, since, after: None, limit: 4 };
                    let mut expected = all.clone();
                    expected.retain(|task| {
                        task.listed
                            && task.owner == owner
                            && query.context_id.as_ref().is_none_or(|id| *id == task.context_id)
                            && state.is_none_or(|state| state == task.status.state)
                            && since.is_none_or(|since| since <= task.status.at)
                    });
                    for (position, wanted) in expected.chunks(4).enumerate() {
                        let page = store.list(&query).await.unwrap();
                        assert_eq!(ids(&page.tasks), ids(wanted), "{query:?}");
                        assert_eq!(page.total, expected.len(), "{query:?}");
                        assert_eq!(page.next.is_some(), (position + 1) * 4 < expected.len());
                        query.after = page.next;
                    }
                    assert_eq!(store.list(&query).await.unwrap().total, expected.len());
                }
            }
        }
    }
}

async fn a_total_follows_changes_between_pages(kind: &Kind) {
    let store = kind.open(ROOMY);
    let totals = async || {
        let total = async |state| store.list(&Query { state, ..query() }).await.unwrap().total;
        [total(None).await, total(Some(State::Working)).await, total(Some(State::Failed)).await]
    };
    let write = |number: usize| put(&store, task(&number.to_string(), State::Working));
    let mut tasks = join_all((0..300).map(write)).await;
    assert_eq!(totals().await, [300, 300, 0]);

    tasks[0].status = Status::new(State::Failed);
    put(&store, tasks[0].clone()).await;
    (tasks[1].status, tasks[1].listed) = (Status::new(State::Completed), false);
    put(&store, tasks[1].clone()).await;
    assert!(!store.put(&mut task("2", State::Failed)).await.unwrap());
    assert_eq!(totals().await, [299, 298, 1]);
}

async fn an_alias_finds_its_newest_tasks(kind: &Kind) {
    let store = kind.open(ROOMY);
    assert!(store.aliased(7).await.unwrap().is_empty());
    for number in 0..20 {
        put(&store, at(aliased(task(&number.to_string(), State::Completed), 7), number)).await;
    }
    put(&store, aliased(task("other", State::Completed), 7 + (1 << 100))).await;
    let newest: Vec<_> = (0..20).rev().take(Record::ALIASED).map(|id| id.to_string()).collect();
    assert_eq!(ids(&store.aliased(7).await.unwrap()), newest);
}

async fn a_delivered_result_does_not_stay(kind: &Kind) {
    let store = kind.open(ROOMY);
    let mut task = aliased(task("t", State::Completed), 7);
    task.listed = false;
    let mut task = put(&store, task).await;
    assert_eq!(store.aliased(7).await.unwrap().len(), 1);

    task.alias.as_mut().unwrap().undelivered = false;
    put(&store, task).await;
    // Another replica may be waiting for it.
    assert_eq!(has(&store, "t").await, store.is_shared());
    eventually("it is gone", async || !has(&store, "t").await).await;
    assert!(store.aliased(7).await.unwrap().is_empty());
}

async fn a_waiter_hears_of_a_change(kind: &Kind) {
    let store = kind.open(ROOMY);
    let writer = if store.is_shared() { kind.open(ROOMY) } else { store.clone() };
    let task = put(&writer, task("t", State::Working)).await;
    let mut changed = std::pin::pin!(store.changed("t", 1));
    assert!(tokio::time::timeout(Duration::from_millis(300), &mut changed).await.is_err());

    put(&writer, task).await;
    let patience = Duration::from_secs(60);
    tokio::time::timeout(patience, changed).await.unwrap();
    tokio::time::timeout(patience, store.changed("t", 1)).await.expect("an earlier change");
    tokio::time::timeout(patience, store.changed("gone", 1)).await.expect("a missing task");
}

async fn a_value_is_written_only_over_the_revision_that_was_read(kind: &Kind) {
    let store = kind.open(ROOMY);
    let write = async |revision, body: &'static [u8]| {
        store.put_value("key", revision, body.into(), None).await.unwrap()
    };
    assert!(store.value("key").await.unwrap().is_none());
    assert!(!write(1, b"early").await);
    assert!(write(0, b"").await);
    assert!(!write(0, b"late").await);
    assert!(write(1, b"\xff\0").await);
    let value = store.value("key").await.unwrap().unwrap();
    assert_eq!((value.revision, &value.body[..]), (2, &b"\xff\0"[..]));
}

async fn a_value_with_a_lifetime_expires(kind: &Kind) {
    let store = kind.open(ROOMY);
    let write = async |key, lifetime| store.put_value(key, 0, "x".into(), Some(lifetime)).await;
    assert!(write("long", Duration::MAX).await.unwrap());
    assert!(write("short", Duration::from_millis(50)).await.unwrap());
    eventually("it expires", async || store.value("short").await.unwrap().is_none()).await;
    assert!(write("short", Duration::from_millis(50)).await.unwrap());
    assert!(!write("long", Duration::MAX).await.unwrap());
}

async fn past_the_size_the_oldest_finished_tasks_go_first(kind: &Kind) {
    let store = kind.open(Retention { size: 1 << 20, ..ROOMY });
    put(&store, task("running", State::Working)).await;
    put(&store, task("paused", State::InputRequired)).await;
    store.put_value("conversation", 0, "x".into(), None).await.unwrap();
    let text = "x".repeat(10_000);
    for number in 0..1000 {
        put(&store, answered(task(&number.to_string(), State::Completed), &text)).await;
    }

    let completed = Query { state: Some(State::Completed), limit: 1000, ..query() };
    let kept = store.list(&completed).await.unwrap().tasks;
    assert!((60..110).contains(&kept.len()), "{} were kept", kept.len());
    let newest: Vec<_> = (0..1000).rev().take(kept.len()).map(|id| id.to_string()).collect();
    assert_eq!(ids(&kept), newest);
    assert!(has(&store, "running").await && has(&store, "paused").await);
    assert!(store.value("conversation").await.unwrap().is_some());
}

async fn past_the_size_conversations_go_before_paused_tasks(kind: &Kind) {
    let store = kind.open(Retention { size: 1 << 20, ..ROOMY });
    let has_value = async |key| store.value(key).await.unwrap().is_some();
    let text = "x".repeat(100_000);
    put(&store, task("running", State::Working)).await;
    put(&store, task("paused", State::AuthRequired)).await;
    store.put_value("session", 0, "x".into(), Some(ROOMY.age)).await.unwrap();
    for number in 0..30 {
        store.put_value(&format!("c{number}"), 0, Bytes::from(text.clone()), None).await.unwrap();
    }
    assert!(!has_value("c0").await && has_value("c29").await && has(&store, "paused").await);

    for number in 0..30 {
        put(&store, answered(task(&format!("p{number}"), State::InputRequired), &text)).await;
    }
    assert!(!has_value("c29").await && !has(&store, "paused").await && has(&store, "p29").await);
    assert!(has(&store, "running").await && has_value("session").await);
}

async fn conversations_leave_room_for_finished_tasks(kind: &Kind) {
    let store = kind.open(Retention { size: 1 << 20, ..ROOMY });
    let text = "x".repeat(10_000);
    for number in 0..300 {
        store.put_value(&format!("c{number}"), 0, Bytes::from(text.clone()), None).await.unwrap();
        put(&store, answered(task(&number.to_string(), State::Completed), &text)).await;
    }
    assert!(has(&store, "280").await && store.value("c280").await.unwrap().is_some());
    assert!(!has(&store, "100").await && store.value("c100").await.unwrap().is_none());
}

async fn past_the_age_everything_but_running_tasks_goes(kind: &Kind) {
    let store = kind.open(Retention { age: Duration::from_millis(200), ..ROOMY });
    put(&store, task("running", State::Working)).await;
    store.put_value("session", 0, "x".into(), Some(ROOMY.age)).await.unwrap();
    store.put_value("conversation", 0, "x".into(), None).await.unwrap();
    put(&store, task("paused", State::InputRequired)).await;
    let write = |number: usize| put(&store, task(&number.to_string(), State::Completed));
    join_all((0..1500).map(write)).await;

    eventually("they are gone", async || store.list(&query()).await.unwrap().total == 1).await;
    assert!(has(&store, "running").await);
    assert!(store.value("conversation").await.unwrap().is_none());
    assert!(store.value("session").await.unwrap().is_some());
}
