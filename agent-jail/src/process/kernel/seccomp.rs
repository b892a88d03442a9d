//! The system call filter, as one classic BPF program.
//!
//! It is assembled here because it needs several answers (`EPERM`, `ENOSYS`) and an x32 check, and each
//! further program loaded would add to the start of every command.

use libc::*;

use super::landlock::Abi;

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

/// Calls whose arguments a filter cannot see. Callers fall back on older ones when these seem absent.
const OPAQUE: &[c_long] = &[SYS_clone3, SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register];
#[rustfmt::skip]
const DENIED: &[c_long] = &[
    SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_open_tree, SYS_move_mount, SYS_fsopen,
    SYS_fsconfig, SYS_fsmount, SYS_fspick, SYS_mount_setattr, SYS_setns, SYS_open_by_handle_at,
    SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_pidfd_getfd,
    SYS_keyctl, SYS_add_key, SYS_request_key, SYS_syslog, SYS_bpf, SYS_perf_event_open, SYS_userfaultfd,
];
/// Without an IPC namespace these reach the host's objects, which Landlock does not guard.
#[rustfmt::skip]
const SHARED_IPC: &[c_long] = &[
    SYS_shmget, SYS_shmat, SYS_shmctl, SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl,
    SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl, SYS_mq_open, SYS_mq_unlink,
];
const NEW_NAMESPACES: c_int =
    CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;

pub(super) fn filter(in_namespaces: bool, abi: Abi) -> Vec<sock_filter> {
    let mut program = vec![load(ARCH), jump(BPF_JEQ, AUDIT_ARCH, 1, 0), answer(SECCOMP_RET_KILL_PROCESS)];
    program.extend([load(NUMBER), jump(BPF_JGE, X32_SYSCALL_BIT, 0, 1), ABSENT]);
    let mut on = |calls: &[c_long], body: &[sock_filter]| {
        program.extend(skip_unless(calls.iter().map(|call| *call as u32), body.len()));
        program.extend(body);
    };
    on(&[SYS_ioctl], &by_value(1, &[TIOCSTI as c_int, TIOCLINUX as c_int], DENY, ALLOW));
    on(OPAQUE, &[ABSENT]);
    on(DENIED, &[DENY]);
    // `CLONE_PARENT` would give the host a child that it does not know to reap.
    let flags = (NEW_NAMESPACES | CLONE_PARENT) as u32;
    on(&[SYS_clone, SYS_unshare], &[argument(0), jump(BPF_JSET, flags, 0, 1), DENY, ALLOW]);
    if in_namespaces {
        // Some families, such as vsock, ignore network namespaces.
        on(
            &[SYS_socket, SYS_socketpair],
            &by_value(0, &[AF_UNIX, AF_INET, AF_INET6, AF_NETLINK], ALLOW, DENY),
        );
        return [program, vec![ALLOW]].concat();
    }
    on(SHARED_IPC, &[DENY]);
    on(&[SYS_prlimit64], &by_value(0, &[0], ALLOW, DENY));
    if abi.guards_sockets() {
        on(&[SYS_socket, SYS_socketpair], &by_value(0, &[AF_UNIX], ALLOW, DENY));
    } else {
        on(&[SYS_socket], &[DENY]);
        // One of a datagram pair could still send to any path.
        let connected = [SOCK_STREAM, SOCK_SEQPACKET].map(|kind| {
            [0, SOCK_CLOEXEC, SOCK_NONBLOCK, SOCK_CLOEXEC | SOCK_NONBLOCK].map(|flags| kind | flags)
        });
        let only_unix = vec![argument(0), jump(BPF_JEQ, AF_UNIX as u32, 1, 0), DENY];
        on(&[SYS_socketpair], &[only_unix, by_value(1, connected.as_flattened(), ALLOW, DENY)].concat());
    }
    [program, vec![ALLOW]].concat()
}

/// Answers `listed` if the argument is one of `values`, and `other` if not.
fn by_value(index: u32, values: &[c_int], listed: sock_filter, other: sock_filter) -> Vec<sock_filter> {
    let tests = skip_unless(values.iter().map(|value| *value as u32), 1);
    [argument(index)].into_iter().chain(tests).chain([listed, other]).collect()
}

/// Skips the next `length` instructions unless the loaded word is one of `values`.
fn skip_unless(
    values: impl ExactSizeIterator<Item = u32>,
    length: usize,
) -> impl Iterator<Item = sock_filter> {
    let later = (0..values.len()).rev();
    values
        .zip(later)
        .map(move |(value, later)| jump(BPF_JEQ, value, later, if later == 0 { length } else { 0 }))
}

/// Loads the low half of an argument, which is all that the kernel reads of those filtered here.
fn argument(index: u32) -> sock_filter {
    load(ARGS + 8 * index)
}

fn load(offset: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

fn jump(test: u32, k: u32, if_true: usize, if_false: usize) -> sock_filter {
    sock_filter { code: (BPF_JMP | test | BPF_K) as u16, jt: if_true as u8, jf: if_false as u8, k }
}

const fn answer(k: u32) -> sock_filter {
    sock_filter { code: (BPF_RET | BPF_K) as u16, jt: 0, jf: 0, k }
}
