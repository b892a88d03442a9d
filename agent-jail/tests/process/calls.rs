//! The system call filter, tested by making the calls.
//!
//! Their arguments are invalid, so a call that got through would do nothing, and the kernel would answer it in
//! another way. Each test proves that by also making its calls with no sandbox.

use std::env;

use agent_jail::process::{Sandbox, SandboxSpec, Tier};
use libc::*;

use crate::support::*;

/// A call's number, and its first arguments. The others are -1.
type Call = (c_long, Vec<i64>);

const BAD: i64 = -1;

/// In the copy of this program that [`answers`] starts, makes the calls and prints their errors.
#[allow(unsafe_code, reason = "these calls have no safe form")]
fn make_calls_if_asked() -> bool {
    let Some(calls) = helper_argument() else {
        return false;
    };
    for (number, mut a) in serde_json::from_str::<Vec<Call>>(&calls).unwrap() {
        a.resize(6, BAD);
        // SAFETY: no argument is the address of anything.
        let result = unsafe { syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]) };
        let error = std::io::Error::last_os_error()
            .raw_os_error()
            .filter(|_| result < 0);
        println!("\nanswer {}", error.unwrap_or(0));
    }
    true
}

/// The sandboxes of each tier, in which this program can be run. The last confines nothing.
fn sandboxes(fixture: &Fixture) -> [Sandbox; 4] {
    let spec = SandboxSpec::new().with_read_grant(env::current_exe().unwrap());
    let [full, baseline] = fixture.both_tiers(spec.clone());
    let broker = fixture.builder().spec(spec).broker_only();
    [
        full,
        broker.accept_container().build().unwrap(),
        baseline,
        fixture.builder().dangerously_build_unconfined().unwrap(),
    ]
}

async fn answers(sandbox: &Sandbox, in_session: bool, calls: &[Call]) -> Vec<i32> {
    let command = bash(sandbox, &helper(&serde_json::to_string(calls).unwrap()));
    let ran = if in_session {
        let session = sandbox.session().unwrap();
        collect(session.spawn(command).await.unwrap()).await
    } else {
        finish(sandbox, command).await
    };
    let answers = ran
        .text
        .lines()
        .filter_map(|line| line.strip_prefix("answer "));
    let answers: Vec<_> = answers.map(|errno| errno.parse().unwrap()).collect();
    assert_eq!(answers.len(), calls.len(), "{ran:?}");
    answers
}

/// Asserts that each call gets `errno` exactly where `is_filtered` says.
async fn assert_answered(errno: i32, calls: &[Call], is_filtered: impl Fn(Tier, bool) -> bool) {
    let fixture = Fixture::new();
    // A container's own filter would answer for the control.
    let count = if has_namespaces() { 4 } else { 3 };
    for sandbox in sandboxes(&fixture).into_iter().take(count) {
        for in_session in [false, true] {
            let tier = sandbox.report().tier();
            let expected = tier != Tier::Unconfined && is_filtered(tier, in_session);
            for (call, answer) in calls.iter().zip(answers(&sandbox, in_session, calls).await) {
                assert_eq!(
                    answer == errno,
                    expected,
                    "{call:?} gave {answer} in {tier:?}, {in_session}"
                );
            }
        }
    }
}

fn bare(numbers: &[c_long]) -> Vec<Call> {
    numbers.iter().map(|number| (*number, Vec::new())).collect()
}

#[tokio::test]
async fn calls_that_would_undo_the_sandbox_are_refused() {
    if make_calls_if_asked() {
        return;
    }
    let mut calls = bare(&[
        SYS_mount,
        SYS_umount2,
        SYS_chroot,
        SYS_open_tree,
        SYS_fsconfig,
    ]);
    calls.extend(bare(&[SYS_mount_setattr, SYS_setns, SYS_pidfd_getfd]));
    calls.extend(bare(&[
        SYS_keyctl,
        SYS_add_key,
        SYS_request_key,
        SYS_perf_event_open,
    ]));
    let namespaces = [CLONE_NEWUSER, CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWNET];
    for flag in
        namespaces
            .into_iter()
            .chain([CLONE_NEWIPC, CLONE_NEWUTS, CLONE_NEWCGROUP, CLONE_PARENT])
    {
        // Neither call accepts the second flag: `clone` only along with two others.
        calls.push((SYS_clone, vec![(flag | CLONE_THREAD).into()]));
        calls.push((SYS_unshare, vec![(flag | CLONE_VFORK).into()]));
    }
    calls.extend([TIOCSTI, TIOCLINUX].map(|request| (SYS_ioctl, vec![BAD, request as i64])));
    calls.extend([AF_VSOCK, AF_PACKET, AF_ALG].map(|family| (SYS_socket, vec![family.into()])));
    assert_answered(EPERM, &calls, |_, _| true).await;
}

