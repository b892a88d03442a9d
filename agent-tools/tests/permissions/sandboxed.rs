//! Rules on the real command tools.

use agent_jail::process::{Sandbox, Tier, Trust};
use agent_tools::command::{CommandSettings, ShellSession, ShellSettings, run_command};

use crate::commands::RULES;
use crate::*;

#[tokio::test]
#[ignore = "needs the sandbox, bash and coreutils"]
async fn the_real_tools_are_judged_by_their_words_and_their_folder() {
    let project = Project::new("");
    let sandbox = Sandbox::builder(&project.jail)
        .accept_container()
        .build()
        .unwrap();
    let rules = r#"allow = [{ command = "touch a" }, { command = "cd" }, { command = "ls" }, { tool = "write_job" }]
        deny = [{ command = "touch canary" }, { write = "./docs" }]"#;
    let session = ShellSession::open(&sandbox, ShellSettings::default()).unwrap();
    let tools = Toolbox::new()
        .with_tools(session.tools())
        .and_then(|it| {
            it.with_tool(
                run_command(&sandbox, CommandSettings::default().allow(["touch"])).unwrap(),
            )
        })
        .unwrap()
        .with_policy(
            "permissions",
            Permissions::new(rules.parse().unwrap(), &project.jail).with_sandbox(&sandbox),
        );
    let call = async |tool, arguments: Value| tools.call(&ToolCall::new(tool, arguments)).await;
    let touch = sandbox.program("touch", Trust::System).unwrap();
    let touch = touch.path().to_str().unwrap();

    call(
        "run_command",
        json!({"program": touch, "arguments": ["canary"]}),
    )
    .await;
    call("run_command", json!({"command": "touch canary"})).await;
    call("run_shell", json!({"cmd": "ls && touch canary"})).await;
    call("run_command", json!({"command": touch, "args": ["a"]})).await;
    assert!(project.path("a").exists() && !project.path("canary").exists());

    let (temporary, _) = sandbox.temporary_folder().unwrap();
    let command = format!("{touch} a > {}/log", temporary.display());
    assert_eq!(
        fate(&tools, "run_shell", json!({ "command": command })).await,
        Allowed
    );
    assert_eq!(
        fate(&tools, "write_job", json!({"id": 1, "input": "ls\n"})).await,
        Asked
    );

    assert_eq!(
        fate(&tools, "run_shell", json!({"command": "ls > b"})).await,
        Asked
    );
    call("run_shell", json!({"command": "cd docs"})).await;
    assert_eq!(
        fate(&tools, "run_shell", json!({"command": "ls > b"})).await,
        Denied
    );
}

#[tokio::test]
#[ignore = "needs the sandbox's kernel features"]
async fn a_log_in_the_private_tmp_needs_no_rule() {
    let project = Project::new("");
    let builder = || Sandbox::builder(&project.jail).accept_container();
    for builder in [builder(), builder().broker_only()] {
        check_logs(&project, &builder.build().unwrap()).await;
    }
}

async fn check_logs(project: &Project, sandbox: &Sandbox) {
    let permissions = Permissions::new(RULES.parse().unwrap(), &project.jail).with_sandbox(sandbox);
    let tools = Toolbox::new()
        .with_tool(idle_shell())
        .unwrap()
        .with_policy("permissions", permissions);
    let fate_of =
        async |command: String| fate(&tools, "run_shell", json!({ "command": command })).await;
    let name = project.dir.path().file_name().unwrap().display();
    assert_eq!(
        fate_of(format!("cargo test > /tmp/{name}.log 2>&1")).await,
        Allowed
    );
    assert_eq!(
        fate_of(format!("ls > {}", project.path("canary").display())).await,
        Asked
    );
    assert_eq!(fate_of(format!("ls > /var/{name}.log")).await, Asked);

    // The broker may leave an entry that the host's `/tmp` really has where it is.
    let real = TempDir::new_in("/tmp").unwrap();
    let is_shared = sandbox.report().tier() == Tier::Broker;
    assert_eq!(
        fate_of(format!("ls > {}/log", real.path().display())).await,
        if is_shared { Asked } else { Allowed }
    );
}
