//! A conversation whose agent has real file tools and a sandboxed shell.

use agent_core::message::ToolCall;
use agent_core::store::FileStore;
use agent_core::testing::ScriptedProvider;
use agent_core::tool::FnTool;
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{Agent, Conversation, Status, SubAgent, Toolbox};
use agent_jail::process::{Guarantee, Sandbox, SandboxBuilder};
use agent_tools::command::{ShellSession, ShellSettings};
use agent_tools::files::FileTools;
use serde_json::json;

use super::*;

/// Commands of the tests wait for this file, and the test for theirs, so that nothing depends on timing.
const AWAIT_GO: &str = "until [ -e go ]; do sleep 0.02; done";

fn tools(project: &Project, tier: fn(SandboxBuilder) -> SandboxBuilder) -> Toolbox {
    let sandbox = tier(Sandbox::builder(&project.jail)).build().unwrap();
    let settings = ShellSettings::default().with_timeout(std::time::Duration::from_secs(240));
    let shell = ShellSession::open(&sandbox, settings).unwrap();
    let files = Toolbox::new().with_tools(FileTools::new(project.jail.clone()).all());
    files.unwrap().with_tools(shell.tools()).unwrap()
}

fn best(builder: SandboxBuilder) -> SandboxBuilder {
    builder.accept_container()
}

fn broker_only(builder: SandboxBuilder) -> SandboxBuilder {
    builder.broker_only().accept_container()
}

/// Before Linux 6.2 it also lacks `Writes`.
fn baseline(builder: SandboxBuilder) -> SandboxBuilder {
    builder
        .without_namespaces()
        .accept_baseline()
        .accept(Guarantee::Writes)
}

async fn sh(tools: &Toolbox, command: &str) {
    let result = tools
        .call(&ToolCall::new("run_shell", json!({"command": command})))
        .await;
    assert_eq!(result.exit_code(), Some(0), "{}", result.text());
}

