//! The bodies of large finished tasks, end to end in the files of a folder beside the database.
//!
//! SQLite writes each byte twice, a page at a time, and reads it twice more to copy and to free
//! it. Finished tasks leave in the order they came, so a file can be written once and deleted whole.
//! The table `segments` says which files count, and so a transaction that fails leaves no trace.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, IoSlice, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, Result, ffi, params};
use twox_hash::XxHash3_128;

use super::file::beside;
use super::syncer::sync;
use super::tables::failure;
use crate::store::{Body, Retention};
use crate::task::Timestamp;

/// A file spans this share of the retention's size and age, by which it can outlast its first task.
const SHARE: u32 = 32;

/// Deleting a file holds up other calls.
const MAX_FILE: usize = 64 << 20;

/// The folder may have been there before, with files that are not ours to delete.
const ENDING: &str = ".a2a-tasks";

pub(super) struct Segments {
    pub(super) folder: PathBuf,
    retention: Retention,
    /// What has been written and may not be on the disk yet.
    pub(super) unsynced: HashSet<PathBuf>,
    /// Whether the folder may have files that the table does not.
    has_leftovers: bool,
}

/// Where a body is.
pub(super) struct Extent {
    pub(super) segment: i64,
    pub(super) start: i64,
    /// After a loss of power, a row may have reached the disk without its body.
    pub(super) digest: i64,
}

impl Segments {
    pub(super) fn new(database: &Path, retention: Retention) -> Self {
        let folder = beside(database, "-results");
        Self { folder, retention, unsynced: HashSet::new(), has_leftovers: true }
    }

    /// Nothing if the file cannot be written, as when the process is out of descriptors.
    pub(super) fn append(
        &mut self,
        db: &Connection,
        place: i64,
        body: &Body,
    ) -> Result<Option<Extent>> {
        let (now, Retention { age, size }) = (Timestamp::now(), self.retention);
        let (segment, start, begun) = db
            .prepare_cached("SELECT id, size, begun FROM segments ORDER BY id DESC LIMIT 1")?
            .query_row([], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))
            .optional()?
            .unwrap_or((0, 0, now.0));
        let has_room = start < (size / SHARE as usize).min(MAX_FILE) as i64
            && begun > now.minus(age / SHARE).0;
        let (segment, start, begun) =
            if has_room { (segment, start, begun) } else { (segment + 1, 0, now.0) };
        if let Err(error) = self.write(segment, start as u64, body) {
            tracing::debug!("cannot write in {}: {error}", self.folder.display());
            return Ok(None);
        }
        db.prepare_cached("REPLACE INTO segments VALUES (?, ?, ?, ?)")?.execute(params![
            segment,
            start + body.size() as i64,
            begun,
            place
        ])?;
        Ok(Some(Extent { segment, start, digest: digest(&body.0) }))
    }

    /// Nothing if the body is lost.
    pub(super) fn read(&self, extent: &Extent, size: usize) -> Result<Option<Bytes>> {
        let (path, mut body) = (self.path(extent.segment), vec![0; size]);
        let read =
            File::open(&path).and_then(|file| file.read_exact_at(&mut body, extent.start as u64));
        let body = [Bytes::from(body)];
        match read {
            Ok(()) if digest(&body) == extent.digest => Ok(body.into_iter().next()),
            Err(error)
                if !matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof
                ) =>
            {
                Err(failure(ffi::SQLITE_IOERR, format!("cannot read {}: {error}", path.display())))
            }
            _ => {
                tracing::warn!("a task is missing from {}", path.display());
                Ok(None)
            }
        }
    }

    /// Gives up the files whose tasks all had places before this one.
    pub(super) fn release(&mut self, db: &Connection, place: i64) -> Result<()> {
        self.has_leftovers |=
            db.prepare_cached("DELETE FROM segments WHERE last < ?")?.execute([place])? > 0;
        Ok(())
    }

    /// Deletes the files that were given up. Call it outside a transaction.
    pub(super) fn sweep(&mut self, db: &Connection) -> Result<()> {
        if !self.has_leftovers {
            return Ok(());
        }
        let mut select = db.prepare_cached("SELECT id FROM segments")?;
        let kept: HashSet<i64> = select.query_map([], |row| row.get(0))?.collect::<Result<_>>()?;
        self.has_leftovers = false;
        let Ok(files) = fs::read_dir(&self.folder) else {
            self.has_leftovers = self.folder.is_dir();
            return Ok(());
        };
        for file in files.flatten() {
            let name = file.file_name();
            let segment = name.to_str().and_then(|name| name.strip_suffix(ENDING)?.parse().ok());
            if segment.is_some_and(|segment| !kept.contains(&segment)) {
                self.has_leftovers |= fs::remove_file(file.path()).is_err();
            }
        }
        Ok(())
    }

    fn write(&mut self, segment: i64, start: u64, body: &Body) -> io::Result<()> {
        if start == 0 {
            self.has_leftovers = true;
            self.unsynced.insert(self.folder.clone());
            // Its name goes to the disk first, since a store that lacks its folder does not start.
            if DirBuilder::new().mode(0o700).create(&self.folder).is_ok() {
                File::open(self.folder.join(".."))?.sync_all()?;
            }
        }
        let path = self.path(segment);
        let mut file = File::options()
            .write(true)
            .create(true)
            .truncate(start == 0)
            .mode(0o600)
            .open(&path)?;
        self.unsynced.insert(path);
        file.seek(SeekFrom::Start(start))?;
        let mut slices: Vec<_> = body.0.iter().map(|piece| IoSlice::new(piece)).collect();
        // What fitted on a full disk must not keep small tasks out.
        write_all(&mut file, &mut slices).inspect_err(|_| _ = file.set_len(start))
    }

    fn path(&self, segment: i64) -> PathBuf {
        self.folder.join(format!("{segment}{ENDING}"))
    }
}

impl Drop for Segments {
    fn drop(&mut self) {
        self.unsynced.iter().for_each(|path| sync(path));
    }
}

fn write_all(file: &mut File, mut slices: &mut [IoSlice<'_>]) -> io::Result<()> {
    while !slices.is_empty() {
        match file.write_vectored(slices)? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => IoSlice::advance_slices(&mut slices, written),
        }
    }
    Ok(())
}

fn digest(pieces: &[Bytes]) -> i64 {
    let mut hasher = XxHash3_128::new();
    pieces.iter().for_each(|piece| hasher.write(piece));
    hasher.finish_128() as i64
}
