//! A shell session: the state that it keeps, its jobs and its terminals.

use std::fs::File;

use agent_core::CancellationToken;
use agent_core::text::{MASK, Redactor};
use agent_core::tool::{Effect, Preview};
use agent_core::toolbox::PendingCall;
use agent_tools::command::ShellSession;

use super::*;

struct Shell {
    tools: Toolbox,
    project: Project,
}

impl Shell {
    fn new() -> Self {
        Self::of(Project::new(), patient())
    }

    fn of(project: Project, settings: ShellSettings) -> Self {
        let session = ShellSession::open(&project.sandbox, settings).unwrap();
        let tools = Toolbox::new().with_tools(session.tools()).unwrap();
        Self { tools, project }
    }

    async fn call(&self, tool: &str, arguments: Value) -> ToolResult {
        self.tools.call(&ToolCall::new(tool, arguments)).await
    }

    async fn sh(&self, command: &str) -> ToolResult {
        bash(&self.tools, json!({ "command": command })).await
    }

    async fn prints(&self, command: &str) -> String {
        let result = self.sh(command).await;
        assert_ran(&result, 0, "");
        body(&result).to_owned()
    }

    /// Adds what job 1 writes to `said`, until that holds `wanted`.
    async fn read_until(&self, mut said: String, wanted: &str) -> String {
        while !said.contains(wanted) {
            let result = self
                .call("read_job", json!({"id": 1, "timeout": 200}))
                .await;
            assert!(!result.text().contains("[no new output]"), "{said}");
            said += body(&result);
        }
        said
    }

    fn lock_is_held(&self) -> bool {
        File::open(self.project.path("lock"))
            .unwrap()
            .try_lock()
            .is_err()
    }
}

const HOLD_LOCK: &str = "exec 9>lock; flock 9";

#[tokio::test]
async fn the_folder_and_exported_variables_last_in_every_tier() {
    for project in [Project::new(), Project::baseline(), Project::unconfined()] {
        let shell = Shell::of(project, patient());
        shell
            .prints("mkdir $'a \\'b\\n'; cd a*; export A=1 B=2; C=3; unset PAGER")
            .await;
        shell.prints("touch here; unset B; export A=$A$A").await;
        let state = shell
            .prints(
                "ls; echo $A ${B-none} ${C-none} ${PAGER-none} $SHLVL; cd - >/dev/null; ls -d a*/*",
            )
            .await;
        assert_eq!(state, "here\n11 none none none 1\na 'b\n/here\n");
    }
}

