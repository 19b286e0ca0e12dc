//! Files and environment variables, with a note of which were read.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::mistakes::checked;
use crate::http::MediaType;
use crate::mapping::{Compiler, Secrets, Sources};

/// The files that a config was built from, each with a digest of its text.
#[derive(Clone, Debug, Default)]
pub struct Inputs(BTreeMap<PathBuf, blake3::Hash>);

impl Inputs {
    /// A pipe, as from `--config <(…)`, can be read only once.
    pub fn can_change(&self) -> bool {
        !self.0.is_empty() && self.0.keys().all(|path| path.is_file())
    }

    pub fn have_changed(&self) -> bool {
        self.0.iter().any(|(path, digest)| {
            !read_text(path).is_ok_and(|text| blake3::hash(text.as_bytes()) == *digest)
        })
    }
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
        checked(self.read_at(&self.path(path)), key, compiler)
    }

    pub(super) fn read_at(&self, path: &Path) -> Result<String, String> {
        let text = read_text(path)?;
        self.inputs.borrow_mut().0.insert(path.to_owned(), blake3::hash(text.as_bytes()));
        Ok(text)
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

pub fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// UTF-8, or what a byte order mark names.
pub fn read_text(path: &Path) -> Result<String, String> {
    String::from_utf8(MediaType("").decode(read_file(path)?.into()).into()).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        format!("{}:{line}: this is not UTF-8; save the file as UTF-8", path.display())
    })
}
