use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::Receipt;
use super::support::{parse_v1, read_text};

const MAX_BYTES: u64 = 1 << 30;

/// A folder of receipts, one JSON file each, which any number of runners may share. Every call blocks.
#[derive(Debug, Clone)]
pub struct Receipts {
    pub(super) folder: PathBuf,
}

impl Receipts {
    /// Opens the folder, and creates it for its owner alone if need be. It must be outside every workspace.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, ReceiptError> {
        let folder = folder.as_ref();
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        Ok(Self {
            folder: made
                .and_then(|()| folder.canonicalize())
                .map_err(at(folder))?,
        })
    }

    /// Every receipt, oldest first, read as the iterator advances. One that cannot be read hides no other.
    pub fn list(
        &self,
    ) -> Result<impl Iterator<Item = Result<Receipt, ReceiptError>> + use<>, ReceiptError> {
        let paths = fs::read_dir(&self.folder)
            .and_then(|list| list.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = paths.map_err(at(&self.folder))?;
        paths.retain(|path| {
            path.extension()
                .is_some_and(|extension| extension == "json")
                && path.is_file()
        });
        paths.sort();
        Ok(paths.into_iter().map(|path| read(&path).map_err(at(&path))))
    }

    /// The receipt with this id.
    pub fn get(&self, id: &str) -> Result<Receipt, ReceiptError> {
        if !id
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        {
            return Err(at(&self.folder)(io::Error::other(format!(
                "{id:?} is not the id of a receipt"
            ))));
        }
        read(&self.path(id)).map_err(at(&self.path(id)))
    }

    /// Replaces any earlier state of the receipt in one step.
    pub(super) fn save(&self, receipt: &Receipt) -> Result<(), ReceiptError> {
        let path = self.path(&receipt.id);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all((serde_json::to_string_pretty(receipt)? + "\n").as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            File::open(&self.folder)?.sync_all()
        };
        write().map_err(at(&path))
    }

    fn path(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.json"))
    }
}

fn read(path: &Path) -> io::Result<Receipt> {
    let text = read_text(&File::open(path)?, MAX_BYTES)?;
    parse_v1(&text).map_err(|fault| io::Error::new(io::ErrorKind::InvalidData, fault))
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> ReceiptError + use<> {
    let path = path.to_owned();
    move |cause| ReceiptError { path, cause }
}

/// A receipt could not be read or stored.
#[derive(Debug, thiserror::Error)]
#[error("receipt {}: {cause}", path.display())]
#[non_exhaustive]
pub struct ReceiptError {
    /// The file or folder.
    pub path: PathBuf,
    /// What went wrong. A damaged receipt, or one of a newer version, is [`io::ErrorKind::InvalidData`].
    pub cause: io::Error,
}
