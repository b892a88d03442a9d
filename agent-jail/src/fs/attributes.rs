//! What a file has besides its content.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;

use rustix::fs::{
    Gid, Mode, Uid, XattrFlags, fchmod, fchown, fgetxattr, flistxattr, fremovexattr, fsetxattr,
};
use rustix::io::Errno;

/// Where Linux keeps a file's access control list.
const ACL: &[u8] = b"system.posix_acl_access";
/// Like the set-ID bits, these vouch for the old content.
const NOT_KEPT: [&[u8]; 3] = [b"security.capability", b"security.ima", b"security.evm"];

/// A file's owner, permission bits and extended attributes, which on Linux include its ACL.
#[derive(Debug, Clone)]
pub struct Attributes {
    owner: Uid,
    group: Gid,
    mode: u32,
    extended: Vec<(CString, Vec<u8>)>,
}

impl Attributes {
    /// Whether its owner may run the file.
    pub fn is_executable(&self) -> bool {
        self.mode & 0o100 != 0
    }

    pub(super) fn of(file: &File) -> io::Result<Self> {
        let names = match sized(|buffer| flistxattr(file, buffer)) {
            Err(Errno::NOTSUP) => Vec::new(),
            names => names?,
        };
        let mut extended = Vec::new();
        for name in names.split(|byte| *byte == 0) {
            if !name.is_empty() && !NOT_KEPT.contains(&name) {
                let name = CString::new(name)?;
                let value = sized(|buffer| fgetxattr(file, &name, buffer))?;
                extended.push((name, value));
            }
        }
        let metadata = file.metadata()?;
        Ok(Self {
            owner: Uid::from_raw(metadata.uid()),
            group: Gid::from_raw(metadata.gid()),
            mode: metadata.mode() & 0o777,
            extended,
        })
    }

    /// Those of a file that cannot be opened to ask for more.
    #[allow(
        clippy::unnecessary_cast,
        reason = "the fields' types differ between platforms"
    )]
    pub(super) fn basic(stat: &rustix::fs::Stat) -> Self {
        Self {
            owner: Uid::from_raw(stat.st_uid),
            group: Gid::from_raw(stat.st_gid),
            mode: stat.st_mode as u32 & 0o777,
            extended: Vec::new(),
        }
    }

    pub(super) fn apply(&self, file: &File) -> io::Result<()> {
        // Only a privileged process can give a file away, but any member of the group can keep that.
        let group = Some(self.group);
        _ = fchown(file, Some(self.owner), group).or_else(|_| fchown(file, None, group));
        // A new file gets its folder's default ACL, which the old one may not have had.
        _ = fremovexattr(file, ACL);
        // The ACL comes last, as it can take away the right to set the others.
        let (acl, others): (Vec<_>, Vec<_>) = self
            .extended
            .iter()
            .partition(|(name, _)| name.as_bytes() == ACL);
        for (name, value) in others.into_iter().chain(acl) {
            let is_the_systems = [&b"security."[..], b"com.apple."]
                .iter()
                .any(|prefix| name.as_bytes().starts_with(prefix));
            match fsetxattr(file, name, value, XattrFlags::empty()) {
                Err(cause) if !is_the_systems => {
                    let text = format!("its attribute {name:?} could not be kept: {cause}");
                    return Err(io::Error::new(cause.kind(), text));
                }
                _ => {}
            }
        }
        Ok(fchmod(file, Mode::from_raw_mode(self.mode as _))?)
    }
}

/// Tries larger buffers until one is large enough. Linux allows 64 KiB, and macOS more.
fn sized(read: impl Fn(&mut [u8]) -> Result<usize, Errno>) -> Result<Vec<u8>, Errno> {
    for size in [1 << 10, 64 << 10, 64 << 20] {
        let mut bytes = vec![0; size];
        match read(&mut bytes) {
            Ok(length) if length < size => {
                return Ok(bytes[..length].to_vec());
            }
            Ok(_) | Err(Errno::RANGE) => {}
            Err(cause) => return Err(cause),
        }
    }
    Err(Errno::RANGE)
}
