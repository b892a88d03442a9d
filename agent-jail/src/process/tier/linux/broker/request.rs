//! What a stopped system call asks for, copied out of its caller's memory.

use std::ffi::{CString, OsString};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use libc::*;
use rustix::io::{Errno, Result};

/// The same on both architectures, and newer than some versions of `libc`.
pub const FCHMODAT2: c_long = 452;
const MAX_PATH_BYTES: usize = 4096;
const MAX_ATTRIBUTE_NAME_BYTES: usize = 256;
const MAX_ATTRIBUTE_BYTES: usize = 1 << 16;
const MAX_ADDRESS_BYTES: usize = 128;
const MAX_UNIX_ADDRESS_BYTES: usize = 110;
/// No page is smaller, so a read that stays within this fails only if its first byte does.
const PAGE: usize = 4096;

pub trait Memory {
    /// Fills all of `buffer`, or fails.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()>;
}

#[derive(Debug, PartialEq)]
pub enum Request {
    Open {
        at: At,
        flags: c_int,
        mode: mode_t,
    },
    /// A call that reads no content and changes no file.
    Look {
        at: At,
        look: Look,
    },
    Create {
        at: At,
        node: Node,
    },
    Remove {
        at: At,
        flags: c_int,
    },
    /// The kernel tells of a fault in `to` only if `from` has none, here and in a link.
    Rename {
        from: At,
        to: Result<At>,
        flags: c_uint,
    },
    Link {
        from: At,
        to: Result<At>,
    },
    Set {
        at: At,
        attribute: Attribute,
    },
    Socket {
        family: c_int,
        kind: c_int,
        protocol: c_int,
    },
    Bind {
        socket: c_int,
        address: Address,
    },
    Listen {
        socket: c_int,
        backlog: c_int,
    },
    Connect {
        socket: c_int,
        address: Address,
    },
    Kill {
        target: pid_t,
        signal: c_int,
    },
    /// Any other call that acts on the process or thread with this id.
    Aim(pid_t),
    /// Sets the action at this address for `SIGCHLD`.
    OnChildExit(u64),
    /// A look whose arguments make no sense, which the kernel can refuse by itself.
    Senseless,
    /// A change that leaves everything as it is.
    Nothing,
}

/// A path, as a call names it.
#[derive(Debug, Clone, PartialEq)]
pub struct At {
    /// A descriptor, or `AT_FDCWD`.
    pub folder: c_int,
    /// Empty only if the call is about the descriptor itself.
    pub path: PathBuf,
    /// Whether a link at the end is followed.
    pub follows: bool,
    /// Whether the call refuses a descriptor that only names its file.
    pub must_be_open: bool,
}

