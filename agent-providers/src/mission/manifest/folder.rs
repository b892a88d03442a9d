//! Reads manifests from where only the user or root can have put them.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{MAX_BYTES, Manifest, ManifestError};
use crate::mission::support::read_text;

impl Manifest {
    /// Reads every `*.json` file of a folder, in order of name. Hidden files are passed over.
    ///
    /// The folder and each file must belong to the user or root and be writable by nobody else, and each file
    /// must be named after its id.
    pub fn read_folder(folder: impl AsRef<Path>) -> Result<Vec<Self>, ManifestError> {
        let folder = folder.as_ref();
        let list = || {
            require_private(&folder.metadata()?, "folder")?;
            fs::read_dir(folder)?
                .map(|entry| Ok(entry?.path()))
                .collect::<io::Result<Vec<_>>>()
        };
        let mut paths = list().map_err(|error| ManifestError::new(folder.display(), error))?;
        paths.retain(|path| {
            path.extension()
                .is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
                && path
                    .file_name()
                    .is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
        });
        paths.sort();
        paths
            .iter()
            .map(|path| read(path).map_err(|error| ManifestError::new(path.display(), error)))
            .collect()
    }
}

fn read(path: &Path) -> io::Result<Manifest> {
    // Opening a FIFO would wait for ever.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let file = File::open(path)?;
    require_private(&file.metadata()?, "file")?;
    let mut manifest =
        Manifest::from_text(&read_text(&file, MAX_BYTES)?).map_err(io::Error::other)?;
    if path.file_stem() != Some(manifest.id().as_ref()) {
        let id = manifest.id();
        return Err(io::Error::other(format!(
            "the id {id:?} differs from the file's name; name it {id}.json"
        )));
    }
    manifest.source = Some(path.canonicalize()?);
    Ok(manifest)
}

fn require_private(metadata: &Metadata, what: &str) -> io::Result<()> {
    let fault = if ![0, rustix::process::geteuid().as_raw()].contains(&metadata.uid()) {
        "belongs to another user; it must belong to you or root"
    } else if metadata.mode() & 0o002 != 0 {
        "is world-writable; run `chmod go-w` on it"
    } else if metadata.mode() & 0o020 != 0 {
        "is group-writable; run `chmod g-w` on it"
    } else {
        return Ok(());
    };
    Err(io::Error::other(format!("the {what} {fault}")))
}