#[tokio::test]
async fn any_value_is_kept_as_text() {
    let shell = Shell::new();
    let mut random = fastrand::Rng::with_seed(13);
    let pieces = [
        "\"",
        "'",
        "\\",
        "\n",
        "$(touch ran)",
        "`touch ran`",
        "é",
        " ",
        "!",
        "\u{1b}",
        "\ndeclare -x Z=1\n",
    ];
    for _ in 0..25 {
        let mut value: Vec<u8> = (0..8)
            .flat_map(|_| random.choice(pieces).unwrap().bytes())
            .collect();
        value.extend([random.u8(1..), b'.']);
        fs::write(shell.project.path("value"), &value).unwrap();
        shell.prints(r#"export V="$(cat value)""#).await;
        shell.prints(r#"printf %s "$V" >kept; test -z "$Z""#).await;
        assert_eq!(fs::read(shell.project.path("kept")).unwrap(), value);
    }
    assert!(!shell.project.path("ran").exists());
}

#[tokio::test]
async fn nothing_that_a_call_does_wedges_the_next() {
    let shell = Shell::new();
    let kept = [
        ("exit 3", 3),
        ("set -e; false; echo on", 1),
        ("set -eux -o posix", 0),
        ("set -a", 0),
        ("trap 'echo bye' EXIT", 0),
        ("exec >/dev/null 2>&1", 0),
        ("printf() { :; }; pwd() { :; }; exit() { :; }", 0),
        ("cat; read line", 1),
    ];
    for (number, (command, code)) in kept.into_iter().enumerate() {
        assert_ran(
            &shell.sh(&format!("export N={number}; {command}")).await,
            code,
            "",
        );
        assert_eq!(
            shell.prints("false; echo $N").await,
            format!("{number}\n"),
            "{command}"
        );
    }
    for command in [
        "exec true",
        "kill -9 $$",
        "echo 'open",
        "exec 254>&-",
        "export PATH= BASH_ENV=/dev/zero",
    ] {
        shell.sh(command).await;
        assert_eq!(shell.prints("echo $N").await, "7\n", "{command}");
    }
    let result = bash(
        &shell.tools,
        json!({"command": "while :; do :; done", "timeout": 0.3}),
    )
    .await;
    assert_fails(&result, "timeout", "");
    let result = shell.sh("printf -v BIG %200000s; export BIG").await;
    assert_ran(&result, 0, "variables were not kept");
    assert_eq!(shell.prints("echo $N ${#BIG}").await, "7 0\n");
}

#[tokio::test]
async fn a_command_meant_for_a_folder_that_is_gone_runs_in_no_other() {
    let shell = Shell::new();
    shell.prints("touch precious; mkdir build; cd build").await;
    fs::remove_dir(shell.project.path("build")).unwrap();
    assert_ran(&shell.sh("rm -f ./*; echo ran").await, 0, "folder is gone");
    assert_eq!(shell.prints("ls").await, "precious\n");
}

#[tokio::test]
async fn the_command_is_not_in_the_list_of_processes_and_errors_give_its_lines() {
    let shell = Shell::new();
    let result = shell
        .sh("cat /proc/$$/cmdline # needle\nmissing-program")
        .await;
    assert_ran(
        &result,
        127,
        "bash: line 2: missing-program: command not found",
    );
    assert!(!result.text().contains("needle"));
    let result = bash(
        &shell.tools,
        json!({"command": "touch ran", "dry_run": true}),
    )
    .await;
    assert!(result.text().contains("Dry run") && !shell.project.path("ran").exists());
}

#[tokio::test]
async fn what_a_call_leaves_running_can_be_listed_read_and_killed() {
    let shell = Shell::new();
    assert_eq!(shell.call("list_jobs", json!({})).await.text(), "[no jobs]");
    let start = "mkfifo in; (read word <in; echo \"got $word\"; exec sleep 600) & export JOB=$!; echo started";
    let result = shell.sh(start).await;
    assert_ran(&result, 0, "[What it left running is job 1.]\nstarted\n");
    let listed = shell.call("list_jobs", json!({})).await;
    assert!(
        listed.text().starts_with("[job 1: running] mkfifo in;"),
        "{listed:?}"
    );

    shell.prints("echo it >in").await;
    assert_eq!(shell.read_until(String::new(), "got").await, "got it\n");
    let waited = shell
        .call("wait_job", json!({"id": 1, "timeout": 0.1}))
        .await;
    assert_eq!(waited.text(), "[job 1: running]\n[no new output]");
    let typed = shell
        .call("write_job", json!({"id": 1, "input": "x"}))
        .await;
    assert_fails(&typed, "no_terminal", "`terminal`");

    shell.prints("kill $JOB").await;
    let waited = shell.call("wait_job", json!({"id": 1})).await;
    assert_eq!(waited.text(), "[job 1: ended]\n[no new output]");
    assert_fails(
        &shell.call("read_job", json!({"id": 2})).await,
        "not_found",
        "list_jobs",
    );
}

#[tokio::test]
async fn a_background_job_gives_its_exit_code_and_bounded_output() {
    let shell = Shell::of(Project::new(), patient().with_output_bytes(1000));
    shell.prints("mkfifo go").await;
    let command = "read <go; seq 500000; echo failed >&2; exit 4";
    let result = bash(
        &shell.tools,
        json!({"command": command, "background": true, "timeout": 0.1}),
    )
    .await;
    assert_eq!(result.text(), "[job 1: running]\n[no new output]");
    shell.prints("echo >go").await;
    let result = shell.call("wait_job", json!({"id": 1})).await;
    assert!(
        result.text().starts_with("[job 1: ended] [exit: 4]\n"),
        "{result:?}"
    );
    assert!(body(&result).len() <= 1000 && result.text().ends_with("500000\nfailed\n"));
    assert_eq!(result.exit_code(), Some(4));
}

#[tokio::test]
async fn a_secret_is_masked_even_if_a_job_is_read_in_the_middle_of_it() {
    let mut shell = Shell::new();
    let redactor = Redactor::new();
    redactor.register("canary-secret-7f3a");
    shell.tools = shell.tools.with_redactor(redactor);
    let result = shell
        .sh("mkfifo go; printf 'key: canary-sec'; (read <go; echo ret-7f3a.) &")
        .await;
    assert!(result.text().ends_with("key: "), "{result:?}");
    shell.prints("echo >go").await;
    let result = shell.call("wait_job", json!({"id": 1})).await;
    assert_eq!(body(&result), format!("{MASK}.\n"));
}

#[tokio::test]
async fn a_terminal_job_asks_and_is_answered() {
    let shell = Shell::new();
    shell.prints("export GREETING=Hello").await;
    let command = r#"read -p 'Name? ' name; echo "$GREETING, $name"; cat"#;
    let result = bash(
        &shell.tools,
        json!({"command": command, "terminal": true, "timeout": 200}),
    )
    .await;
    assert_eq!(result.text(), "[job 1: running]\nName? ");
    let long = shell
        .call("write_job", json!({"id": 1, "input": "x".repeat(5000)}))
        .await;
    assert_fails(&long, "too_large", "nothing was typed");
    let result = shell
        .call("write_job", json!({"id": 1, "input": "Ada\n"}))
        .await;
    shell.read_until(result.text().into(), "Hello, Ada\n").await;
    shell
        .call("write_job", json!({"id": 1, "input": "\u{3}"}))
        .await;
    let result = shell.call("wait_job", json!({"id": 1})).await;
    assert_eq!(result.exit_code(), Some(130), "{result:?}");
}

#[tokio::test]
async fn jobs_past_the_limit_are_refused_or_stopped() {
    let shell = Shell::of(Project::new(), patient().with_max_jobs(1));
    assert_ran(&shell.sh("sleep 600 &").await, 0, "job 1");
    let refused = bash(
        &shell.tools,
        json!({"command": "touch ran", "background": true}),
    )
    .await;
    assert_fails(&refused, "too_many_jobs", "stop_job");
    assert!(!shell.project.path("ran").exists());
    let result = shell.sh(&format!("{HOLD_LOCK}; sleep 600 &")).await;
    assert_ran(&result, 0, "was stopped. 1 jobs are running");
    assert!(!shell.lock_is_held());

    for id in 1..5 {
        let stopped = shell.call("stop_job", json!({ "id": id })).await;
        assert!(
            stopped.text().starts_with(&format!("[job {id}: stopped]")),
            "{stopped:?}"
        );
        assert_ran(
            &shell.sh("sleep 600 &").await,
            0,
            &format!("job {}", id + 1),
        );
    }
    assert_eq!(
        shell
            .call("list_jobs", json!({}))
            .await
            .text()
            .lines()
            .count(),
        2
    );
}

#[tokio::test]
async fn a_timeout_spares_earlier_jobs_and_dropping_the_tools_does_not() {
    let mut shell = Shell::new();
    shell.sh(&format!("{HOLD_LOCK}; setsid sleep 600 &")).await;
    let result = bash(
        &shell.tools,
        json!({"command": "sleep 600 & sleep 600", "timeout": 0.3}),
    )
    .await;
    assert_fails(&result, "timeout", "");
    assert!(shell.lock_is_held());
    assert_eq!(
        shell
            .call("list_jobs", json!({}))
            .await
            .text()
            .lines()
            .count(),
        1
    );

    shell.tools = Toolbox::new();
    let deadline = std::time::Instant::now() + PATIENCE;
    while shell.lock_is_held() {
        assert!(std::time::Instant::now() < deadline);
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::test]
async fn a_preview_names_the_folder_and_an_approval_holds_only_there() {
    let shell = Shell::new();
    let prepare = async || {
        let call = PendingCall::new(ToolCall::new("run_shell", json!({"command": "rm -r ./*"})));
        let prepared = shell.tools.prepare(call, &CancellationToken::new()).await;
        prepared.preparation().unwrap().clone()
    };
    let at_the_top = prepare().await;
    shell.prints("mkdir 'a b'; cd 'a b'").await;
    let below = prepare().await;
    assert_eq!(
        below.preview,
        Some(Preview::Command("cd 'a b'\nrm -r ./*".into()))
    );
    assert!(
        matches!(&below.effects[..], [Effect::Run(_), Effect::Command { folder, .. }] if folder == "a b")
    );
    assert_ne!(below.basis, at_the_top.basis);
}
