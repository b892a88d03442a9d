//! Finds out what is at one path, and reads it if it may be kept.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use agent_core::store::BlobId;
use agent_jail::fs::{FileKind, Jail, JailError};

use super::coverage::withheld_name;
use super::node::{Gap, Identity, Node};
use super::settings::Settings;

pub(super) enum Found {
    Nothing,
    Node(Node),
    /// Not yet read.
    File(File, Box<Metadata>),
}

impl Found {
    /// The inode of a file that has several names.
    pub fn shared_inode(&self) -> Option<u64> {
        match self {
            Self::File(_, metadata) => (metadata.nlink() > 1).then(|| metadata.ino()),
            _ => None,
        }
    }
}

pub(super) struct Inspector {
    pub jail: Jail,
    pub settings: Settings,
    /// Whatever is withheld for its name, with that name.
    pub withheld: HashMap<Identity, PathBuf>,
}

impl Inspector {
    pub fn find(&self, path: &Path) -> io::Result<Found> {
        if let Some(gap) = withheld_name(&self.jail, path) {
            return self.describe(path, |metadata| Node::withheld(gap, metadata));
        }
        match self.open(path) {
            Ok(found) => Ok(found),
            Err(JailError::Credential { .. }) => {
                self.describe(path, |it| Node::withheld(Gap::Secret, it))
            }
            Err(JailError::Io { cause, .. }) if is_gone(&cause) => Ok(Found::Nothing),
            Err(JailError::Io { cause, .. }) if !is_out_of_reach(&cause) => {
                Err(naming(path, cause))
            }
            Err(_) => self.left_out(path, Gap::Unreadable),
        }
    }

    /// From now on, withholds under any name what `node` says is withheld at `path`.
    pub fn learn(&mut self, path: &Path, node: Option<&Node>) {
        if let Some(identity) = node.and_then(Node::withheld_identity) {
            self.withheld.insert(identity, path.to_owned());
        }
    }

    pub fn left_out(&self, path: &Path, gap: Gap) -> io::Result<Found> {
        self.describe(path, |metadata| Node::left_out(gap, metadata))
    }

    /// What is at `path` in place of `before`, with a file's content if that may be kept.
    pub fn read(
        &self,
        path: &Path,
        found: Found,
        before: Option<&Node>,
    ) -> io::Result<(Option<Node>, Vec<u8>)> {
        let (file, metadata) = match found {
            Found::Nothing => return Ok((None, Vec::new())),
            Found::Node(node) => return Ok((Some(node), Vec::new())),
            Found::File(file, metadata) => (file, metadata),
        };
        let left_out = |gap| Ok((Some(Node::left_out(gap, &metadata)), Vec::new()));
        let limit = self.settings.max_file_bytes;
        if self.is_withheld_elsewhere(path, &metadata) {
            return left_out(Gap::Secret);
        }
        if metadata.len() > limit {
            return left_out(Gap::TooLarge);
        }
        let mut content = Vec::with_capacity(metadata.len() as usize + 1);
        let read = file.take(limit.saturating_add(1)).read_to_end(&mut content);
        if read.map_err(|cause| naming(path, cause))? as u64 > limit {
            return left_out(Gap::TooLarge);
        }
        if self.settings.redactor.holds_registered(&content) {
            return left_out(Gap::Secret);
        }
        // A file that has lost its other names stays marked, so that they can join it again.
        let was_shared = before.and_then(Node::shared_inode) == Some(metadata.ino());
        let node = Node::File {
            content: BlobId::of(&content),
            // Set-ID bits vouch for one content and one owner, so the jail never gives them.
            mode: metadata.mode() & 0o1777,
            identity: Identity::of(&metadata),
            is_shared: was_shared || metadata.nlink() > 1,
        };
        Ok((Some(node), content))
    }

    /// Whether this is, or was, also something that is withheld under another name.
    pub fn is_withheld_elsewhere(&self, path: &Path, metadata: &Metadata) -> bool {
        let name = self.withheld.get(&Identity::of(metadata));
        name.is_some_and(|name| name != path)
    }

    /// This goes around the jail, which tells nothing of a denied name. It opens nothing.
    pub fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        self.jail.root().join(path).symlink_metadata()
    }

    fn open(&self, path: &Path) -> Result<Found, JailError> {
        let exact = self.jail.exact(path)?;
        Ok(Found::Node(match exact.kind_and_permissions()? {
            (FileKind::File, _) => {
                let file = exact.open_file()?;
                let metadata = file
                    .metadata()
                    .map_err(|cause| JailError::io(path, cause))?;
                return Ok(Found::File(file, Box::new(metadata)));
            }
            (FileKind::Directory, mode) => {
                let metadata = self.metadata(path);
                let metadata = metadata.map_err(|cause| JailError::io(path, cause))?;
                let identity = Identity::of(&metadata);
                Node::Folder { mode, identity }
            }
            (FileKind::Symlink, _) => Node::Link {
                target: exact.read_link()?.into(),
            },
            _ => Node::Special,
        }))
    }

    fn describe(&self, path: &Path, node: impl FnOnce(&Metadata) -> Node) -> io::Result<Found> {
        match self.metadata(path) {
            Ok(metadata) => Ok(Found::Node(node(&metadata))),
            Err(cause) if is_gone(&cause) || is_out_of_reach(&cause) => Ok(Found::Nothing),
            Err(cause) => Err(naming(path, cause)),
        }
    }
}

fn is_gone(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn is_out_of_reach(cause: &io::Error) -> bool {
    matches!(
        cause.kind(),
        ErrorKind::PermissionDenied | ErrorKind::InvalidFilename
    )
}

fn naming(path: &Path, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), JailError::io(path, cause))
}