impl At {
    /// From the working directory.
    pub fn path(path: PathBuf, follows: bool) -> Self {
        Self {
            folder: AT_FDCWD,
            path,
            follows,
            must_be_open: false,
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Look {
    Stat {
        buffer: u64,
    },
    Statx {
        mask: c_uint,
        buffer: u64,
    },
    Access {
        mode: c_int,
    },
    ReadLink {
        buffer: u64,
        size: c_int,
    },
    Attributes,
    Enter,
    /// Something else that only the kernel can do, such as executing a program.
    Other,
}

#[derive(Debug, PartialEq)]
pub enum Node {
    Folder(mode_t),
    /// The mode includes the kind of file.
    Special(mode_t),
    Link(PathBuf),
}

#[derive(Debug, PartialEq)]
pub enum Attribute {
    Mode(mode_t),
    Owner {
        user: uid_t,
        group: gid_t,
    },
    /// Seconds and nanoseconds, of the last access and the last change.
    Times([[i64; 2]; 2]),
    Length(i64),
    Extended {
        name: CString,
        value: Vec<u8>,
        flags: c_int,
    },
    NoExtended(CString),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Address {
    Internet(SocketAddr),
    Path(PathBuf),
    /// Empty if the kernel is to choose.
    Abstract(Vec<u8>),
    Netlink {
        port: u32,
        groups: u32,
    },
}

/// Fails as the kernel would for the same arguments, and with `ENOSYS` for a call that is not known here.
pub fn decode(number: c_long, args: [u64; 6], memory: &dyn Memory) -> Result<Request> {
    let call = Call { args, memory };
    if let Some(look) = call.look(number).transpose() {
        return Ok(look.map_or(Request::Senseless, |(at, look)| Request::Look { at, look }));
    }
    if number == SYS_utimensat
        && let Attribute::Times([[_, UTIME_OMIT], [_, UTIME_OMIT]]) = call.times(2, 1)?
    {
        return Ok(Request::Nothing);
    }
    if let Some((at, attribute)) = call.attribute(number)? {
        return Ok(Request::Set { at, attribute });
    }
    if let Some(request) = call.file(number)? {
        return Ok(request);
    }
    call.other(number)
}

struct Call<'a> {
    args: [u64; 6],
    memory: &'a dyn Memory,
}

#[allow(
    non_upper_case_globals,
    reason = "the numbers of system calls are named so"
)]
impl Call<'_> {
    fn look(&self, number: c_long) -> Result<Option<(At, Look)>> {
        let args = &self.args;
        Ok(Some(match number {
            SYS_newfstatat => (
                self.flagged(0, self.int(3) & !AT_NO_AUTOMOUNT)?,
                Look::Stat { buffer: args[2] },
            ),
            SYS_statx => {
                let flags = self.int(2) & !(AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE);
                (
                    self.flagged(0, flags)?,
                    Look::Statx {
                        mask: args[3] as c_uint,
                        buffer: args[4],
                    },
                )
            }
            SYS_faccessat => (self.at(0, true)?, Look::Access { mode: self.int(2) }),
            SYS_faccessat2 => (
                self.flagged(0, self.int(3) & !AT_EACCESS)?,
                Look::Access { mode: self.int(2) },
            ),
            SYS_readlinkat => (
                self.at(0, false)?,
                Look::ReadLink {
                    buffer: args[2],
                    size: self.int(3),
                },
            ),
            SYS_getxattr | SYS_listxattr => (self.path(0, true)?, Look::Attributes),
            SYS_lgetxattr | SYS_llistxattr => (self.path(0, false)?, Look::Attributes),
            SYS_chdir => (self.path(0, true)?, Look::Enter),
            SYS_execve | SYS_statfs => (self.path(0, true)?, Look::Other),
            SYS_execveat => (self.at(0, true)?, Look::Other),
            SYS_inotify_add_watch => (self.path(1, true)?, Look::Other),
            #[cfg(target_arch = "x86_64")]
            SYS_stat | SYS_lstat => (
                self.path(0, number == SYS_stat)?,
                Look::Stat { buffer: args[1] },
            ),
            #[cfg(target_arch = "x86_64")]
            SYS_access => (self.path(0, true)?, Look::Access { mode: self.int(1) }),
            #[cfg(target_arch = "x86_64")]
            SYS_readlink => (
                self.path(0, false)?,
                Look::ReadLink {
                    buffer: args[1],
                    size: self.int(2),
                },
            ),
            _ => return Ok(None),
        }))
    }

