//! Each limit lets a command use a little and stops it using more.

use agent_jail::process::{Guarantee, Limit, SandboxError, SandboxSpec};

use crate::support::*;

fn capped(limit: Limit, value: u64) -> SandboxSpec {
    SandboxSpec::new().with_limit(limit, value)
}

#[tokio::test]
#[ignore = "needs Landlock, user namespaces, bash and python3"]
async fn memory() {
    let fixture = Fixture::new();
    for sandbox in fixture.both_tiers(capped(Limit::MemoryMb, 64)) {
        succeeds(&sandbox, &python("bytearray(16 << 20)")).await;
        fails(&sandbox, &python("bytearray(128 << 20)"), "MemoryError").await;
        fails(&sandbox, "ulimit -d unlimited", "not permitted").await;
    }
}

#[tokio::test]
async fn cpu_seconds() {
    let fixture = Fixture::new();
    for sandbox in fixture.both_tiers(capped(Limit::CpuSeconds, 1)) {
        assert_eq!(
            run(&sandbox, "while :; do :; done").await.exit.signal,
            Some(libc::SIGXCPU)
        );
        assert_eq!(succeeds(&sandbox, "ulimit -Ht").await, "2\n");
    }
}

#[tokio::test]
async fn file_size() {
    let fixture = Fixture::new();
    for sandbox in fixture.both_tiers(capped(Limit::FileSizeMb, 1)) {
        assert_eq!(
            run(&sandbox, "exec head -c 3M /dev/zero >big")
                .await
                .exit
                .signal,
            Some(libc::SIGXFSZ)
        );
        assert_eq!(fixture.read("work/big").len(), 1 << 20);
    }
}

/// This takes both branches, as every test is also run for an ordinary user.
#[tokio::test]
#[ignore = "needs Landlock, user namespaces, bash and python3"]
async fn processes() {
    let fixture = Fixture::new();
    let builder = accepting_baseline(fixture.builder().spec(capped(Limit::Processes, 5)));
    let is_the_gap = |error| matches!(error, SandboxError::Unenforced(gaps) if gaps[0].guarantee == Guarantee::ProcessLimit);
    assert!(is_the_gap(
        builder.clone().without_namespaces().build().unwrap_err()
    ));
    if rustix::process::getuid().is_root() {
        return assert!(is_the_gap(builder.build().unwrap_err()));
    }
    let forks = python(
        "for n in range(2, 20):\n if os.fork() == 0: os.execlp(\"sleep\", \"sleep\", \"600\")\n print(n)",
    );
    let ran = run(
        &builder.build().unwrap(),
        &format!("exec {forks} 2>/dev/null"),
    )
    .await;
    assert_eq!(ran.text, "2\n3\n4\n5\n");
}

#[tokio::test]
async fn the_largest_values_do_not_wrap_around() {
    let limits = [Limit::MemoryMb, Limit::CpuSeconds, Limit::FileSizeMb];
    let spec = limits.into_iter().fold(SandboxSpec::new(), |spec, limit| {
        spec.with_limit(limit, u64::MAX)
    });
    let fixture = Fixture::new();
    assert_eq!(
        succeeds(&fixture.full(spec), "echo x >file; cat file").await,
        "x\n"
    );
}

#[test]
fn zero_is_refused() {
    let error = Fixture::new()
        .builder()
        .spec(capped(Limit::MemoryMb, 0))
        .build()
        .unwrap_err();
    assert!(error.to_string().contains("MemoryMb limit of 0"), "{error}");
}
