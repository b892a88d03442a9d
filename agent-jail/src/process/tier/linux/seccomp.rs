//! The system calls that a command may not make.

use libc::*;
use rustix::process::{getegid, geteuid};

use super::bpf::{ABSENT, ALLOW, DENY, Filter, PRETEND, Rules, argument, by_flags, by_value, jump};
use super::broker::FCHMODAT2;
use super::landlock::Abi;
use crate::process::report::{Scope, Tier};

const X32_SYSCALL_BIT: u32 = 0x4000_0000;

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

/// With `has_broker`, the broker's own filter lies over this one.
pub fn filter(tier: Tier, scope: Scope, abi: Abi, has_broker: bool) -> Filter {
    let mut rules = Rules::default();
    let mut on = |calls: &[c_long], body: &[sock_filter]| rules.on(calls, body);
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
    on(&[SYS_mknodat], &without_set_id(2));
    on(&[SYS_openat], &creates_without_set_id(2));
    #[cfg(target_arch = "x86_64")]
    {
        on(&[SYS_creat, SYS_mknod], &without_set_id(1));
        on(&[SYS_open], &creates_without_set_id(1));
    }
    // A broker can tell a folder, on which the bits are harmless.
    if !has_broker {
        on(&[SYS_fchmod], &without_set_id(1));
        on(&[SYS_fchmodat, FCHMODAT2], &without_set_id(2));
        #[cfg(target_arch = "x86_64")]
        on(&[SYS_chmod], &without_set_id(1));
    }
    if scope == Scope::Session && geteuid().is_root() {
        on(&[SYS_fchown], &gives_nothing_away(1));
        on(&[SYS_fchownat], &gives_nothing_away(2));
        #[cfg(target_arch = "x86_64")]
        on(&[SYS_chown, SYS_lchown], &gives_nothing_away(1));
    }
    // `CLONE_PARENT` would give the host a child that it does not know to reap.
    let flags = (NEW_NAMESPACES | CLONE_PARENT) as u32;
    on(&[SYS_clone, SYS_unshare], &by_flags(0, flags, DENY, ALLOW));
    if tier == Tier::Namespaces {
        // Some families, such as vsock, ignore network namespaces.
        on(
            &[SYS_socket, SYS_socketpair],
            &by_value(0, &[AF_UNIX, AF_INET, AF_INET6, AF_NETLINK], ALLOW, DENY),
        );
    } else {
        on(SHARED_IPC, &[DENY]);
        on(&[SYS_prlimit64], &by_value(0, &[0], ALLOW, DENY));
        if tier == Tier::Broker {
            on(&[SYS_socketpair], &connected_pairs_only());
        } else if abi.guards_sockets() {
            on(
                &[SYS_socket, SYS_socketpair],
                &by_value(0, &[AF_UNIX], ALLOW, DENY),
            );
        } else {
            on(&[SYS_socket], &[DENY]);
            on(&[SYS_socketpair], &connected_pairs_only());
        }
    }
    rules.up_to(X32_SYSCALL_BIT - 1)
}

fn without_set_id(mode: u32) -> Vec<sock_filter> {
    by_flags(mode, SET_ID, DENY, ALLOW)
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

#[cfg(test)]
mod tests {
    use super::*;

    /// What each call is answered is tested by making it, in `tests/process/calls.rs`.
    #[test]
    fn every_jump_fits_its_one_byte() {
        for tier in [Tier::Baseline, Tier::Broker, Tier::Namespaces] {
            for scope in [Scope::Command, Scope::Session] {
                for abi in [Abi(2), Abi(9)] {
                    assert!(filter(tier, scope, abi, false).0.len() < 256);
                    assert!(super::super::broker::filter(tier, abi).0.len() < 256);
                }
            }
        }
    }
}