    fn attribute(&self, number: c_long) -> Result<Option<(At, Attribute)>> {
        let owner = |index: usize| Attribute::Owner {
            user: self.args[index] as uid_t,
            group: self.args[index + 1] as gid_t,
        };
        let unset = || self.attribute_name().map(Attribute::NoExtended);
        Ok(Some(match number {
            SYS_fchmod => (self.descriptor()?, Attribute::Mode(self.mode(1))),
            SYS_fchmodat => (self.at(0, true)?, Attribute::Mode(self.mode(2))),
            FCHMODAT2 => (self.flagged(0, self.int(3))?, Attribute::Mode(self.mode(2))),
            SYS_fchown => (self.descriptor()?, owner(1)),
            SYS_fchownat => (self.flagged(0, self.int(4))?, owner(2)),
            SYS_utimensat if self.args[1] == 0 => (self.descriptor()?, self.times(2, 1)?),
            SYS_utimensat => (self.flagged(0, self.int(3))?, self.times(2, 1)?),
            SYS_truncate => (self.path(0, true)?, Attribute::Length(self.args[1] as i64)),
            SYS_setxattr | SYS_lsetxattr => {
                (self.path(0, number == SYS_setxattr)?, self.extended()?)
            }
            SYS_fsetxattr => (self.descriptor()?, self.extended()?),
            SYS_removexattr | SYS_lremovexattr => {
                (self.path(0, number == SYS_removexattr)?, unset()?)
            }
            SYS_fremovexattr => (self.descriptor()?, unset()?),
            #[cfg(target_arch = "x86_64")]
            SYS_chmod => (self.path(0, true)?, Attribute::Mode(self.mode(1))),
            #[cfg(target_arch = "x86_64")]
            SYS_chown | SYS_lchown => (self.path(0, number == SYS_chown)?, owner(1)),
            #[cfg(target_arch = "x86_64")]
            SYS_utimes => (self.path(0, true)?, self.times(1, 1000)?),
            #[cfg(target_arch = "x86_64")]
            SYS_futimesat if self.args[1] == 0 => (self.descriptor()?, self.times(2, 1000)?),
            #[cfg(target_arch = "x86_64")]
            SYS_futimesat => (self.at(0, true)?, self.times(2, 1000)?),
            #[cfg(target_arch = "x86_64")]
            SYS_utime if self.args[1] == 0 => (self.path(0, true)?, self.times(1, 1)?),
            #[cfg(target_arch = "x86_64")]
            SYS_utime => (
                self.path(0, true)?,
                Attribute::Times(self.words(1)?.map(|seconds| [seconds, 0])),
            ),
            _ => return Ok(None),
        }))
    }

    fn file(&self, number: c_long) -> Result<Option<Request>> {
        let create = |at, node| Request::Create { at, node };
        let rename = |from, to, flags| Request::Rename { from, to, flags };
        Ok(Some(match number {
            SYS_openat => open(self.at(0, true), self.int(2), self.mode(3))?,
            SYS_mkdirat => create(self.at(0, false)?, Node::Folder(self.mode(2))),
            SYS_mknodat => create(self.at(0, false)?, Node::Special(self.mode(2))),
            SYS_symlinkat => create(self.at(1, false)?, Node::Link(self.path(0, false)?.path)),
            SYS_unlinkat => Request::Remove {
                at: self.at(0, false)?,
                flags: self.int(2),
            },
            RENAMEAT => rename(self.at(0, false)?, self.at(2, false), 0),
            SYS_renameat2 => rename(
                self.at(0, false)?,
                self.at(2, false),
                self.args[4] as c_uint,
            ),
            SYS_linkat if self.int(4) & !(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH) != 0 => {
                return Err(Errno::INVAL);
            }
            SYS_linkat => {
                let follows = self.int(4) & AT_SYMLINK_FOLLOW != 0;
                let from = At {
                    follows,
                    ..self.flagged(0, self.int(4) & AT_EMPTY_PATH)?
                };
                Request::Link {
                    from,
                    to: self.at(2, false),
                }
            }
            #[cfg(target_arch = "x86_64")]
            SYS_open => open(self.path(0, true), self.int(1), self.mode(2))?,
            #[cfg(target_arch = "x86_64")]
            SYS_creat => open(
                self.path(0, true),
                O_CREAT | O_WRONLY | O_TRUNC,
                self.mode(1),
            )?,
            #[cfg(target_arch = "x86_64")]
            SYS_mkdir => create(self.path(0, false)?, Node::Folder(self.mode(1))),
            #[cfg(target_arch = "x86_64")]
            SYS_mknod => create(self.path(0, false)?, Node::Special(self.mode(1))),
            #[cfg(target_arch = "x86_64")]
            SYS_symlink => create(self.path(1, false)?, Node::Link(self.path(0, false)?.path)),
            #[cfg(target_arch = "x86_64")]
            SYS_unlink => Request::Remove {
                at: self.path(0, false)?,
                flags: 0,
            },
            #[cfg(target_arch = "x86_64")]
            SYS_rmdir => Request::Remove {
                at: self.path(0, false)?,
                flags: AT_REMOVEDIR,
            },
            #[cfg(target_arch = "x86_64")]
            SYS_rename => rename(self.path(0, false)?, self.path(1, false), 0),
            #[cfg(target_arch = "x86_64")]
            SYS_link => Request::Link {
                from: self.path(0, false)?,
                to: self.path(1, false),
            },
            _ => return Ok(None),
        }))
    }

