//! Which request each system call makes. Old and new forms of a call, such as `open` and `openat`, make the same.

use libc::*;
use rustix::io::{Errno, Result};

use super::arguments::{Call, Memory};
use super::request::{At, Attribute, Node, Query, Request};

/// The same on both architectures, and newer than some versions of `libc`.
pub const FCHMODAT2: c_long = 452;
/// `libc` has no name for it on AArch64.
pub const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") {
    264
} else {
    38
};

/// Fails as the kernel would for the same arguments, and with `ENOSYS` for a call that is not known here.
pub fn decode(number: c_long, args: [u64; 6], memory: &dyn Memory) -> Result<Request> {
    let call = Call { args, memory };
    if let Some(query) = call.query(number).transpose() {
        return Ok(
            query.map_or(Request::InvalidQuery, |(at, query)| Request::Query {
                at,
                query,
            }),
        );
    }
    if number == SYS_utimensat
        && let Attribute::Times([[_, UTIME_OMIT], [_, UTIME_OMIT]]) = call.times(2, 1)?
    {
        return Ok(Request::NoOp);
    }
    if let Some((at, attribute)) = call.attribute(number)? {
        return Ok(Request::Set { at, attribute });
    }
    if let Some(request) = call.file(number)? {
        return Ok(request);
    }
    call.other(number)
}

#[allow(
    non_upper_case_globals,
    reason = "the numbers of system calls are named so"
)]
impl Call<'_> {
    fn query(&self, number: c_long) -> Result<Option<(At, Query)>> {
        let args = &self.args;
        Ok(Some(match number {
            SYS_newfstatat => (
                self.flagged(0, self.int(3) & !AT_NO_AUTOMOUNT)?,
                Query::Stat { buffer: args[2] },
            ),
            SYS_statx => {
                let flags = self.int(2) & !(AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE);
                (
                    self.flagged(0, flags)?,
                    Query::Statx {
                        mask: args[3] as c_uint,
                        buffer: args[4],
                    },
                )
            }
            SYS_faccessat => (self.at(0, true)?, Query::Access { mode: self.int(2) }),
            SYS_faccessat2 => (
                self.flagged(0, self.int(3) & !AT_EACCESS)?,
                Query::Access { mode: self.int(2) },
            ),
            SYS_readlinkat => (
                self.at(0, false)?,
                Query::ReadLink {
                    buffer: args[2],
                    size: self.int(3),
                },
            ),
            SYS_getxattr | SYS_listxattr => (self.path(0, true)?, Query::Attributes),
            SYS_lgetxattr | SYS_llistxattr => (self.path(0, false)?, Query::Attributes),
            SYS_chdir => (self.path(0, true)?, Query::ChangeDir),
            SYS_execve | SYS_statfs => (self.path(0, true)?, Query::Other),
            SYS_execveat => (self.at(0, true)?, Query::Other),
            SYS_inotify_add_watch => (self.path(1, true)?, Query::Other),
            #[cfg(target_arch = "x86_64")]
            SYS_stat | SYS_lstat => (
                self.path(0, number == SYS_stat)?,
                Query::Stat { buffer: args[1] },
            ),
            #[cfg(target_arch = "x86_64")]
            SYS_access => (self.path(0, true)?, Query::Access { mode: self.int(1) }),
            #[cfg(target_arch = "x86_64")]
            SYS_readlink => (
                self.path(0, false)?,
                Query::ReadLink {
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
                Request::ActOnProcess(first)
            }
            SYS_sched_setaffinity
            | SYS_sched_setattr
            | SYS_sched_setparam
            | SYS_sched_setscheduler => Request::ActOnProcess(first),
            SYS_setpriority if first == PRIO_PROCESS as c_int => Request::ActOnProcess(second),
            SYS_ioprio_set if first == IOPRIO_WHO_PROCESS => Request::ActOnProcess(second),
            // These two can also be aimed at all of a user's processes.
            SYS_setpriority | SYS_ioprio_set => return Err(Errno::PERM),
            SYS_rt_sigaction => Request::OnChildExit(self.args[1]),
            _ => return Err(Errno::NOSYS),
        })
    }
}

/// The kernel judges the flags before the path.
fn open(at: Result<At>, flags: c_int, mode: mode_t) -> Result<Request> {
    let has = |wanted| flags & (wanted | O_PATH) == wanted;
    let is_unnamed = has(O_TMPFILE & !O_DIRECTORY);
    let cannot_be_unnamed = !has(O_TMPFILE) || flags & O_ACCMODE == O_RDONLY;
    if has(O_CREAT | O_DIRECTORY) || (is_unnamed && cannot_be_unnamed) {
        return Err(Errno::INVAL);
    }
    let follows = flags & O_NOFOLLOW == 0 && !has(O_CREAT | O_EXCL);
    Ok(Request::Open {
        at: At { follows, ..at? },
        flags,
        mode,
    })
}
