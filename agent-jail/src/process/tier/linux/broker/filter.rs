//! The seccomp filter that stops a command for its broker. It lies over the tier's own, whose refusals come first.

use libc::*;

use super::decode::{FCHMODAT2, RENAMEAT};
use crate::process::report::Tier;
use crate::process::tier::linux::bpf::{
    ABSENT, ALLOW, DENY, Filter, NOTIFY, PRETEND, Rules, argument, by_flags, by_value, jump,
};
use crate::process::tier::linux::landlock::Abi;

/// The newest call that is known to change no file. A later one might.
const NEWEST_KNOWN: u32 = 462;

#[rustfmt::skip]
const FILES: &[c_long] = &[
    SYS_openat, SYS_mkdirat, SYS_mknodat, SYS_symlinkat, SYS_unlinkat, RENAMEAT, SYS_renameat2, SYS_linkat,
    SYS_fchmod, SYS_fchmodat, FCHMODAT2, SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_truncate, SYS_setxattr,
    SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, SYS_chdir,
];
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLD_FILES: &[c_long] = &[
    SYS_open, SYS_creat, SYS_mkdir, SYS_mknod, SYS_symlink, SYS_unlink, SYS_rmdir, SYS_rename, SYS_link, SYS_chmod,
    SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat, SYS_stat, SYS_lstat,
];
/// Without mounts, these must be led to the private `/tmp` and the like.
#[rustfmt::skip]
const QUERIES: &[c_long] = &[
    SYS_faccessat, SYS_faccessat2, SYS_readlinkat, SYS_getxattr, SYS_lgetxattr, SYS_listxattr, SYS_llistxattr,
    SYS_execve, SYS_execveat, SYS_statfs, SYS_inotify_add_watch,
];
const SOCKETS: &[c_long] = &[SYS_socket, SYS_bind, SYS_listen, SYS_connect];
const SCHEDULING: &[c_long] = &[
    SYS_sched_setaffinity,
    SYS_sched_setattr,
    SYS_sched_setparam,
    SYS_sched_setscheduler,
];
const THREAD_SIGNALS: &[c_long] = &[
    SYS_tkill,
    SYS_tgkill,
    SYS_rt_sigqueueinfo,
    SYS_rt_tgsigqueueinfo,
];
/// These change a file through a descriptor that may only read it: its flags, its version, verity and encryption.
const ATTRIBUTE_REQUESTS: [u32; 8] = [
    0x4008_6602,
    0x4004_6602,
    0x401C_5820,
    0x4008_7602,
    0x4004_7602,
    0x4008_6604,
    0x4080_6685,
    0x800C_6613,
];
/// With these, and with the two commands of `fcntl`, a socket signals any process.
const OWNER_REQUESTS: [u32; 2] = [0x8901, 0x8902];
const OWNER_COMMANDS: [c_int; 2] = [F_SETOWN, 15];

pub fn filter(tier: Tier, abi: Abi) -> Filter {
    let mut rules = Rules::default();
    rules.on(FILES, &[NOTIFY]);
    #[cfg(target_arch = "x86_64")]
    rules.on(OLD_FILES, &[NOTIFY]);
    // This flag is how the C library asks about a descriptor.
    rules.on(
        &[SYS_newfstatat],
        &by_flags(3, AT_EMPTY_PATH as u32, ALLOW, NOTIFY),
    );
    rules.on(
        &[SYS_statx],
        &by_flags(2, AT_EMPTY_PATH as u32, ALLOW, NOTIFY),
    );
    rules.on(&[SYS_rt_sigaction], &by_value(0, &[SIGCHLD], NOTIFY, ALLOW));
    // The broker could no longer read such a process's calls.
    rules.on(
        &[SYS_prctl],
        &by_value(0, &[PR_SET_DUMPABLE], PRETEND, ALLOW),
    );
    // Once the broker is gone, a newer listener could let every call through.
    rules.on(
        &[SYS_seccomp],
        &by_flags(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as u32, DENY, ALLOW),
    );
    rules.on(&[SYS_fanotify_init], &[ABSENT]);
    // A program's own rules would not bind the broker, so it must not think that they hold.
    rules.on(&[SYS_landlock_create_ruleset], &[ABSENT]);
    // A lease would make the other commands' opens fail, and the host's wait.
    let mut commands = vec![F_SETLEASE];
    if tier == Tier::Broker && !abi.guards_signals() {
        commands.extend(OWNER_COMMANDS);
    }
    rules.on(&[SYS_fcntl], &by_value(1, &commands, DENY, ALLOW));
    if tier == Tier::Broker {
        in_place_of_namespaces(&mut rules, abi);
    }
    rules.up_to(NEWEST_KNOWN)
}

fn in_place_of_namespaces(rules: &mut Rules, abi: Abi) {
    rules.on(QUERIES, &[NOTIFY]);
    #[cfg(target_arch = "x86_64")]
    rules.on(&[SYS_access, SYS_readlink], &[NOTIFY]);
    rules.on(SOCKETS, &[NOTIFY]);
    // With this flag, sending connects.
    rules.on(
        &[SYS_sendto, SYS_sendmmsg],
        &by_flags(3, MSG_FASTOPEN as u32, DENY, ALLOW),
    );
    rules.on(
        &[SYS_sendmsg],
        &by_flags(2, MSG_FASTOPEN as u32, DENY, ALLOW),
    );
    // With this option, the first send connects, long after the address was judged.
    let fast_open = by_value(2, &[TCP_FASTOPEN_CONNECT], DENY, ALLOW);
    let skip_if_tcp = jump(BPF_JEQ, IPPROTO_TCP as u32, 1, 0);
    rules.on(
        &[SYS_setsockopt],
        &[&[argument(1), skip_if_tcp, ALLOW], &fast_open[..]].concat(),
    );
    rules.on(&[SYS_kill, SYS_setpriority, SYS_ioprio_set], &[NOTIFY]);
    rules.on(SCHEDULING, &by_value(0, &[0], ALLOW, NOTIFY));
    let mut requests = ATTRIBUTE_REQUESTS.to_vec();
    if !abi.guards_signals() {
        rules.on(THREAD_SIGNALS, &[NOTIFY]);
        rules.on(&[SYS_pidfd_send_signal], &[ABSENT]);
        requests.extend(OWNER_REQUESTS);
    }
    let requests: Vec<_> = requests.into_iter().map(u32::cast_signed).collect();
    rules.on(&[SYS_ioctl], &by_value(1, &requests, DENY, ALLOW));
}
