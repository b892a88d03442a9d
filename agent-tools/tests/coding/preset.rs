use std::path::Path;
use std::sync::Arc;

use agent_core::audit::JsonLinesSink;
use agent_core::message::{AssistantMessage, ToolCall};
use agent_core::provider::{Finish, Reply};
use agent_core::store::{FileStore, LogId, MemoryStore};
use agent_core::testing::ScriptedProvider;
use agent_core::tool::{FnTool, ToolSpec};
use agent_core::{Conversation, Status, Toolbox};
use agent_jail::process::{Guarantee, Sandbox, Tier};
use agent_tools::coding::{CodingError, CodingPreset, defaults};
use agent_tools::permissions::Rules;
use serde_json::json;

use crate::{calling, holding, preset, project, results, run, system_prompt};

fn names(tools: &[ToolSpec]) -> String {
    let names: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
    names.join(" ")
}

fn tools_of(preset: CodingPreset) -> String {
    names(preset.agent(calling([])).unwrap().toolbox().specs())
}

#[tokio::test]
async fn each_part_can_be_replaced_or_left_out() {
    let dir = project(&[("AGENTS.md", "Use tabs.")]);
    assert_eq!(
        tools_of(preset(&dir)),
        "read_file search_files list_dir stat_file write_file edit_file multi_edit delete_file move_file \
         write_todos ask_user explore delegate"
    );
    let read_only = CodingPreset::in_jail(&defaults::jail(&dir).unwrap().read_only());
    assert_eq!(
        tools_of(
            read_only
                .without_shell()
                .without_tool("delegate")
                .without_tool("ask_user")
        ),
        "read_file search_files list_dir stat_file write_todos explore"
    );
    let error = preset(&dir).without_tool("delete").build().unwrap_err();
    assert!(error.to_string().contains("delete_file"), "{error}");

    let own = |name| FnTool::new(name, "Mine.", |_: (), _| async { Ok("mine") });
    let toolbox = Toolbox::new()
        .with_tools([own("read_file"), own("explore")])
        .unwrap();
    let model = calling([("read_file", json!({})), ("explore", json!({}))]);
    let history = run(preset(&dir).with_toolbox(toolbox), &model)
        .await
        .history;
    assert_eq!(holding(&history, "mine"), [0, 1]);

    let system = system_prompt(preset(&dir).with_prompt("Be a pirate.")).await;
    assert!(system.starts_with("Be a pirate.\n") && system.contains("Use tabs."));
}

#[tokio::test]
async fn templates_are_open_and_secrets_are_not() {
    let dir = project(&[
        (".env.example", "KEY="),
        (".env", "KEY=CANARY"),
        (".env.local", "KEY=CANARY"),
    ]);
    std::os::unix::fs::symlink(".env", dir.path().join(".env.sample")).unwrap();
    let paths = [".env.example", ".env", ".env.local", ".env.sample"];
    let model = calling(paths.map(|path| ("read_file", json!({"path": path}))));
    let history = run(preset(&dir), &model).await.history;
    assert_eq!(holding(&history, "KEY="), [0]);
}

#[tokio::test]
async fn a_call_that_was_cut_off_is_sent_again_and_the_last_turn_is_for_the_answer() {
    let dir = project(&[]);
    let call = ToolCall::new("write_file", json!({"path": "a.txt", "content": "half"}));
    let cut_off =
        Reply::new("scripted", AssistantMessage::new("", vec![call])).with_finish(Finish::CutOff);
    let model = ScriptedProvider::new()
        .reply(cut_off)
        .call("list_dir", json!({}))
        .say("Out of turns.");
    let agent = preset(&dir)
        .with_limits(defaults::limits().with_max_turns(3))
        .agent(model.clone());

    assert_eq!(agent.unwrap().run("Go.").await.text, "Out of turns.");
    assert!(!dir.path().join("a.txt").exists());
    assert!(model.requests()[2].tools.is_empty());
}

#[tokio::test]
async fn sub_agents_get_the_instructions_and_leave_the_user_to_their_parent() {
    let dir = project(&[
        ("AGENTS.md", "Use tabs."),
        ("web/AGENTS.md", "Use pnpm."),
        ("web/a.txt", "a"),
    ]);
    let model = ScriptedProvider::new()
        .call("read_file", json!({"path": "web/a.txt"}))
        .call("explore", json!({"task": "Look."}))
        .call("read_file", json!({"path": "web/a.txt"}))
        .say("Seen.")
        .call("delegate", json!({"task": "Write."}))
        .call("write_file", json!({"path": "b.txt", "content": "b"}))
        .say("Written.")
        .say("Done.");
    _ = run(preset(&dir), &model).await;

    let requests = model.requests();
    assert_eq!(
        names(&requests[3].tools),
        "read_file search_files list_dir stat_file"
    );
    assert!(requests[3].system.as_ref().unwrap().contains("Use tabs."));
    assert_eq!(holding(&requests[3].messages, "Use pnpm."), [0]);
    assert!(names(&requests[5].tools).ends_with("move_file"));
    assert!(dir.path().join("b.txt").exists());
}

