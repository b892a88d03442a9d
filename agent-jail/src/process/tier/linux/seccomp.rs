//! The system call filter, as one classic BPF program.
//!
//! It is assembled here because it needs several answers (`EPERM`, `ENOSYS`) and an x32 check, and each
//! further program loaded would add to the start of every command.

use std::fmt;

use libc::*;
use rustix::process::{getegid, geteuid};

use super::landlock::Abi;
use crate::process::report::{Scope, Tier};

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xC000_00B7;
const X32_SYSCALL_BIT: u32 = 0x4000_0000;

// Offsets in `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGS: u32 = 16;

const ALLOW: sock_filter = answer(SECCOMP_RET_ALLOW);
const DENY: sock_filter = answer(SECCOMP_RET_ERRNO | EPERM as u32);
const ABSENT: sock_filter = answer(SECCOMP_RET_ERRNO | ENOSYS as u32);
const PRETEND: sock_filter = answer(SECCOMP_RET_ERRNO);

/// The same on both architectures, and newer than some versions of `libc`.
const FCHMODAT2: c_long = 452;
const SET_ID: u32 = S_ISUID | S_ISGID;
const CREATES: u32 = (O_CREAT | (O_TMPFILE & !O_DIRECTORY)) as u32;

/// Calls whose arguments a filter cannot see. Callers fall back on older ones when these seem absent.
const OPAQUE: &[c_long] = &[
    SYS_clone3,
    SYS_openat2,
    SYS_io_uring_setup,
    SYS_io_uring_enter,
    SYS_io_uring_register,
];
#[rustfmt::skip]
const DENIED: &[c_long] = &[
    SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_open_tree, SYS_move_mount, SYS_fsopen,
    SYS_fsconfig, SYS_fsmount, SYS_fspick, SYS_mount_setattr, SYS_setns, SYS_open_by_handle_at,
    SYS_pidfd_getfd,
    SYS_keyctl, SYS_add_key, SYS_request_key, SYS_syslog, SYS_bpf, SYS_perf_event_open, SYS_userfaultfd,
];
/// A session allows these. Landlock keeps them to the processes of one command.
const TRACING: &[c_long] = &[SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev];
/// Without an IPC namespace these reach the host's objects, which Landlock does not guard.
#[rustfmt::skip]
const SHARED_IPC: &[c_long] = &[
    SYS_shmget, SYS_shmat, SYS_shmctl, SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl,
    SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl, SYS_mq_open, SYS_mq_unlink,
];
const NEW_NAMESPACES: c_int = CLONE_NEWUSER
    | CLONE_NEWNS
    | CLONE_NEWPID
    | CLONE_NEWNET
    | CLONE_NEWIPC
    | CLONE_NEWUTS
    | CLONE_NEWCGROUP;

pub struct Filter(pub Vec<sock_filter>);

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filter").finish_non_exhaustive()
    }
}

pub fn filter(tier: Tier, scope: Scope, abi: Abi) -> Filter {
    let (mut entries, mut bodies) = (Vec::new(), Vec::new());
    let mut on = |calls: &[c_long], body: &[sock_filter]| {
        entries.extend(calls.iter().map(|call| (*call as u32, bodies.len())));
        bodies.extend(body);
    };
    on(
        &[SYS_ioctl],
        &by_value(1, &[TIOCSTI as c_int, TIOCLINUX as c_int], DENY, ALLOW),
    );
    on(OPAQUE, &[ABSENT]);
    on(DENIED, &[DENY]);
    if scope == Scope::Command {
        on(TRACING, &[DENY]);
    }
    // A setuid file would run with the user's rights for whoever can reach it. `mkdir` drops these bits itself.
    on(&[SYS_fchmod], &without_set_id(1));
    on(&[SYS_fchmodat, FCHMODAT2, SYS_mknodat], &without_set_id(2));
    on(&[SYS_openat], &creates_without_set_id(2));
    #[cfg(target_arch = "x86_64")]
    {
        on(&[SYS_chmod, SYS_creat, SYS_mknod], &without_set_id(1));
        on(&[SYS_open], &creates_without_set_id(1));
    }
    if scope == Scope::Session && geteuid().is_root() {
        on(&[SYS_fchown], &gives_nothing_away(1));
        on(&[SYS_fchownat], &gives_nothing_away(2));
        #[cfg(target_arch = "x86_64")]
        on(&[SYS_chown, SYS_lchown], &gives_nothing_away(1));
    }
    // `CLONE_PARENT` would give the host a child that it does not know to reap.
    let flags = (NEW_NAMESPACES | CLONE_PARENT) as u32;
    on(
        &[SYS_clone, SYS_unshare],
        &[argument(0), jump(BPF_JSET, flags, 0, 1), DENY, ALLOW],
    );
    if tier == Tier::Namespaces {
        // Some families, such as vsock, ignore network namespaces.
        on(
            &[SYS_socket, SYS_socketpair],
            &by_value(0, &[AF_UNIX, AF_INET, AF_INET6, AF_NETLINK], ALLOW, DENY),
        );
    } else {
        on(SHARED_IPC, &[DENY]);
        on(&[SYS_prlimit64], &by_value(0, &[0], ALLOW, DENY));
        if abi.guards_sockets() {
            on(
                &[SYS_socket, SYS_socketpair],
                &by_value(0, &[AF_UNIX], ALLOW, DENY),
            );
        } else {
            on(&[SYS_socket], &[DENY]);
            on(&[SYS_socketpair], &connected_pairs_only());
        }
    }
    let native = [
        load(ARCH),
        jump(BPF_JEQ, AUDIT_ARCH, 1, 0),
        answer(SECCOMP_RET_KILL_PROCESS),
    ];
    let not_x32 = [load(NUMBER), jump(BPF_JGE, X32_SYSCALL_BIT, 0, 1), ABSENT];
    Filter([&native[..], &not_x32, &dispatch(entries), &bodies].concat())
}

