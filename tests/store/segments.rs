//! The folder of large results beside the SQLite file.

use std::fs;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use a2a_sidecar::store::{Retention, Sqlite, Store};
use a2a_sidecar::task::{State, Task};

use crate::fixture::*;
use crate::support::eventually;

fn large(id: &str) -> Task {
    answered(task(id, State::Completed), &format!("{id} \"é\"\n").repeat(10_000))
}

async fn is_whole(store: &Store, id: &str) -> bool {
    let answer = |task: &Task| format!("{:?}", task.artifacts);
    store.get(id).await.unwrap().is_some_and(|task| answer(&task) == answer(&large(id)))
}

/// A closed store with two large tasks and a small one, and the folder of its results.
async fn filled() -> (Kind, PathBuf) {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join("tasks.db-results");
    let kind = Kind::Sqlite(home);
    let store = kind.open(ROOMY);
    put(&store, at(large("first"), 1)).await;
    put(&store, at(large("second"), 2)).await;
    put(&store, at(task("small", State::Completed), 3)).await;
    (kind, folder)
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn large_results_are_private_and_whole_after_a_restart() {
    let (kind, folder) = filled().await;
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&folder), mode(&files_in(&folder)[0])], [0o700, 0o600]);

    let store = kind.open(ROOMY);
    put(&store, large("third")).await;
    for id in ["first", "second", "third"] {
        assert!(is_whole(&store, id).await, "{id}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_without_its_folder_is_refused_until_an_empty_one_is_made() {
    let (kind, folder) = filled().await;
    fs::remove_dir_all(&folder).unwrap();
    let error = Sqlite::open(&folder.with_file_name("tasks.db"), ROOMY).err().unwrap().to_string();
    assert!(error.contains("tasks.db-results with its large results is missing"), "{error}");

    fs::create_dir(&folder).unwrap();
    let store = kind.open(ROOMY);
    put(&store, large("third")).await;
    assert!(has(&store, "small").await && is_whole(&store, "third").await);
    assert!(store.get("first").await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_or_cut_result_is_an_error_and_spares_the_others() {
    let harms: [fn(&fs::File, u64); 2] = [
        |file, size| file.write_all_at(b"X", size - 1000).unwrap(),
        |file, size| file.set_len(size - 1000).unwrap(),
    ];
    for harm in harms {
        let (kind, folder) = filled().await;
        let file = fs::File::options().write(true).open(&files_in(&folder)[0]).unwrap();
        harm(&file, file.metadata().unwrap().len());

        let store = kind.open(ROOMY);
        assert!(store.get("second").await.is_err());
        assert!(is_whole(&store, "first").await);
        assert_eq!(ids(&store.list(&query()).await.unwrap().tasks), ["small", "first"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_result_goes_into_the_file_if_the_folder_cannot_be_written() {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("tasks.db-results"), "").unwrap();
    let kind = Kind::Sqlite(home);
    put(&kind.open(ROOMY), large("only")).await;
    assert!(is_whole(&kind.open(ROOMY), "only").await);
}

#[tokio::test(flavor = "multi_thread")]
async fn results_leave_the_disk_with_their_tasks() {
    let (kind, folder) = filled().await;
    let _store = kind.open(Retention { age: Duration::from_millis(1), ..ROOMY });
    eventually("the folder is empty", async || files_in(&folder).is_empty()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn results_that_are_fetched_or_rewritten_push_out_no_others() {
    let kind = Kind::sqlite();
    let store = kind.open(Retention { size: 1 << 20, ..ROOMY });
    put(&store, task("oldest", State::Completed)).await;
    let mut rewritten = put(&store, large("rewritten")).await;
    for round in 0..20 {
        rewritten = put(&store, rewritten).await;
        let unlisted = Task { listed: false, ..large(&round.to_string()) };
        let mut fetched = put(&store, aliased(unlisted, round)).await;
        fetched.alias.as_mut().unwrap().undelivered = false;
        put(&store, fetched).await;
    }
    assert!(has(&store, "oldest").await && is_whole(&store, "rewritten").await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_file_clears_the_results_of_one_that_was_deleted() {
    let (kind, folder) = filled().await;
    let log = folder.with_file_name("tasks.db-wal");
    eventually("the store is closed", async || !log.exists()).await;
    fs::remove_file(folder.with_file_name("tasks.db")).unwrap();
    let foreign = folder.join("2024");
    fs::write(&foreign, "a file of the user's").unwrap();

    let _store = kind.open(ROOMY);
    eventually("only the user's file is left", async || files_in(&folder) == [&*foreign]).await;
}
