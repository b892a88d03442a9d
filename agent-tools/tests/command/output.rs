use agent_core::audit::MemorySink;

use crate::*;

#[tokio::test]
#[ignore = "needs the sandbox and python3"]
async fn each_stream_has_its_own_cap_flag_and_size() {
    let project = Project::new();
    let script = "import sys\nfor stream, size in zip([sys.stdout, sys.stderr], sys.argv[1:]):\n \
                  stream.write('<' + 'x' * (int(size) - 2) + '>')\nsys.exit(4)";
    project.write("a.py", script);
    let audit = MemorySink::new();
    let tools = project
        .commands(allowing(["python3"]))
        .with_audit(audit.clone());
    for (stdout, stderr, headings) in [
        (
            "32768",
            "16384",
            ["[stdout: 32768 bytes]\n", ">\n[stderr: 16384 bytes]\n"],
        ),
        (
            "32769",
            "5",
            [
                "[stdout: 32769 bytes, truncated]\n",
                ">\n[stderr: 5 bytes]\n<xxx>",
            ],
        ),
        (
            "5",
            "500000",
            [
                "[stdout: 5 bytes]\n<xxx>",
                "\n[stderr: 500000 bytes, truncated]\n",
            ],
        ),
    ] {
        let result = argv(&tools, &["python3", "a.py", stdout, stderr]).await;
        headings
            .into_iter()
            .for_each(|heading| assert_ran(&result, 4, heading));
        let room = stdout.parse::<usize>().unwrap().min(32768)
            + stderr.parse::<usize>().unwrap().min(16384);
        assert!(result.text().ends_with("x>") && result.text().len() < room + 120);
    }
    let records: Vec<_> = audit
        .records()
        .iter()
        .map(|record| (record.exit_code, record.truncated))
        .collect();
    assert_eq!(
        records,
        [(Some(4), false), (Some(4), true), (Some(4), true)]
    );
}

#[tokio::test]
async fn terminal_noise_is_removed_and_a_giant_line_is_cut() {
    let project = Project::new();
    let noisy = project
        .sh(r"printf '10%%\r100%%\n\e[32mok\e[0m\nok\nok\n\xff'")
        .await;
    assert_ran(
        &noisy,
        0,
        "invalid UTF-8 was replaced]\n100%\nok\n[... 2 identical lines collapsed ...]\n\u{fffd}",
    );
    let giant = project.sh(r"head -c 500000 /dev/zero | tr '\0' x").await;
    assert_ran(&giant, 0, "[output was 500000 bytes]");
    assert!(body(&giant).len() <= 32768);
}

#[cfg(feature = "files")]
#[tokio::test]
async fn a_spill_is_whole_and_redacted_and_read_file_pages_it() {
    let project = Project::new();
    project.write(
        "log",
        &(1..=100_000)
            .map(|n| format!("{n} canary_of_a_secret\n"))
            .collect::<String>(),
    );
    let files = agent_tools::files::FileTools::new(project.sandbox.jail().clone());
    let tools = project
        .shell(patient())
        .with_tools(files.read_only())
        .unwrap();
    let tools = tools
        .with_tool(run_command(&project.sandbox, allowing(["cat"])).unwrap())
        .unwrap();
    tools.redactor().register("canary_of_a_secret");

    for result in [
        bash(&tools, json!({"command": "cat log"})).await,
        argv(&tools, &["cat", "log"]).await,
    ] {
        assert!(
            result.text().ends_with("\n100000 [REDACTED]\n") && !result.text().contains("\n50000 ")
        );
        let path = spill_path(&result);
        assert!(!fs::read_to_string(path).unwrap().contains("canary"));
        let arguments = json!({"path": path, "start_line": 50_000, "end_line": 50_001});
        let page = tools.call(&ToolCall::new("read_file", arguments)).await;
        assert!(
            page.text().contains("50000\t50000 [REDACTED]\n"),
            "{}",
            page.model_text()
        );
    }
}

#[tokio::test]
async fn a_host_can_have_all_that_is_cut_saved() {
    let project = Project::new();
    let shell = project.shell(patient().with_output_bytes(300).with_spill_after_bytes(300));
    let commands = project.commands(
        allowing(["seq"])
            .with_stdout_bytes(300)
            .with_spill_after_bytes(300),
    );
    for result in [
        bash(&shell, json!({"command": "seq 200"})).await,
        argv(&commands, &["seq", "200"]).await,
    ] {
        assert!(result.text().len() < 400, "{}", result.text());
        assert_eq!(
            fs::read_to_string(spill_path(&result))
                .unwrap()
                .lines()
                .count(),
            200
        );
    }
}

fn spill_path(result: &ToolResult) -> &str {
    result
        .text()
        .split_once("all of it at ")
        .unwrap()
        .1
        .split_once(']')
        .unwrap()
        .0
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_flood_of_output_costs_the_host_under_8_megabytes() {
    if std::env::var_os("OWN_PROCESS").is_none() {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again
            .args([
                "--include-ignored",
                "--exact",
                std::thread::current().name().unwrap(),
            ])
            .env("OWN_PROCESS", "1");
        let report = String::from_utf8(again.output().unwrap().stdout).unwrap();
        return assert!(report.contains("1 passed"), "{report}");
    }
    let peak_kib = || {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        status
            .split_once("VmHWM:")
            .unwrap()
            .1
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<usize>()
            .unwrap()
    };
    let project = Project::new();
    project.sh("seq 10000").await;
    let before = peak_kib();
    assert_ran(
        &project
            .sh(r"head -c 40000000 /dev/zero | tr '\0' ' '")
            .await,
        0,
        "output was 40000000 bytes",
    );
    assert!(
        peak_kib() - before < 7800,
        "grew from {before} to {} KiB",
        peak_kib()
    );
}
