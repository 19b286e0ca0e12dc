//! Files and environment variables, with a note of which were read.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::http::MediaType;
use crate::mapping::{Compiler, Secrets, Sources};

/// What a config was built from.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// Each file, with a digest of the bytes that were read.
    pub files: BTreeMap<PathBuf, blake3::Hash>,
}

pub(super) struct Reader {
    folder: PathBuf,
    inputs: RefCell<Inputs>,
    secrets: RefCell<Secrets>,
}

impl Reader {
    pub(super) fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), inputs: RefCell::default(), secrets: RefCell::default() }
    }

    /// Relative paths start from the folder of the config file.
    pub(super) fn path(&self, path: &str) -> PathBuf {
        self.folder.join(path)
    }

    /// The text of the file that the setting `key` names.
    pub(super) fn read(
        &self,
        key: &str,
        path: &str,
        compiler: &mut Compiler<'_>,
    ) -> Option<String> {
        self.read_at(&self.path(path))
            .map_err(|error| compiler.at(key, |compiler| compiler.mistake(error)))
            .ok()
    }

    pub(super) fn read_at(&self, path: &Path) -> Result<String, String> {
        let bytes = std::fs::read(path)
            .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        self.inputs.borrow_mut().files.insert(path.to_owned(), blake3::hash(&bytes));
        String::from_utf8(MediaType("").decode(bytes.into()).into()).map_err(|error| {
            let line = error.as_bytes()[..error.utf8_error().valid_up_to()]
                .split(|&byte| byte == b'\n')
                .count();
            format!("{}:{line}: this is not UTF-8; save the file as UTF-8", path.display())
        })
    }

    pub(super) fn hide(&self, secret: &str) {
        self.secrets.borrow_mut().add(secret);
    }

    pub(super) fn secrets(&self) -> Secrets {
        self.secrets.borrow().clone()
    }

    pub(super) fn inputs(&self) -> Inputs {
        self.inputs.borrow().clone()
    }
}

impl Sources for Reader {
    fn env(&self, name: &str) -> Option<String> {
        // A Secret that was made with `echo` ends in a line break.
        let value = std::env::var(name).ok()?.trim_end_matches(['\r', '\n']).to_owned();
        self.hide(&value);
        Some(value)
    }

    fn file(&self, path: &str) -> Result<String, String> {
        let text = self.read_at(&self.path(path))?.trim_end_matches(['\r', '\n']).to_owned();
        self.hide(&text);
        Ok(text)
    }
}
