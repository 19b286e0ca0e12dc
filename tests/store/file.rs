//! The SQLite file. These need two threads, since a dropped store closes in the background.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use a2a_sidecar::store::{Backend, Retention, Sqlite, Store};
use a2a_sidecar::task::State;
use futures_util::future::join_all;

use crate::fixture::*;
use crate::support::{eventually, size_of_files};

fn refusal(path: &Path) -> String {
    let error = Sqlite::open(path, ROOMY).err().expect("it opened").to_string();
    assert!(error.contains(path.to_str().unwrap()), "{error}");
    error
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reopened_file_has_everything_and_names_the_tasks_that_were_running() {
    let kind = Kind::sqlite();
    let store = kind.open(ROOMY);
    put(&store, aliased(task("done", State::Completed), 7)).await;
    put(&store, task("paused", State::InputRequired)).await;
    let mut orphan = put(&store, task("running", State::Working)).await;
    store.put_value("conversation", 0, "x".into(), None).await.unwrap();
    assert!(store.orphans().await.unwrap().is_empty());
    drop(store);

    let store = kind.open(ROOMY);
    put(&store, task("new", State::Working)).await;
    assert_eq!(store.list(&query()).await.unwrap().total, 4);
    assert_eq!(ids(&store.aliased(7).await.unwrap()), ["done"]);
    assert_eq!(store.value("conversation").await.unwrap().unwrap().body, "x");
    assert_eq!(store.orphans().await.unwrap(), ["running"]);
    orphan.status.state = State::Failed;
    put(&store, orphan).await;
    assert!(store.orphans().await.unwrap().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn many_aliases_are_learnt_after_the_start() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Sqlite::open(&folder.path().join("tasks.db"), ROOMY).unwrap();
    let store = Store::new(open());
    let write = |key: u128| put(&store, aliased(task(&key.to_string(), State::Completed), key));
    join_all((0..10_001).map(write)).await;
    drop(store);

    let backend = open();
    assert!(backend.may_have_alias(10_000));
    eventually("they are known", async || !backend.may_have_alias(10_001)).await;
    assert!((0..10_001).all(|key| backend.may_have_alias(key)));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_files_and_a_new_folder_are_private() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("touched.db"), "").unwrap();
    for name in ["new/tasks.db", "touched.db"] {
        let store = Store::new(Sqlite::open(&folder.path().join(name), ROOMY).unwrap());
        put(&store, task("t", State::Completed)).await;
        let mode = |name: &str| folder.path().join(name).metadata().unwrap().permissions().mode();
        let modes = [mode("new"), mode(name), mode(&format!("{name}-wal"))];
        assert_eq!(modes.map(|mode| mode & 0o777), [0o700, 0o600, 0o600]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_is_not_ours_to_read_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let run = |name, sql| rusqlite::Connection::open(path(name)).unwrap().execute_batch(sql);
    drop(Sqlite::open(&path("newer"), ROOMY).unwrap());
    run("newer", "PRAGMA user_version = 99").unwrap();
    run("database", "CREATE TABLE orders (id)").unwrap();
    fs::write(path("text"), "name: Summarizer\n".repeat(100)).unwrap();

    for (name, cause) in [
        ("newer", "a newer version wrote it (format 99"),
        ("database", "it holds something else"),
        ("text", "it holds something else"),
    ] {
        let before = fs::read(path(name)).unwrap();
        let error = refusal(&path(name));
        assert!(error.contains(cause), "{error}");
        assert!(fs::read(path(name)).unwrap() == before, "{name} was changed");
    }
}

#[tokio::test]
async fn a_path_that_cannot_be_written_is_refused_with_advice() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("file"), "").unwrap();
    assert!(refusal(&folder.path().join("file/tasks.db")).contains("a writable folder"));
    assert!(refusal(folder.path()).contains("it is a folder"));
    assert!(refusal(&folder.path().join("new/")).contains("it is a folder"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_disk_use_stays_flat_at_ten_times_the_size() {
    let folder = tempfile::tempdir().unwrap();
    let retention = Retention { size: 4 << 20, ..ROOMY };
    let store = Store::new(Sqlite::open(&folder.path().join("tasks.db"), retention).unwrap());
    let texts = [300, 3000, 30_000, 200_000].map(|size| "x".repeat(size));
    for round in 0..200 {
        let write = |size: usize| {
            put(&store, answered(task(&format!("{round}-{size}"), State::Completed), &texts[size]))
        };
        join_all((0..4).map(write)).await;
        assert!(size_of_files(folder.path()) < 15 << 20);
    }
    eventually("the log is emptied", async || size_of_files(folder.path()) < 5 << 20).await;
    assert!(has(&store, "199-3").await && !has(&store, "0-0").await);
}