    fn other(&self, number: c_long) -> Result<Request> {
        const IOPRIO_WHO_PROCESS: c_int = 1;
        let [first, second, third] = [0, 1, 2].map(|index| self.int(index));
        Ok(match number {
            SYS_socket => Request::Socket {
                family: first,
                kind: second,
                protocol: third,
            },
            SYS_bind => Request::Bind {
                socket: first,
                address: self.address()?,
            },
            SYS_listen => Request::Listen {
                socket: first,
                backlog: second,
            },
            SYS_connect => Request::Connect {
                socket: first,
                address: self.address()?,
            },
            SYS_kill => Request::Kill {
                target: first,
                signal: second,
            },
            SYS_tkill | SYS_tgkill | SYS_rt_sigqueueinfo | SYS_rt_tgsigqueueinfo => {
                Request::Aim(first)
            }
            SYS_sched_setaffinity
            | SYS_sched_setattr
            | SYS_sched_setparam
            | SYS_sched_setscheduler => Request::Aim(first),
            SYS_setpriority if first == PRIO_PROCESS as c_int => Request::Aim(second),
            SYS_ioprio_set if first == IOPRIO_WHO_PROCESS => Request::Aim(second),
            // These two can also be aimed at all of a user's processes.
            SYS_setpriority | SYS_ioprio_set => return Err(Errno::PERM),
            SYS_rt_sigaction => Request::OnChildExit(self.args[1]),
            _ => return Err(Errno::NOSYS),
        })
    }

    /// The kernel reads only the low half of such an argument.
    fn int(&self, index: usize) -> c_int {
        self.args[index] as c_int
    }

    fn mode(&self, index: usize) -> mode_t {
        (self.args[index] as u16).into()
    }

    /// A path from the working directory.
    fn path(&self, index: usize, follows: bool) -> Result<At> {
        let path = self.string(index, MAX_PATH_BYTES, Errno::NAMETOOLONG)?;
        if path.is_empty() {
            return Err(Errno::NOENT);
        }
        Ok(At::path(OsString::from_vec(path).into(), follows))
    }

    /// A folder's descriptor, and then a path.
    fn at(&self, index: usize, follows: bool) -> Result<At> {
        Ok(At {
            folder: self.int(index),
            ..self.path(index + 1, follows)?
        })
    }

    /// Like [`at`](Self::at), under the two flags that say how to read the path.
    fn flagged(&self, index: usize, flags: c_int) -> Result<At> {
        if flags & !(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) != 0 {
            return Err(Errno::INVAL);
        }
        match self.at(index, flags & AT_SYMLINK_NOFOLLOW == 0) {
            Err(Errno::NOENT) if flags & AT_EMPTY_PATH != 0 => Ok(itself(self.int(index))),
            at => at,
        }
    }

    fn descriptor(&self) -> Result<At> {
        if self.int(0) < 0 {
            Err(Errno::BADF)
        } else {
            Ok(At {
                must_be_open: true,
                ..itself(self.int(0))
            })
        }
    }

    /// `limit` counts the final NUL.
    fn string(&self, index: usize, limit: usize, too_long: Errno) -> Result<Vec<u8>> {
        // Most are short, and the time of a read grows with its size.
        const STEP: usize = 256;
        let mut text = Vec::new();
        while text.len() < limit {
            let start = text.len();
            let address = self.args[index].wrapping_add(start as u64);
            let length = STEP.min(PAGE - address as usize % PAGE).min(limit - start);
            text.resize(start + length, 0);
            self.memory.read(address, &mut text[start..])?;
            if let Some(end) = text[start..].iter().position(|byte| *byte == 0) {
                text.truncate(start + end);
                return Ok(text);
            }
        }
        Err(too_long)
    }

    fn bytes(&self, index: usize, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        if length > 0 {
            self.memory.read(self.args[index], &mut bytes)?;
        }
        Ok(bytes)
    }