fn without_set_id(mode: u32) -> Vec<sock_filter> {
    vec![argument(mode), jump(BPF_JSET, SET_ID, 0, 1), DENY, ALLOW]
}

/// The mode follows the flags, and means nothing unless they create a file.
fn creates_without_set_id(flags: u32) -> Vec<sock_filter> {
    let creates = vec![argument(flags), jump(BPF_JSET, CREATES, 1, 0), ALLOW];
    [creates, without_set_id(flags + 1)].concat()
}

/// Programs that find themselves root, such as `tar`, restore owners and fail if they cannot. A command has no
/// right to give a file away, so such a call succeeds and does nothing. The group follows the owner.
fn gives_nothing_away(owner: u32) -> Vec<sock_filter> {
    const UNCHANGED: c_int = -1;
    let same_owner = vec![
        argument(owner),
        jump(BPF_JEQ, geteuid().as_raw(), 2, 0),
        jump(BPF_JEQ, UNCHANGED as u32, 1, 0),
        PRETEND,
    ];
    let groups = [getegid().as_raw() as c_int, UNCHANGED];
    [same_owner, by_value(owner + 1, &groups, ALLOW, PRETEND)].concat()
}

/// Allows a call, unless an entry gives the offset of its body in the code that follows.
///
/// The kernel runs a new filter once for every call number, so the search skips ahead by groups.
fn dispatch(mut entries: Vec<(u32, usize)>) -> Vec<sock_filter> {
    const GROUP: usize = 6;
    entries.sort_unstable();
    let end = entries.len() + 2 * entries.len().div_ceil(GROUP) + 1;
    let mut code = Vec::with_capacity(end);
    for group in entries.chunks(GROUP) {
        code.push(jump(BPF_JGT, group[group.len() - 1].0, group.len() + 1, 0));
        for (call, body) in group {
            code.push(jump(BPF_JEQ, *call, end + body - code.len() - 1, 0));
        }
        code.push(ALLOW);
    }
    code.push(ALLOW);
    code
}

/// One of a datagram pair could still send to any path.
fn connected_pairs_only() -> Vec<sock_filter> {
    let flags = [0, SOCK_CLOEXEC, SOCK_NONBLOCK, SOCK_CLOEXEC | SOCK_NONBLOCK];
    let connected = [SOCK_STREAM, SOCK_SEQPACKET].map(|kind| flags.map(|flags| kind | flags));
    let only_unix = vec![argument(0), jump(BPF_JEQ, AF_UNIX as u32, 1, 0), DENY];
    [
        only_unix,
        by_value(1, connected.as_flattened(), ALLOW, DENY),
    ]
    .concat()
}

/// Answers `listed` if the argument is one of `values`, and `other` if not.
fn by_value(
    index: u32,
    values: &[c_int],
    listed: sock_filter,
    other: sock_filter,
) -> Vec<sock_filter> {
    let tests = values
        .iter()
        .zip((1..=values.len()).rev())
        .map(|(value, rest)| jump(BPF_JEQ, *value as u32, rest, 0));
    [argument(index)]
        .into_iter()
        .chain(tests)
        .chain([other, listed])
        .collect()
}

/// Loads the low half of an argument, which is all that the kernel reads of those filtered here.
fn argument(index: u32) -> sock_filter {
    load(ARGS + 8 * index)
}

fn load(offset: u32) -> sock_filter {
    sock_filter {
        code: (BPF_LD | BPF_W | BPF_ABS) as u16,
        jt: 0,
        jf: 0,
        k: offset,
    }
}

fn jump(test: u32, k: u32, if_true: usize, if_false: usize) -> sock_filter {
    sock_filter {
        code: (BPF_JMP | test | BPF_K) as u16,
        jt: if_true as u8,
        jf: if_false as u8,
        k,
    }
}

const fn answer(k: u32) -> sock_filter {
    sock_filter {
        code: (BPF_RET | BPF_K) as u16,
        jt: 0,
        jf: 0,
        k,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What each call is answered is tested by making it, in `tests/process/calls.rs`.
    #[test]
    fn every_jump_fits_its_one_byte() {
        for tier in [Tier::Baseline, Tier::Namespaces] {
            for scope in [Scope::Command, Scope::Session] {
                for abi in [Abi(2), Abi(9)] {
                    assert!(filter(tier, scope, abi).0.len() < 256);
                }
            }
        }
    }
}