#[tokio::test]
async fn calls_that_need_a_capability_are_refused_too() {
    if make_calls_if_asked() {
        return;
    }
    // Without one the kernel may give the filter's answer itself, so these have no control.
    let mut calls = bare(&[
        SYS_pivot_root,
        SYS_move_mount,
        SYS_fsopen,
        SYS_fsmount,
        SYS_fspick,
    ]);
    calls.extend(bare(&[
        SYS_open_by_handle_at,
        SYS_syslog,
        SYS_bpf,
        SYS_userfaultfd,
    ]));
    let fixture = Fixture::new();
    for sandbox in &sandboxes(&fixture)[..3] {
        assert_eq!(
            answers(sandbox, false, &calls).await,
            vec![EPERM; calls.len()]
        );
        let status = succeeds(sandbox, "cat /proc/self/status").await;
        assert!(status.contains("CapPrm:\t0000000000000000"), "{status}");
        assert!(status.contains("NoNewPrivs:\t1"), "{status}");
    }
}

#[tokio::test]
async fn calls_whose_arguments_cannot_be_judged_seem_absent() {
    if make_calls_if_asked() {
        return;
    }
    assert_answered(ENOSYS, &bare(&[SYS_clone3, SYS_openat2]), |_, _| true).await;
    // A kernel may itself lack these.
    let mut calls = bare(&[
        SYS_io_uring_setup,
        SYS_io_uring_enter,
        SYS_io_uring_register,
    ]);
    // A container's own filter kills the thread for this one.
    calls.extend(has_namespaces().then(|| (SYS_getpid | 0x4000_0000, Vec::new())));
    let fixture = Fixture::new();
    for sandbox in &sandboxes(&fixture)[..3] {
        assert_eq!(
            answers(sandbox, false, &calls).await,
            vec![ENOSYS; calls.len()]
        );
    }
}

#[tokio::test]
async fn only_a_session_may_trace() {
    if make_calls_if_asked() {
        return;
    }
    let calls = bare(&[SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev]);
    assert_answered(EPERM, &calls, |_, in_session| !in_session).await;
}

#[tokio::test]
async fn what_only_a_namespace_can_confine_is_refused_without_one() {
    if make_calls_if_asked() {
        return;
    }
    let mut calls = bare(&[SYS_shmat, SYS_shmctl, SYS_msgsnd, SYS_msgrcv, SYS_msgctl]);
    calls.extend(bare(&[
        SYS_semop,
        SYS_semtimedop,
        SYS_semctl,
        SYS_mq_open,
        SYS_mq_unlink,
    ]));
    // With no flags, these only look the key up.
    calls.extend([
        (SYS_shmget, vec![BAD, BAD, 0]),
        (SYS_semget, vec![BAD, BAD, 0]),
    ]);
    calls.extend([(SYS_msgget, vec![BAD, 0]), (SYS_prlimit64, vec![BAD])]);
    calls.extend([AF_INET, AF_INET6, AF_NETLINK].map(|family| (SYS_socket, vec![family.into()])));
    assert_answered(EPERM, &calls, |tier, _| tier != Tier::Namespaces).await;
}

#[tokio::test]
async fn no_call_takes_a_setuid_or_setgid_mode() {
    if make_calls_if_asked() {
        return;
    }
    let creating = |mode: i64| {
        let create = O_CREAT.into();
        let unnamed = (O_TMPFILE | O_RDWR).into();
        let mut calls = vec![(SYS_mknodat, vec![BAD, BAD, mode])];
        calls.extend([create, unnamed].map(|flags| (SYS_openat, vec![BAD, BAD, flags, mode])));
        #[cfg(target_arch = "x86_64")]
        {
            calls.extend([SYS_creat, SYS_mknod].map(|call| (call, vec![BAD, mode])));
            calls.push((SYS_open, vec![BAD, create, mode]));
        }
        calls
    };
    let changing = |mode: i64| {
        let mut calls = vec![(SYS_fchmod, vec![BAD, mode])];
        calls.extend([SYS_fchmodat, 452].map(|call| (call, vec![BAD, BAD, mode])));
        #[cfg(target_arch = "x86_64")]
        calls.push((SYS_chmod, vec![BAD, mode]));
        calls
    };
    let modes = [0o4755, 0o2755];
    assert_answered(EPERM, &modes.map(creating).concat(), |_, _| true).await;
    // A broker looks at the file first, since a folder may be setgid.
    let has_no_broker =
        |tier, in_session: bool| tier == Tier::Baseline || tier == Tier::Namespaces && !in_session;
    assert_answered(EPERM, &modes.map(changing).concat(), has_no_broker).await;
    let mut harmless = [creating(0o1777), changing(0o1777)].concat();
    harmless.push((SYS_openat, vec![BAD, BAD, O_RDONLY.into(), 0o6755]));
    assert_answered(EPERM, &harmless, |_, _| false).await;
}
