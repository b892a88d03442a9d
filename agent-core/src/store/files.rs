//! A store in a folder.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::journal_file::{self, JournalFile};
use super::{BlobId, LogId, LogInfo, LogState, Query, Store, StoreError};
use crate::stored::lines::{LOCK_TIMEOUT, Locked, sync_folder_of};
use crate::stored::{hex, unblock, with_path};

const LOG_ENDING: &str = ".jsonl";
/// With its ending, a name fits the 255 bytes that file systems allow.
const MAX_FILE_NAME_BYTES: usize = 240;

/// Keeps each log in `TENANT/NAME.jsonl` and each blob in `TENANT/blobs`, under one folder.
///
/// Any number of processes on one machine may share it. A log's file is one that
/// [`Journal::open`](crate::run::Journal::open) reads and writes too. Everything is created for its owner alone;
/// keep the folder outside the jail.
#[derive(Debug, Clone)]
pub struct FileStore {
    root: PathBuf,
}

impl FileStore {
    /// Opens the folder, and creates it if need be. This call blocks.
    pub fn open(folder: impl AsRef<Path>) -> io::Result<Self> {
        let folder = folder.as_ref();
        let root = create_folder(folder).and_then(|()| folder.canonicalize());
        Ok(Self {
            root: root.map_err(with_path(folder))?,
        })
    }

    fn log_path(&self, log: &LogId) -> io::Result<PathBuf> {
        let folder = self.root.join(file_name(log.tenant())?);
        Ok(folder.join(file_name(log.name())? + LOG_ENDING))
    }

    fn blob_path(&self, tenant: &str, id: &BlobId) -> io::Result<PathBuf> {
        Ok(self
            .root
            .join(file_name(tenant)?)
            .join("blobs")
            .join(id.as_str()))
    }

    fn find(&self, query: &Query) -> io::Result<Vec<LogInfo>> {
        let tenants = match &query.tenant {
            Some(tenant) => vec![tenant.clone()],
            None => names_in(&self.root, "")?,
        };
        let mut found = Vec::new();
        for tenant in tenants {
            let names = names_in(&self.root.join(file_name(&tenant)?), LOG_ENDING)?;
            let ids = names.into_iter().map(|name| LogId::new(&tenant, name));
            for id in ids.filter(|id| query.admits_id(id)) {
                if found.len() == query.limit {
                    return Ok(found);
                }
                let path = self.log_path(&id)?;
                let state = if_found(File::open(&path).and_then(|file| journal_file::state(&file)));
                let state = state.map_err(with_path(&path))?.flatten();
                if let Some(state) = state.filter(|state| query.admits_state(*state)) {
                    found.push(LogInfo::new(id, state));
                }
            }
        }
        Ok(found)
    }
}

#[async_trait]
impl Store for FileStore {
    async fn append(
        &self,
        log: &LogId,
        position: u64,
        state: LogState,
        entry: &str,
    ) -> Result<(), StoreError> {
        let entry = entry.to_owned();
        let is_appended = at(self.log_path(log)?, move |path| {
            if position > 0 && !path.try_exists()? {
                return Ok(false);
            }
            create_folder(folder_of(path))?;
            let mut file = JournalFile::open_at_end(path)?;
            if file.entries() != position {
                return Ok(false);
            }
            file.append(state, &entry)?;
            Ok(true)
        });
        if is_appended.await? {
            Ok(())
        } else {
            Err(StoreError::Conflict)
        }
    }

    async fn load(&self, log: &LogId, from: u64) -> Result<Vec<String>, StoreError> {
        at(self.log_path(log)?, move |path| {
            let mut entries = Vec::new();
            let mut to_skip = from;
            if let Some(file) = if_found(File::open(path))? {
                journal_file::read(&file, |entry| match to_skip {
                    0 => entries.push(entry.to_owned()),
                    _ => to_skip -= 1,
                })?;
            }
            Ok(entries)
        })
        .await
    }

