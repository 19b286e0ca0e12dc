//! Opens the file: private, locked, and in a format that this version knows.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, MAIN_DB};

use super::segments::Segments;
use super::{Aliases, Tables};
use crate::store::{FORMAT, Retention};

/// Marks the file as ours in SQLite's header.
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"A2AS");

/// Time for a process that is just exiting to let go of the file.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// In WAL mode with `synchronous = NORMAL` a commit outlives the process, and no loss of power
/// damages the file. The log is copied into the file each time it reaches 8 MiB.
const SETTINGS: &str = "
    PRAGMA synchronous = NORMAL;
    PRAGMA wal_autocheckpoint = 1024;
    PRAGMA journal_size_limit = 16777216;
    PRAGMA temp_store = MEMORY;
    PRAGMA foreign_keys = OFF;";

#[derive(Debug, thiserror::Error)]
#[error("cannot use {} as the task store: {cause}", path.display())]
pub struct OpenError {
    path: PathBuf,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("{0}; set `store` to a file in a writable folder, or to `memory`")]
    Unwritable(#[from] io::Error),
    #[error("it is a folder; name a file in it, such as tasks.db")]
    Folder,
    #[error(
        "another process is using it; give each sidecar its own `store`, or share a redis:// URL"
    )]
    Locked,
    #[error("it holds something else; set `store` to another path")]
    Foreign,
    #[error(
        "a newer version wrote it (format {0}, and this one reads format {FORMAT}); \
         upgrade, or set `store` to another path"
    )]
    Newer(i32),
    #[error("it is damaged; move it and its `-results` folder away to start with an empty store")]
    Damaged,
    #[error(
        "the folder {} with its large results is missing; \
         bring that too, or make an empty one to go on without them", .0.display()
    )]
    Parted(PathBuf),
    #[error("{0}")]
    Other(rusqlite::Error),
}

pub(super) fn open(
    path: &Path,
    retention: Retention,
    aliases: Arc<Aliases>,
) -> Result<Tables, OpenError> {
    let open = || {
        // SQLite gives some relative names a meaning of their own, such as `:memory:`.
        let path = std::path::absolute(path)?;
        let db = connect(&path)?;
        // SQLite keeps its log beside the target of a link, and the rest belongs there too.
        let path = fs::canonicalize(path)?;
        let segments = Segments::new(&path, retention);
        if !segments.folder.is_dir() && db.prepare("SELECT 1 FROM segments")?.exists([])? {
            return Err(Cause::Parted(segments.folder.clone()));
        }
        Ok(Tables::new(db, path, segments, aliases)?)
    };
    open().map_err(|cause| OpenError { path: path.to_owned(), cause })
}

fn connect(path: &Path) -> Result<Connection, Cause> {
    create(path)?;
    let db = Connection::open(path)?;
    if db.is_readonly(MAIN_DB)? {
        return Err(io::Error::other("it is read-only").into());
    }
    db.set_prepared_statement_cache_capacity(32);
    db.busy_timeout(LOCK_PATIENCE)?;
    // The first access takes the lock for good, which also spares each commit its system calls.
    db.pragma_update(None, "locking_mode", "EXCLUSIVE")?;

    let number = |pragma| db.pragma_query_value(None, pragma, |row| row.get::<_, i32>(0));
    let is_new = match (number("application_id")?, number("user_version")?) {
        (APPLICATION_ID, FORMAT) => false,
        (APPLICATION_ID, format) if format > FORMAT => return Err(Cause::Newer(format)),
        (0, 0) if number("schema_version")? == 0 => true,
        _ => return Err(Cause::Foreign),
    };
    // Before the log is made, since SQLite gives it the file's permissions.
    if let Err(error) = fs::set_permissions(path, Permissions::from_mode(0o600)) {
        tracing::warn!("cannot make {} private to this user: {error}", path.display());
    }
    if is_new {
        // An empty store has nothing to lose, so the start need not wait for the disk.
        db.execute_batch(&format!(
            "PRAGMA synchronous = OFF; PRAGMA page_size = 8192; PRAGMA journal_mode = WAL;
             BEGIN; {}
             PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; COMMIT;",
            include_str!("schema.sql")
        ))?;
    }
    db.pragma_update(None, "journal_mode", "WAL")?;
    db.execute_batch(SETTINGS)?;
    Ok(db)
}

fn create(path: &Path) -> Result<(), Cause> {
    if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(Cause::Folder);
    }
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    // Never opens a file that exists: closing it would drop the locks that SQLite holds on it.
    match File::options().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(()),
    }
}

/// A path with more at the end of its name.
pub(super) fn beside(database: &Path, ending: &str) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push(ending);
    path.into()
}

impl From<rusqlite::Error> for Cause {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => Self::Locked,
            Some(ErrorCode::NotADatabase) => Self::Foreign,
            Some(ErrorCode::DatabaseCorrupt) => Self::Damaged,
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::DiskFull) => {
                Self::Unwritable(io::Error::other(error))
            }
            _ => Self::Other(error),
        }
    }
}