    fn words<const N: usize>(&self, index: usize) -> Result<[i64; N]> {
        let bytes = self.bytes(index, 8 * N)?;
        let (words, _) = bytes.as_chunks();
        Ok(std::array::from_fn(|index| {
            i64::from_ne_bytes(words[index])
        }))
    }

    /// Two times whose fractions count `unit` nanoseconds. A null pointer means now.
    fn times(&self, index: usize, unit: i64) -> Result<Attribute> {
        if self.args[index] == 0 {
            return Ok(Attribute::Times([[0, UTIME_NOW]; 2]));
        }
        let [accessed, accessed_fraction, modified, modified_fraction] = self.words(index)?;
        Ok(Attribute::Times([
            [accessed, accessed_fraction.saturating_mul(unit)],
            [modified, modified_fraction.saturating_mul(unit)],
        ]))
    }

    fn attribute_name(&self) -> Result<CString> {
        CString::new(self.string(1, MAX_ATTRIBUTE_NAME_BYTES, Errno::RANGE)?).or(Err(Errno::INVAL))
    }

    fn extended(&self) -> Result<Attribute> {
        let name = self.attribute_name()?;
        let length = usize::try_from(self.args[3])
            .ok()
            .filter(|it| *it <= MAX_ATTRIBUTE_BYTES);
        Ok(Attribute::Extended {
            name,
            value: self.bytes(2, length.ok_or(Errno::TOOBIG)?)?,
            flags: self.int(4),
        })
    }

    fn address(&self) -> Result<Address> {
        let length = usize::try_from(self.int(2))
            .ok()
            .filter(|it| *it <= MAX_ADDRESS_BYTES);
        let bytes = self.bytes(1, length.ok_or(Errno::INVAL)?)?;
        let port = || field(&bytes, 2).map(u16::from_be_bytes);
        Ok(match c_int::from(u16::from_ne_bytes(field(&bytes, 0)?)) {
            AF_INET => Address::Internet((Ipv4Addr::from(field::<4>(&bytes, 4)?), port()?).into()),
            AF_INET6 => {
                Address::Internet((Ipv6Addr::from(field::<16>(&bytes, 8)?), port()?).into())
            }
            AF_NETLINK => Address::Netlink {
                port: u32::from_ne_bytes(field(&bytes, 4)?),
                groups: u32::from_ne_bytes(field(&bytes, 8)?),
            },
            AF_UNIX if bytes.len() > MAX_UNIX_ADDRESS_BYTES => return Err(Errno::INVAL),
            AF_UNIX => match &bytes[2..] {
                [] => Address::Abstract(Vec::new()),
                [0, name @ ..] => Address::Abstract(name.to_vec()),
                path => {
                    let path = path.iter().copied().take_while(|byte| *byte != 0);
                    Address::Path(OsString::from_vec(path.collect()).into())
                }
            },
            _ => return Err(Errno::AFNOSUPPORT),
        })
    }
}

/// `libc` has no name for it on AArch64.
pub const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") {
    264
} else {
    38
};

/// The kernel judges the flags before the path.
fn open(at: Result<At>, flags: c_int, mode: mode_t) -> Result<Request> {
    let has = |wanted| flags & (wanted | O_PATH) == wanted;
    let is_unnamed = has(O_TMPFILE & !O_DIRECTORY);
    let cannot_be_unnamed = !has(O_TMPFILE) || flags & O_ACCMODE == O_RDONLY;
    if has(O_CREAT | O_DIRECTORY) || is_unnamed && cannot_be_unnamed {
        return Err(Errno::INVAL);
    }
    let follows = flags & O_NOFOLLOW == 0 && !has(O_CREAT | O_EXCL);
    Ok(Request::Open {
        at: At { follows, ..at? },
        flags,
        mode,
    })
}

fn itself(descriptor: c_int) -> At {
    At {
        folder: descriptor,
        ..At::path(PathBuf::new(), true)
    }
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N]> {
    bytes
        .get(offset..)
        .and_then(<[u8]>::first_chunk)
        .copied()
        .ok_or(Errno::INVAL)
}
