//! What construction does when a mechanism is missing.

use std::os::unix::process::CommandExt;
use std::{env, fs, process};

use agent_jail::fs::Jail;
use agent_jail::process::{Guarantee, Report, SandboxError, SandboxSpec, Tier};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::support::*;

/// Makes a call fail for this thread and what it starts, always or when one argument matches.
fn break_call(call: libc::c_long, argument: Option<(u8, SeccompCmpOp, u64)>, errno: i32) {
    let rule = argument.map(|(index, test, value)| {
        SeccompRule::new(vec![
            SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value).unwrap(),
        ])
    });
    let rules = [(call, rule.into_iter().map(Result::unwrap).collect())].into();
    let answer = SeccompAction::Errno(errno as u32);
    let arch = env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, answer, arch).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

/// The broker is next, and the baseline once a listener is refused too.
async fn assert_falls_back(failed_step: &str) {
    let fixture = Fixture::new();
    fixture.write("work/.env", CANARY);
    let refusal = fixture.builder().build().unwrap_err().to_string();
    for part in [failed_step, "Metadata", "AppArmor", "accept_container"] {
        assert!(refusal.contains(part), "{refusal}");
    }
    let sandbox = fixture.builder().accept_container().build().unwrap();
    assert_eq!(sandbox.report().tier(), Tier::Broker);
    assert!(!run(&sandbox, "cat .env").await.text.contains(CANARY));

    let flag = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    let with_listener = Some((1, SeccompCmpOp::MaskedEq(flag), flag));
    break_call(libc::SYS_seccomp, with_listener, libc::EBUSY);
    let refusal = fixture.builder().accept_container().build().unwrap_err();
    for part in [failed_step, "DeniedPaths", "no broker", "accept_baseline"] {
        assert!(refusal.to_string().contains(part), "{refusal}");
    }
    let sandbox = accepting_baseline(fixture.builder()).build().unwrap();
    assert_eq!(sandbox.report().tier(), Tier::Baseline);
    succeeds(&sandbox, "echo x >made").await;
    fails(&sandbox, "cat ../outside/canary", "Permission denied").await;
}

#[test]
fn accepting_a_gap_gives_up_nothing_that_the_machine_can_enforce() {
    let fixture = Fixture::new();
    let sandbox = fixture.builder().accept_baseline().build().unwrap();
    assert_eq!(sandbox.report().tier(), best_tier());
    assert_eq!(sandbox.report(), fixture.full(SandboxSpec::new()).report());
}

#[test]
fn each_gap_must_be_accepted_by_name() {
    let fixture = Fixture::new();
    let baseline = fixture.builder().without_namespaces();
    let Err(SandboxError::Unenforced(gaps)) = baseline.clone().build() else {
        panic!("no gap was found")
    };
    for refused in &gaps {
        let others = gaps.iter().filter(|gap| *gap != refused);
        let built = others
            .fold(baseline.clone(), |builder, gap| {
                builder.accept(gap.guarantee)
            })
            .build();
        assert!(matches!(built, Err(SandboxError::Unenforced(left)) if left == [refused.clone()]));
    }
    let old_kernel = baseline.accept_baseline().max_landlock_abi(2).build();
    assert!(
        matches!(old_kernel, Err(SandboxError::Unenforced(left)) if left[0].guarantee == Guarantee::Writes)
    );
}

#[tokio::test]
async fn namespaces_refused_outright_as_under_docker() {
    let flag = libc::CLONE_NEWUSER as u64;
    break_call(
        libc::SYS_clone,
        Some((0, SeccompCmpOp::MaskedEq(flag), flag)),
        libc::EPERM,
    );
    assert_falls_back("create namespaces").await;
}

#[tokio::test]
#[ignore = "needs user namespaces"]
async fn a_later_step_refused_as_under_apparmor() {
    break_call(
        libc::SYS_ioctl,
        Some((1, SeccompCmpOp::Eq, libc::SIOCSIFFLAGS)),
        libc::EPERM,
    );
    assert_falls_back("private loopback").await;
}

#[tokio::test]
#[ignore = "needs root, Landlock, user namespaces, unshare and bash"]
async fn as_root_only_a_fresh_proc_refused_as_in_some_containers() {
    // The kernel refuses a fresh /proc wherever part of the old one is covered.
    if let Some(mut inner) = rerun_after("mount --bind /dev/null /proc/uptime") {
        return assert_passes(inner.env("FAKE_KEY", CANARY));
    }
    let fixture = Fixture::new();
    let sandbox = fixture
        .builder()
        .accept(Guarantee::HostProcesses)
        .build()
        .unwrap();
    assert_eq!(sandbox.report().tier(), Tier::Namespaces);
    assert!(!sandbox.report().enforces(Guarantee::HostProcesses));
    fails(
        &sandbox,
        &format!("cat /proc/{}/environ", process::id()),
        "Permission denied",
    )
    .await;
    succeeds(
        &sandbox,
        &format!("{HOLD_LOCK}; setsid sleep 600 & echo e >/dev/stderr"),
    )
    .await;
    assert!(!fixture.lock_is_held());
}