    async fn list(&self, query: &Query) -> Result<Vec<LogInfo>, StoreError> {
        let store = self.clone();
        let query = query.clone();
        Ok(unblock(move || store.find(&query)).await?)
    }

    async fn delete(&self, log: &LogId) -> Result<(), StoreError> {
        at(self.log_path(log)?, |path| {
            let Some(file) = if_found(File::open(path))? else {
                return Ok(());
            };
            let _no_writer = Locked::at(file, path, LOCK_TIMEOUT)?;
            remove(path)
        })
        .await
    }

    async fn put_blob(&self, tenant: &str, content: &[u8]) -> Result<BlobId, StoreError> {
        let content = content.to_vec();
        let (id, content) = unblock(|| Ok((BlobId::of(&content), content))).await?;
        at(self.blob_path(tenant, &id)?, move |path| {
            if if_found(fs::read(path))?.as_ref() == Some(&content) {
                return Ok(id);
            }
            create_folder(folder_of(path))?;
            let mut file = tempfile::NamedTempFile::new_in(folder_of(path))?;
            file.write_all(&content)?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            sync_folder_of(path)?;
            Ok(id)
        })
        .await
    }

    async fn get_blob(&self, tenant: &str, id: &BlobId) -> Result<Option<Vec<u8>>, StoreError> {
        let id = id.clone();
        at(self.blob_path(tenant, &id)?, move |path| {
            match if_found(fs::read(path))? {
                Some(content) if BlobId::of(&content) != id => Err(io::Error::new(
                    io::ErrorKind::InvalidData,
                    "the blob is damaged; put it again, or restore it from a backup",
                )),
                content => Ok(content),
            }
        })
        .await
    }

    async fn delete_blob(&self, tenant: &str, id: &BlobId) -> Result<(), StoreError> {
        at(self.blob_path(tenant, id)?, remove).await
    }

    fn folder(&self) -> Option<&Path> {
        Some(&self.root)
    }
}

/// Does `job` off the runtime's threads, and names `path` in its error.
async fn at<T: Send + 'static>(
    path: PathBuf,
    job: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T, StoreError> {
    Ok(unblock(move || job(&path).map_err(with_path(&path))).await?)
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn create_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    // A blob's folder may have been made together with its tenant's.
    sync_folder_of(folder)?;
    sync_folder_of(folder_of(&folder.canonicalize()?))
}

fn remove(path: &Path) -> io::Result<()> {
    match if_found(fs::remove_file(path))? {
        Some(()) => sync_folder_of(path),
        None => Ok(()),
    }
}

/// `text` as a file's name. It cannot leave the folder, and no two texts share one, even where letter case is ignored.
fn file_name(text: &str) -> io::Result<String> {
    let mut name = String::new();
    for byte in text.bytes() {
        match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'@' => name.push(byte.into()),
            b'.' if !name.is_empty() => name.push('.'),
            _ => name += &format!("%{}", hex(&[byte])),
        }
    }
    if name.len() > MAX_FILE_NAME_BYTES {
        let cause = "a tenant or a log's name is too long for a file's; keep it to 80 bytes";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
    }
    Ok(if name.is_empty() { "%".into() } else { name })
}

/// The text that [`file_name`] turns into `name`, if any.
fn text_of(name: &str) -> Option<String> {
    let mut pieces = name.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces.filter(|piece| !piece.is_empty()) {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    let text = String::from_utf8(bytes).ok()?;
    (file_name(&text).ok()? == name).then_some(text)
}

/// The texts, in order, that the names in `folder` with this ending stand for.
fn names_in(folder: &Path, ending: &str) -> io::Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in if_found(fs::read_dir(folder))
        .map_err(with_path(folder))?
        .into_iter()
        .flatten()
    {
        let name = entry?.file_name();
        texts.extend(
            name.to_str()
                .and_then(|name| text_of(name.strip_suffix(ending)?)),
        );
    }
    texts.sort();
    Ok(texts)
}