async fn appears(path: PathBuf) {
    while !path.exists() {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
}

async fn chat(
    project: &Project,
    state: &TempDir,
    model: ScriptedProvider,
    tools: Toolbox,
) -> Conversation {
    let store = Arc::new(FileStore::open(state).unwrap());
    let checkpoints = FileCheckpoints::new(project.jail.clone(), store.clone(), &log("chat"));
    let chat = Conversation::open(Agent::new(model).with_toolbox(tools), store, log("chat"));
    chat.await.unwrap().with_checkpoints(Arc::new(checkpoints))
}

#[tokio::test]
#[ignore = "needs the sandbox and bash"]
async fn a_conversation_rewinds_messages_and_files_together_after_a_restart() {
    let mut project = Project::new(&[
        ("src/a.rs", "teh\r\n"),
        ("src/b.rs", "b"),
        ("run.sh", "true"),
        (".env", "CANARY"),
    ]);
    let state = TempDir::new().unwrap();
    let script = "mv src lib && chmod +x run.sh && ln -s lib src && mkdir -p out/empty && printf '\\0\\377' > out/bin";
    let model = ScriptedProvider::new()
        .call(
            "edit_file",
            json!({"path": "src/a.rs", "old_text": "teh", "new_text": "the"}),
        )
        .say("Fixed.")
        .call("run_shell", json!({"command": script}))
        .say("Moved.");
    let first = chat(&project, &state, model, tools(&project, best)).await;
    let mut pictures = vec![project.picture()];
    for message in ["Fix it.", "Move it."] {
        assert_eq!(first.send(message).await.unwrap().status, Status::Ok);
        pictures.push(project.picture());
    }
    assert!(project.path("out/bin").exists());
    drop(first);

    project.restart();
    let chat = chat(&project, &state, ScriptedProvider::new(), Toolbox::new()).await;
    let tasks = chat.tasks();
    let preview = chat.preview_rewind(tasks[1].id).await.unwrap();
    assert_eq!(
        chat.rewind(tasks[1].id).await.unwrap().changes,
        preview.changes
    );
    assert_eq!(
        (project.picture(), chat.tasks().len()),
        (pictures[1].clone(), 1)
    );
    chat.rewind(tasks[0].id).await.unwrap();
    assert_eq!(
        (project.picture(), chat.history().await.unwrap().len()),
        (pictures[0].clone(), 0)
    );
    chat.undo_rewind().await.unwrap();
    chat.undo_rewind().await.unwrap();
    assert_eq!(
        (project.picture(), chat.tasks().len()),
        (pictures[2].clone(), 2)
    );

    let fork = chat.fork(tasks[1].id, "fork").await.unwrap();
    chat.prune_checkpoints(0).await.unwrap();
    assert!(chat.rewind(tasks[0].id).await.is_err());
    fork.rewind(tasks[0].id).await.unwrap();
    assert_eq!(project.picture(), pictures[0]);
    assert!(!format!("{:?}", picture(state.path())).contains("CANARY"));
}

#[tokio::test]
async fn what_the_user_does_while_a_sub_agent_waits_for_approval_stays() {
    let project = Project::new(&[]);
    let state = TempDir::new().unwrap();
    let inner = ScriptedProvider::new()
        .call("write_file", json!({"path": "agents", "content": "a"}))
        .say("Written.");
    let users = project.path("users");
    let person = move |call: &Proposal| {
        if call.tool.name == "write_file" {
            fs::write(&users, "user").unwrap();
        }
        Verdict::Allow
    };
    let tools = Toolbox::new()
        .with_tools(FileTools::new(project.jail.clone()).all())
        .unwrap();
    let tools = tools
        .with_tool(SubAgent::new("helper", "Helps.", inner))
        .unwrap()
        .with_policy("person", person);
    let model = ScriptedProvider::new()
        .call("helper", json!({"task": "Write."}))
        .say("Done.");
    let chat = chat(&project, &state, model, tools).await;
    assert_eq!(chat.send("Write.").await.unwrap().status, Status::Ok);

    let restored = chat.rewind(chat.tasks()[0].id).await.unwrap();
    assert_eq!(
        (changes(&restored), kept(&restored)),
        (vec![("agents", Action::Remove)], vec!["users"])
    );
}

#[tokio::test]
#[ignore = "needs the sandbox and bash"]
async fn whatever_a_command_does_is_taken_back_in_every_tier() {
    let script = "echo more >> a; sed -i s/b/c/ b; chmod 700 c; truncate -s 0 d; mv dir moved; rm -r gone; ln -s a link; \
                  ln e hard; echo more >> hard; echo more >> twin; mkdir -p x/y; cd x; cp -a ../moved y; echo more > ../via/f";
    for tier in [best, broker_only, baseline] {
        let names = [
            "a",
            "b",
            "c",
            "d",
            "e",
            "dir/sub/g",
            "gone/h",
            "real/f",
            "far/i",
        ];
        let project = Project::new(&names.map(|name| (name, name)));
        symlink("real", project.path("via")).unwrap();
        project.hard_link("far/i", "twin");
        let tools = tools(&project, tier).with_checkpoints(project.checkpoints.clone());
        let before = project.picture();
        let start = project.save().await;
        sh(&tools, &format!("set -e; {script}")).await;
        let restored = project.restore(start).await;
        assert_eq!(project.picture(), before, "{restored}");
    }
}

#[tokio::test]
#[ignore = "needs the sandbox and bash"]
async fn a_broker_tells_the_users_edit_from_that_of_a_running_command() {
    for tier in [best, broker_only] {
        let project = Project::new(&[("users", "old")]);
        let tools = tools(&project, tier).with_checkpoints(project.checkpoints.clone());
        let start = project.save().await;
        let script = format!("cat users > agents; {AWAIT_GO}");
        let user = async {
            appears(project.path("agents")).await;
            project.write("users", "new");
            project.write("go", "");
        };
        tokio::join!(sh(&tools, &script), user);
        let restored = project.restore(start).await;
        assert_eq!(
            (changes(&restored), kept(&restored)),
            (vec![("agents", Action::Remove)], vec!["go", "users"])
        );
    }
}

#[tokio::test]
#[ignore = "needs the sandbox and bash"]
async fn a_hosts_tool_that_writes_and_runs_a_command_is_taken_back_whole() {
    let project = Project::new(&[]);
    let jail = project.jail.clone();
    let shell = tools(&project, best);
    let generate = FnTool::new("generate", "Generates.", move |_: (), _| {
        let jail = jail.clone();
        let shell = shell.clone();
        async move {
            jail.write("source", "source").unwrap();
            sh(&shell, "cp source copy").await;
            Ok("Done.")
        }
    });
    let tools = Toolbox::new()
        .with_tool(generate)
        .unwrap()
        .with_checkpoints(project.checkpoints.clone());
    let start = project.save().await;
    tools.call(&ToolCall::new("generate", json!({}))).await;
    assert_eq!(
        changes(&project.restore(start).await),
        [("copy", Action::Remove), ("source", Action::Remove)]
    );
}

#[tokio::test]
#[ignore = "needs the sandbox and bash"]
async fn the_files_in_a_folder_that_a_command_locked_stay() {
    let project = Project::new(&[("dir/a", "CANARY"), ("dir/deep/b", "CANARY")]);
    let tools = tools(&project, broker_only);
    let before = project.picture();
    let start = project.save().await;
    project.checkpoints.call_starts().await;
    sh(&tools, "chmod 600 dir").await;
    give_up_privileges();
    project.checkpoints.call_ended().await;
    let restored = project.checkpoints.restore(start).await.unwrap();
    assert_eq!(project.picture(), before, "{restored}");
    assert_eq!(restored.to_string(), "restore \"dir\"");
}

/// A job writes `late` between tasks, while the user writes `go`.
async fn rewind_a_job(
    tier: fn(SandboxBuilder) -> SandboxBuilder,
    in_background: bool,
) -> (Project, Restoration) {
    let project = Project::new(&[]);
    let tools = tools(&project, tier).with_checkpoints(project.checkpoints.clone());
    let start = project.save().await;
    let job = format!("{AWAIT_GO}; echo late > late; sleep 240");
    let arguments = match in_background {
        true => json!({"command": job, "background": true}),
        false => json!({"command": format!("({job}) > /dev/null &")}),
    };
    tools.call(&ToolCall::new("run_shell", arguments)).await;
    project.save().await;
    project.write("go", "");
    while !fs::read(project.path("late")).is_ok_and(|content| content == b"late\n") {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    let restored = project.restore(start).await;
    (project, restored)
}

#[tokio::test]
#[ignore = "needs the sandbox and bash"]
async fn what_a_job_writes_between_tasks_is_taken_back_and_the_users_edit_is_not() {
    for (tier, in_background) in [
        (best as fn(_) -> _, true),
        (best, false),
        (broker_only, true),
    ] {
        let (_, restored) = rewind_a_job(tier, in_background).await;
        assert_eq!(
            (changes(&restored), kept(&restored)),
            (vec![("late", Action::Remove)], vec!["go"])
        );
    }
}

#[tokio::test]
#[ignore = "needs the sandbox and bash"]
async fn without_a_broker_both_are_taken_back_marked_and_not_lost() {
    let (project, restored) = rewind_a_job(baseline, true).await;
    assert_eq!(
        changes(&restored),
        [("go", Action::Remove), ("late", Action::Remove)]
    );
    assert!(restored.changes.iter().all(|change| change.is_uncertain));
    project.restore(restored.undo.unwrap()).await;
    assert!(project.path("go").exists());
}

#[tokio::test]
#[ignore = "needs the sandbox and bash"]
async fn what_changes_after_a_job_has_ended_is_the_users() {
    let project = Project::new(&[]);
    let tools = tools(&project, baseline).with_checkpoints(project.checkpoints.clone());
    let start = project.save().await;
    let job = json!({"command": format!("{AWAIT_GO}; echo late > late"), "background": true});
    tools.call(&ToolCall::new("run_shell", job)).await;
    project.write("go", "");
    tools
        .call(&ToolCall::new("wait_job", json!({"id": 1, "timeout": 200})))
        .await;
    // The clock that stamps files lags by a tick.
    std::thread::sleep(std::time::Duration::from_millis(30));
    project.write("users", "user");
    assert_eq!(kept(&project.restore(start).await), ["users"]);
    assert!(!project.path("late").exists());
}