/// A filter binds its thread for good, so each case has its own.
fn build_with_broken_call(call: libc::c_long, errno: i32) -> Result<Tier, SandboxError> {
    let fixture = Fixture::new();
    let build = || {
        let builder = fixture.builder().accept_baseline();
        break_call(call, None, errno);
        builder.build().map(|sandbox| sandbox.report().tier())
    };
    std::thread::scope(|scope| scope.spawn(build).join().unwrap())
}

#[test]
#[ignore = "needs user namespaces"]
fn only_a_definite_refusal_lowers_the_tier() {
    for call in [
        libc::SYS_unshare,
        libc::SYS_fsopen,
        libc::SYS_socket,
        libc::SYS_pivot_root,
    ] {
        for errno in [
            libc::EMFILE,
            libc::ENFILE,
            libc::EAGAIN,
            libc::ENOMEM,
            libc::ENOSPC,
            libc::EIO,
        ] {
            let built = build_with_broken_call(call, errno);
            let is_told = matches!(&built, Err(SandboxError::Os { cause, .. }) if cause.raw_os_error() == Some(errno));
            assert!(is_told, "call {call}, error {errno}: {built:?}");
        }
        for errno in [libc::EPERM, libc::EACCES, libc::ENOSYS] {
            assert_eq!(build_with_broken_call(call, errno).unwrap(), Tier::Broker);
        }
    }
}

#[tokio::test]
async fn however_few_descriptors_are_free_a_secret_stays_hidden() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    if let Some(mut alone) = rerun(&[]) {
        return assert_passes(&mut alone);
    }
    let fixture = Fixture::new();
    fixture.write("work/.env", CANARY);
    let full = fixture.full(SandboxSpec::new());
    let usual = getrlimit(Resource::Nofile);
    let mut built = Vec::new();
    for limit in 4..64 {
        let builder = fixture.builder().accept_baseline();
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(limit),
                ..usual
            },
        )
        .unwrap();
        let sandbox = builder.build();
        setrlimit(Resource::Nofile, usual).unwrap();
        built.push(sandbox.is_ok());
        if let Ok(sandbox) = sandbox {
            assert_eq!(sandbox.report(), full.report(), "with {limit} descriptors");
            assert!(!run(&sandbox, "cat .env").await.text.contains(CANARY));
        }
    }
    assert!(built.contains(&true) && built.contains(&false));
}

#[test]
fn without_landlock_there_is_one_typed_error_and_the_jail_still_works() {
    break_call(libc::SYS_landlock_create_ruleset, None, libc::ENOSYS);
    let fixture = Fixture::new();
    let error = fixture
        .builder()
        .accept_baseline()
        .accept(Guarantee::Writes)
        .build()
        .unwrap_err();
    assert!(
        matches!(error, SandboxError::Unsupported(_)) && error.to_string().contains("lsm=landlock")
    );
    Jail::open(fixture.path("work"))
        .unwrap()
        .write("file", "text")
        .unwrap();
}

#[test]
fn the_first_version_of_landlock_is_unsupported() {
    let built = Fixture::new()
        .builder()
        .accept_baseline()
        .max_landlock_abi(1)
        .build();
    assert!(matches!(built, Err(SandboxError::Unsupported(_))));
}

#[tokio::test]
async fn a_mechanism_lost_after_construction_stops_the_command() {
    let fixture = Fixture::new();
    let sandboxes = fixture.both_tiers(SandboxSpec::new());
    break_call(libc::SYS_landlock_restrict_self, None, libc::EPERM);
    for sandbox in sandboxes {
        let error = sandbox
            .spawn(bash(&sandbox, "touch ran"))
            .await
            .unwrap_err();
        assert!(error.to_string().contains("Landlock"), "{error}");
    }
    assert!(names_in(fixture.path("work")).is_empty());
}

#[test]
fn the_unconfined_runner_claims_nothing() {
    let sandbox = Fixture::new()
        .builder()
        .dangerously_build_unconfined()
        .unwrap();
    let report = sandbox.report();
    assert_eq!(
        (
            report.tier(),
            report.gaps().count(),
            report.findings().len()
        ),
        (Tier::Unconfined, 11, 11)
    );
}

#[test]
fn a_stored_report_opens() {
    let stored = r#"{"tier":"baseline","findings":[{"guarantee":"denied_paths","enforced":false,"reason":"why"}]}"#;
    let report: Report = serde_json::from_str(stored).unwrap();
    assert_eq!(
        report.to_string(),
        "Tier: Baseline\nDeniedPaths is not enforced: why"
    );
    assert_eq!(serde_json::to_string(&report).unwrap(), stored);
}

#[test]
#[ignore = "needs root, and all that the other tests need"]
fn as_root_the_other_tests_are_run_again_for_an_ordinary_user() {
    const NOBODY: u32 = 65534;
    // That user may be unable to enter the build folder. Another process copies, so that no thread here forks
    // while the file is open for writing.
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("tests");
    assert!(
        process::Command::new("cp")
            .arg(env::current_exe().unwrap())
            .arg(&copy)
            .status()
            .unwrap()
            .success()
    );
    for path in [folder.path(), &copy] {
        fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }
    let mut tests = process::Command::new(copy);
    tests
        .uid(NOBODY)
        .gid(NOBODY)
        .current_dir(&folder)
        .env_clear()
        .env("PATH", "/usr/bin:/bin");
    assert_passes(tests.args(["--include-ignored", "--skip", "as_root"]));
}
