//! The command tools beside the file tools.

use agent_tools::command::ShellSession;
use agent_tools::files::FileTools;

use super::*;

/// The file tools with each kind of shell.
fn toolboxes(project: &Project) -> [Toolbox; 2] {
    let settings = patient().with_saved_output(true);
    let session = ShellSession::open(&project.sandbox, settings.clone()).unwrap();
    let single = vec![run_shell(&project.sandbox, settings).unwrap()];
    [single, session.tools()].map(|shell| {
        let files = FileTools::new(project.sandbox.jail().clone()).all();
        let toolbox = Toolbox::new().with_tools(files).unwrap();
        toolbox.with_tools(shell).unwrap()
    })
}

/// The code of the failure, or else `ok`, and then the text.
async fn call(tools: &Toolbox, tool: &str, arguments: Value) -> String {
    let result = tools.call(&ToolCall::new(tool, arguments)).await;
    let code = result.error().map_or("ok", |code| code.as_str());
    format!("{code}: {}", result.text())
}

async fn sh(tools: &Toolbox, command: &str) -> String {
    call(tools, "run_shell", json!({"command": command})).await
}

async fn read(tools: &Toolbox, path: &str) -> String {
    call(tools, "read_file", json!({"path": path})).await
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[tokio::test]
async fn only_the_agents_own_change_leaves_a_file_open_to_edits() {
    let project = Project::new();
    let edit = |old, new| json!({"path": "a", "old_text": old, "new_text": new});
    for tools in &toolboxes(&project) {
        project.write("a", "one\ntwo\n");
        read(tools, "a").await;
        sh(tools, "printf 'ONE\\ntwo\\n' > a").await;
        assert_has(&call(tools, "edit_file", edit("two", "2")).await, "ok: ");
        let whole = json!({"path": "a", "content": "one\n2\n"});
        assert_has(&call(tools, "write_file", whole).await, "stale_file: ");

        tokio::time::sleep(Duration::from_millis(50)).await;
        project.write("a", "a person's\n2\n");
        assert_has(
            &call(tools, "edit_file", edit("2", "3")).await,
            "stale_file: ",
        );
    }
}

#[tokio::test]
async fn long_output_is_saved_redacted_and_can_be_paged_and_searched() {
    let project = Project::new();
    for tools in &toolboxes(&project) {
        tools.redactor().register("hunter2-canary");
        let text = sh(tools, "seq 10000; echo FAILED hunter2-$'canary'; seq 10000").await;
        assert!(!text.contains("FAILED"));
        let path = text
            .split_once(" of it at ")
            .unwrap()
            .1
            .split(']')
            .next()
            .unwrap();
        let search = call(
            tools,
            "search_files",
            json!({"pattern": "FAILED", "path": path}),
        )
        .await;
        assert_eq!(search, format!("ok: {path}:10001:FAILED [REDACTED]"));
        let tail = call(tools, "read_file", json!({"path": path, "start_line": -1})).await;
        assert_eq!(tail, "ok: 20001\t10000");
        assert_has(
            &read(tools, &format!("{path}0")).await,
            "Run the command again",
        );

        let marker = text.lines().find(|line| line.starts_with("[truncated"));
        let copy = json!({"path": "copy", "content": format!("1\n{}\n", marker.unwrap())});
        assert_has(&call(tools, "write_file", copy).await, "placeholder_text: ");
    }
}

#[tokio::test]
async fn the_temporary_folder_is_read_by_the_path_that_commands_see() {
    let outside = TempDir::new().unwrap();
    let canary = stub(outside.path(), "canary");
    for project in [Project::new(), Project::baseline()] {
        for tools in &toolboxes(&project) {
            let command = format!("cd $TMPDIR; echo saved > out.log; ln -sf {canary} link; pwd");
            let text = sh(tools, &command).await;
            let folder = text.lines().last().unwrap();
            for path in [&format!("{folder}/out.log"), "$TMPDIR/out.log"] {
                assert_eq!(read(tools, path).await, "ok: 1\tsaved");
            }
            let search = call(
                tools,
                "search_files",
                json!({"pattern": "saved", "path": folder}),
            )
            .await;
            assert_has(&search, &format!("{folder}/out.log:1:saved"));
            for path in [
                &format!("{folder}/link"),
                &format!("{folder}/../home"),
                &canary,
            ] {
                assert_has(&read(tools, path).await, "lexical_escape: ");
            }
        }
    }
}

#[tokio::test]
async fn a_mask_that_goes_through_a_shell_is_refused_or_warned_of() {
    let project = Project::new();
    for tools in &toolboxes(&project) {
        tools.redactor().register("hunter2-canary");
        project.write("a", "key=hunter2-canary\n");
        sh(tools, "cat a").await;
        let text = sh(tools, "cat > a <<'E'\nkey=[REDACTED]\nE").await;
        assert_has(&text, "placeholder_text: ");
        assert_eq!(
            fs::read(project.path("a")).unwrap(),
            b"key=hunter2-canary\n"
        );
        assert_has(
            &sh(tools, "echo 'key=[REDACTED]' > a").await,
            "has lost the real value",
        );
    }
}

#[tokio::test]
async fn a_call_runs_in_its_workdir_and_the_next_does_not() {
    let project = Project::new();
    project.write("sub dir/inner", "");
    for tools in &toolboxes(&project) {
        let arguments =
            json!({"cmd": "ls", "cwd": "sub dir", "description": "List.", "timeout": 0});
        assert!(
            call(tools, "run_shell", arguments)
                .await
                .ends_with("\ninner\n")
        );
        assert!(sh(tools, "ls").await.ends_with("\nsub dir\n"));
        for (folder, code) in [("absent", "not_found: "), ("..", "lexical_escape: ")] {
            let arguments = json!({"command": "ls", "workdir": folder});
            assert_has(&call(tools, "run_shell", arguments).await, code);
        }
    }
    let arguments = json!({"command": ["ls", "-1"], "workdir": "sub dir"});
    let text = call(
        &project.commands(allowing(["ls"])),
        "run_command",
        arguments,
    )
    .await;
    assert!(text.ends_with("\ninner\n"), "{text}");
}

#[tokio::test]
async fn a_result_says_only_what_is_true() {
    let project = Project::new();
    project.write("d/r.sh", "true\n");
    for tools in &toolboxes(&project) {
        for command in ["./d/r.sh", "cd d; ./r.sh", "cd /; cd -; ./r.sh || ./d/r.sh"] {
            let text = sh(tools, command).await;
            assert!(!text.contains("[sandbox"), "{text}");
        }
        let text = sh(
            tools,
            "grep -l made-up-serve[r] /proc/$$/cmdline; echo $? # made-up-server",
        )
        .await;
        assert!(text.ends_with("\n1\n"), "{text}");
    }
}

#[tokio::test]
#[ignore = "needs python3"]
async fn what_python_printed_before_a_timeout_survives() {
    let project = Project::new();
    project.write("a.py", "import time\nprint('step 1')\ntime.sleep(600)\n");
    for tools in &toolboxes(&project) {
        let text = call(
            tools,
            "run_shell",
            json!({"command": "python3 a.py", "timeout": 3}),
        )
        .await;
        assert!(
            text.contains("\nstep 1\n") && !text.contains("exit"),
            "{text}"
        );
    }
}