#[tokio::test]
async fn under_rules_only_a_change_waits() {
    let dir = project(&[(".agents/skills/x/SKILL.md", "---\ndescription: y\n---\nz")]);
    let model = ScriptedProvider::new()
        .call("write_todos", json!({"todos": []}))
        .call("ask_user", json!({"question": "Which?"}))
        .call("read_skill", json!({"name": "x"}))
        .call("delegate", json!({"task": "Write."}))
        .call("write_file", json!({"path": "b.txt", "content": "b"}));
    let agent = preset(&dir)
        .with_rules(Rules::default())
        .agent(model)
        .unwrap();

    let outcome = agent.run("Go.").await;
    assert_eq!(outcome.status, Status::Suspended);
    let run = outcome.suspended.unwrap();
    let waiting: Vec<_> = run
        .waiting()
        .into_iter()
        .map(|request| request.call.name.clone())
        .collect();
    assert_eq!(waiting, ["write_file"]);
}

#[tokio::test]
async fn a_conversation_gives_typed_results_and_rewinds_files() {
    #[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
    struct Count {
        files: u32,
    }
    let dir = project(&[("a.txt", "a")]);
    let model = ScriptedProvider::new()
        .call("delete_file", json!({"path": "a.txt"}))
        .say(r#"{"files": 0}"#);
    let coding = preset(&dir).build().unwrap();
    let chat = coding.conversation(model, Arc::new(MemoryStore::new()), LogId::new("", "chat"));
    let chat = chat.await.unwrap();

    let (count, _) = chat
        .send("Clear it, and count.")
        .output::<Count>()
        .await
        .unwrap();
    assert_eq!(count, Some(Count { files: 0 }));
    assert!(!dir.path().join("a.txt").exists());
    chat.rewind(chat.tasks()[0].id).await.unwrap();
    assert_eq!(
        std::fs::read_to_string(dir.path().join("a.txt")).unwrap(),
        "a"
    );
}

#[tokio::test]
async fn a_store_that_the_agent_could_write_is_refused() {
    let dir = project(&[]);
    let outside = project(&[]);
    let coding = preset(&dir).build().unwrap();
    let open = |folder: &Path| {
        let store = Arc::new(FileStore::open(folder).unwrap());
        coding.conversation(calling([]), store, LogId::new("", "chat"))
    };
    let error = open(&dir.path().join("state")).await.unwrap_err();
    assert!(error.to_string().contains("the agent can write"), "{error}");
    assert!(open(outside.path()).await.is_ok());
}

async fn conversation_in(preset: CodingPreset, store: &Path) -> Result<Conversation, CodingError> {
    let store = Arc::new(FileStore::open(store).unwrap());
    let log = LogId::new("acme", "chat");
    preset.build()?.conversation(calling([]), store, log).await
}

#[tokio::test]
async fn a_workspace_inside_the_store_is_refused() {
    let root = project(&[]);
    let open = async |workspace: &str| {
        let preset = CodingPreset::open(root.path().join(workspace)).unwrap();
        conversation_in(preset.without_shell(), &root.path().join("state")).await
    };
    for folder in ["state/acme/blobs", "state/other", "state-2"] {
        std::fs::create_dir_all(root.path().join(folder)).unwrap();
    }
    std::os::unix::fs::symlink("state/acme", root.path().join("link")).unwrap();
    for workspace in ["state/acme", "state/acme/blobs", "state/other", "link"] {
        let error = open(workspace).await.unwrap_err();
        assert!(matches!(error, CodingError::InsideStore { .. }), "{error}");
    }
    assert!(open("state-2").await.is_ok());
}

#[test]
fn an_audit_log_that_the_agent_could_change_is_refused() {
    let root = project(&[("work/logs/old.jsonl", ""), ("elsewhere/old.jsonl", "")]);
    let at = |name: &str| root.path().join(name);
    std::os::unix::fs::symlink(at("work/logs/old.jsonl"), at("into")).unwrap();
    std::os::unix::fs::symlink(at("elsewhere"), at("work/through")).unwrap();
    let open = |name| Arc::new(JsonLinesSink::open(at(name)).unwrap());
    let build = |sink| {
        let preset = CodingPreset::open(at("work")).unwrap().without_shell();
        preset.with_toolbox(Toolbox::new().with_audit(sink)).build()
    };

    let rotated = open("work/rotated.jsonl");
    std::fs::remove_file(at("work/rotated.jsonl")).unwrap();
    let names = ["work/logs/new.jsonl", "into", "work/through/old.jsonl"];
    for sink in names.map(open).into_iter().chain([rotated]) {
        let error = build(sink).unwrap_err();
        assert!(matches!(error, CodingError::AuditLog { .. }), "{error}");
    }
    assert!(build(open("work.jsonl")).is_ok());

    let unmade = open("work/logs/new.jsonl");
    std::fs::remove_dir_all(at("work/logs")).unwrap();
    let error = build(unmade).unwrap_err();
    assert!(matches!(error, CodingError::AuditLog { .. }), "{error}");
}

#[tokio::test]
#[ignore = "needs the sandbox's kernel features"]
async fn a_worktrees_repository_inside_the_store_is_refused() {
    let root = project(&[("state/main/a.txt", "")]);
    let script = "git init -q && git -c user.name=a -c user.email=a@example.com commit -qm first --allow-empty \
        && git worktree add -q ../../work";
    let mut git = std::process::Command::new("sh");
    git.args(["-c", script])
        .current_dir(root.path().join("state/main"));
    assert!(git.status().unwrap().success());

    let jail = defaults::jail(root.path().join("work")).unwrap();
    let sandbox = Sandbox::builder(&jail).spec(defaults::sandbox_spec().with_git_commits(true));
    let preset = CodingPreset::in_sandbox(&sandbox.accept_container().build().unwrap());
    let opened = conversation_in(preset, &root.path().join("state")).await;
    let error = opened.unwrap_err();
    assert!(matches!(error, CodingError::InsideStore { .. }), "{error}");
}

#[tokio::test]
#[ignore = "needs the sandbox's kernel features"]
async fn a_write_grant_inside_the_store_is_refused() {
    let dir = project(&[]);
    let state = project(&[("acme/other.jsonl", "")]);
    let relative = Path::new("..").join(state.path().file_name().unwrap());
    for store in [state.path(), &relative] {
        let spec = defaults::sandbox_spec().with_write_grant(store.join("acme"));
        let sandbox = Sandbox::builder(&defaults::jail(&dir).unwrap()).spec(spec);
        let preset = CodingPreset::in_sandbox(&sandbox.accept_container().build().unwrap());
        let error = conversation_in(preset, state.path()).await.unwrap_err();
        assert!(matches!(error, CodingError::InsideStore { .. }), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs the sandbox's kernel features"]
async fn a_store_in_a_write_grant_is_refused_though_writes_are_a_gap() {
    let dir = project(&[]);
    let granted = project(&[("state/other.jsonl", "")]);
    let spec = defaults::sandbox_spec().with_write_grant(granted.path());
    let sandbox = Sandbox::builder(&defaults::jail(&dir).unwrap()).spec(spec);
    let sandbox = sandbox.without_namespaces().max_landlock_abi(2);
    let sandbox = sandbox.accept_baseline().accept(Guarantee::Writes);
    let sandbox = sandbox.build().unwrap();
    assert!(!sandbox.report().enforces(Guarantee::Writes));

    let preset = CodingPreset::in_sandbox(&sandbox);
    let opened = conversation_in(preset, &granted.path().join("state")).await;
    let error = opened.unwrap_err();
    assert!(matches!(error, CodingError::Store(_)), "{error}");
}

#[tokio::test]
#[ignore = "needs the sandbox's kernel features"]
async fn the_shell_is_a_confined_session_with_the_better_settings() {
    let dir = project(&[(".env", "KEY=CANARY")]);
    let outside = project(&[("canary", "CANARY")]);
    let shell = |command: &str| ("run_shell", json!({"command": command}));
    let model = calling([
        shell("export KEPT=yes; echo own > .env.local"),
        shell("echo $KEPT $(cat .env.local)"),
        shell(&format!("cat .env {}/canary", outside.path().display())),
        shell("seq 50000"),
    ]);
    let coding = CodingPreset::open(&dir)
        .unwrap()
        .accept_container()
        .build()
        .unwrap();
    let report = coding.report().unwrap();
    assert!(matches!(report.tier(), Tier::Namespaces | Tier::Broker));
    assert!(report.gaps().all(|gap| matches!(
        gap.guarantee,
        Guarantee::Metadata | Guarantee::HostProcesses
    )));

    let agent = coding.agent(model.clone()).unwrap();
    let history = agent.run("Go.").await.history;
    assert_eq!(holding(&history, "yes own"), [1]);
    assert_eq!(holding(&history, "CANARY"), [0; 0]);
    assert!(
        results(&history)[3].text().contains("can page all of it"),
        "{:.300}",
        results(&history)[3].text()
    );
    let tools = model.requests().remove(0).tools;
    assert!(
        tools
            .iter()
            .any(|tool| tool.name == "run_shell" && tool.description.contains("300s"))
    );
}

#[test]
#[ignore = "needs the sandbox's kernel features"]
fn the_preset_accepts_no_gap_by_itself() {
    let dir = project(&[]);
    let has_no_gap = Sandbox::builder(&defaults::jail(&dir).unwrap())
        .build()
        .is_ok();
    match CodingPreset::open(&dir).unwrap().build() {
        Ok(coding) => assert!(has_no_gap && coding.report().unwrap().gaps().next().is_none()),
        Err(error) => assert!(
            !has_no_gap && error.to_string().contains("Metadata"),
            "{error}"
        ),
    }
}
