//! What a command starts with: its arguments, environment, streams and private folders.

use std::io::{Read, Write};

use agent_jail::process::{Command, SandboxError, SandboxSpec, Stream, Trust};

use crate::support::*;
use crate::trial::Trial;

#[tokio::test]
async fn only_named_variables_are_passed_on() {
    if let Some(mut host) = rerun(&[]) {
        return assert_passes(host.env("FAKE_KEY", CANARY).env("WANTED", "yes"));
    }
    let fixture = Fixture::new();
    for sandbox in fixture.both_tiers(
        SandboxSpec::new()
            .with_inherited_env("WANTED")
            .with_inherited_env("UNSET"),
    ) {
        let command = bash(&sandbox, "env; cat /proc/$PPID/environ").env("TERM", "chosen");
        let shown = format!("{command:?} {sandbox:?}");
        assert!(
            !shown.contains("chosen") && !shown.contains("\"yes\""),
            "{shown}"
        );
        let text = finish(&sandbox, command).await.text;
        assert!(
            text.contains("WANTED=yes") && text.contains("TERM=chosen"),
            "{text}"
        );
        assert!(!text.contains(CANARY) && !text.contains("UNSET"), "{text}");
    }
}

#[tokio::test]
async fn there_is_no_input_terminal_or_inherited_descriptor() {
    let fixture = Fixture::new();
    let leaked = rustix::io::fcntl_dupfd_cloexec(
        std::fs::File::open(fixture.path("outside/canary")).unwrap(),
        100,
    );
    rustix::io::fcntl_setfd(leaked.as_ref().unwrap(), rustix::io::FdFlags::empty()).unwrap();
    for sandbox in fixture.both_tiers(SandboxSpec::new()) {
        assert_eq!(run(&sandbox, "read x; echo rc=$?").await.text, "rc=1\n");
        fails(&sandbox, "cat /dev/tty", "No such device").await;
        assert_eq!(succeeds(&sandbox, "ls /proc/self/fd").await, "0\n1\n2\n3\n");
        // Rust ignores SIGPIPE, and a child would inherit that.
        assert_eq!(succeeds(&sandbox, "yes | head -1").await, "y\n");
    }
}

#[tokio::test]
async fn the_usual_devices_and_folders_work() {
    let script = r#"head -c 8 /dev/urandom >/dev/null; echo e >/dev/stderr; mktemp; mkdir -p ~/.cache/x
        rm -rf a b; mkdir a b; touch a/f; ln a/f b/f; cat <(echo substituted)"#;
    for trial in Trial::all(SandboxSpec::new()) {
        trial.succeeds(script).await;
        trial
            .succeeds(&format!("wc <<END\n{}\nEND", "x".repeat(100_000)))
            .await;
    }
}

#[tokio::test]
async fn private_folders_last_between_commands_and_are_not_shared_between_sandboxes() {
    let fixture = Fixture::new();
    for (ours, theirs) in fixture
        .both_tiers(SandboxSpec::new())
        .iter()
        .zip(&fixture.both_tiers(SandboxSpec::new()))
    {
        let paths = succeeds(
            ours,
            "echo x | tee ~/note >$TMPDIR/note; echo ~/note $TMPDIR/note",
        )
        .await;
        assert_eq!(succeeds(ours, &format!("cat {paths}")).await, "x\nx\n");
        assert_eq!(
            run(theirs, &format!("cat 2>/dev/null {paths}")).await.text,
            ""
        );
    }
}

#[tokio::test]
async fn streams_stay_apart_and_lose_nothing() {
    let fixture = Fixture::new();
    for sandbox in fixture.all_tiers() {
        let script = "head -c 3000000 /dev/zero & head -c 200001 /dev/zero >&2; wait";
        let mut child = sandbox.spawn(bash(&sandbox, script)).await.unwrap();
        let mut sizes = [0, 0];
        let count =
            |stream, bytes: &[u8]| sizes[usize::from(stream == Stream::Stderr)] += bytes.len();
        let exit = child
            .communicate(std::future::pending(), count)
            .await
            .unwrap();
        assert_eq!(
            (sizes, child.wait().await.unwrap()),
            ([3_000_000, 200_001], exit)
        );
    }
}

#[tokio::test]
async fn pipes_can_be_taken_for_a_conversation() {
    let fixture = Fixture::new();
    for sandbox in fixture.all_tiers() {
        let mut child = sandbox
            .spawn(bash(&sandbox, "cat").piped_stdin())
            .await
            .unwrap();
        let mut input = child.take_stdin().unwrap();
        let mut output = child.take_stdout().unwrap();
        let mut echo = [0; 4];
        input
            .write_all(b"ping")
            .and_then(|()| output.read_exact(&mut echo))
            .unwrap();
        drop(input);
        assert!(&echo == b"ping" && child.wait().await.unwrap().success());
    }
}

#[tokio::test]
async fn arguments_arrive_as_they_are_or_are_refused() {
    let fixture = Fixture::new();
    for sandbox in fixture.all_tiers() {
        let echo = || Command::new(&sandbox.program("echo", Trust::System).unwrap());
        assert_eq!(
            finish(&sandbox, echo().args(["$HOME; *", "", "é\n"]))
                .await
                .text,
            "$HOME; *  é\n\n"
        );
        for malformed in [
            echo().arg("a\0b"),
            echo().env("A=secret", "b"),
            echo().env("A", "secret\0"),
        ] {
            let error = sandbox.spawn(malformed).await.unwrap_err();
            assert!(
                matches!(&error, SandboxError::Invalid(why) if !why.contains("secret")),
                "{error}"
            );
        }
        let error = sandbox
            .spawn(echo().arg("x".repeat(1 << 20)))
            .await
            .unwrap_err();
        assert!(error.to_string().contains("too long"), "{error}");
    }
}
