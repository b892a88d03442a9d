//! What the built-in tools know in a conversation goes wherever its history goes.
#![cfg(all(feature = "files", feature = "command"))]

use std::fs;
use std::path::Path;
use std::sync::Arc;

use agent_core::message::Message;
use agent_core::store::{LogId, MemoryStore};
use agent_core::testing::ScriptedProvider;
use agent_core::{Agent, Conversation, Store, SubAgent, Toolbox};
use agent_jail::fs::Jail;
use agent_jail::process::Sandbox;
use agent_tools::command::{ShellSession, ShellSettings};
use agent_tools::files::FileTools;
use agent_tools::rewind::FileCheckpoints;
use serde_json::{Value, json};

const KEY: &str = "hunter2$hunter2-hunter2";

fn id() -> LogId {
    LogId::new("acme", "chat")
}

/// With new tools, as after a restart.
async fn open(folder: &Path, store: &MemoryStore) -> Conversation {
    let jail = Jail::open(folder).unwrap();
    let checkpoints = FileCheckpoints::new(jail.clone(), Arc::new(store.clone()), &id());
    let sandbox = Sandbox::builder(&jail).accept_container().build().unwrap();
    let session = ShellSession::open(&sandbox, ShellSettings::default()).unwrap();
    let toolbox = Toolbox::new()
        .with_tools(FileTools::new(jail).all())
        .unwrap();
    let toolbox = toolbox.with_tools(session.tools()).unwrap();
    let redactor = toolbox.redactor().clone();
    redactor.register(KEY);
    let agent = Agent::new(ScriptedProvider::new()).with_toolbox(toolbox);
    Conversation::open(agent, Arc::new(store.clone()), id())
        .await
        .unwrap()
        .with_checkpoints(Arc::new(checkpoints.with_redactor(redactor)))
}

/// Runs a task of one call, and returns its result.
async fn call(chat: &Conversation, tool: &str, arguments: Value) -> String {
    let model = ScriptedProvider::new().call(tool, arguments).say("Done.");
    chat.set_agent(Agent::new(model).with_toolbox(chat.agent().toolbox().clone()));
    match &chat.send("Go.").await.unwrap().history[..] {
        [.., Message::Tool(result), _] => result.text().into(),
        other => panic!("{other:?}"),
    }
}

async fn shell(chat: &Conversation, command: &str) -> String {
    call(chat, "run_shell", json!({ "command": command })).await
}

async fn assert_shell_is(chat: &Conversation, expected: &str) {
    let result = shell(chat, r#"echo "<${PWD##*/} ${MODE-} ${TOKEN:+token}>""#).await;
    assert!(result.contains(expected), "{result}");
}

#[tokio::test]
async fn a_rewind_makes_the_file_tools_forget_what_was_read_since() {
    let folder = tempfile::tempdir().unwrap();
    let store = MemoryStore::new();
    let overwrite = async |chat: &Conversation, path: &str| {
        call(
            chat,
            "write_file",
            json!({"path": path, "content": "new\n"}),
        )
        .await
    };
    let chat = open(folder.path(), &store).await;
    for path in ["early", "late"] {
        fs::write(folder.path().join(path), "old\n").unwrap();
        call(&chat, "read_file", json!({ "path": path })).await;
    }

    chat.rewind(chat.tasks()[1].id).await.unwrap();

    assert!(overwrite(&chat, "late").await.contains("had not read"));
    let chat = open(folder.path(), &store).await;
    assert!(!overwrite(&chat, "early").await.contains("had not read"));
}

#[tokio::test]
async fn the_shells_folder_and_variables_outlive_a_restart_and_go_back_with_a_rewind() {
    let folder = tempfile::tempdir().unwrap();
    let store = MemoryStore::new();
    fs::create_dir_all(folder.path().join("a/b")).unwrap();
    fs::write(folder.path().join("a/word"), KEY).unwrap();
    let chat = open(folder.path(), &store).await;
    shell(&chat, r#"cd a; export MODE=first TOKEN="$(cat word)""#).await;
    assert_shell_is(&chat, "<a first token>").await;
    shell(&chat, "cd b; export MODE=second").await;

    let chat = open(folder.path(), &store).await;
    assert_shell_is(&chat, "<b second >").await;
    chat.rewind(chat.tasks()[1].id).await.unwrap();
    assert_shell_is(&chat, "<a first >").await;
    chat.rewind(chat.tasks()[0].id).await.unwrap();
    assert_shell_is(&chat, "  >").await;
    assert!(
        !store
            .load(&id(), 0)
            .await
            .unwrap()
            .concat()
            .contains("hunter2")
    );
}

#[tokio::test]
async fn a_sub_agent_starts_in_its_parents_folder_and_does_not_move_it() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("a/b")).unwrap();
    let chat = open(folder.path(), &MemoryStore::new()).await;
    shell(&chat, "cd a").await;
    let model = ScriptedProvider::new()
        .call("run_shell", json!({"command": "cd b"}))
        .call("run_shell", json!({"command": "touch made"}))
        .say("Made.");
    let toolbox = chat.agent().toolbox().clone();
    let toolbox = toolbox
        .with_tool(SubAgent::new("delegate", "Works.", model))
        .unwrap();
    chat.set_agent(chat.agent().with_toolbox(toolbox));

    call(&chat, "delegate", json!({"task": "Make it."})).await;

    assert!(folder.path().join("a/b/made").exists());
    assert_shell_is(&chat, "<a  >").await;
}

#[tokio::test]
async fn files_follow_the_messages_through_rewinds_restarts_forks_and_pruning() {
    let folder = tempfile::tempdir().unwrap();
    let store = MemoryStore::new();
    let reopen = async || open(folder.path(), &store).await;
    let names = || {
        let entries = fs::read_dir(folder.path()).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names.join(" ")
    };
    let chat = reopen().await;
    call(&chat, "write_file", json!({"path": "a", "content": "a\n"})).await;
    shell(&chat, "mv a b").await;
    shell(&chat, "mkdir c").await;
    fs::write(folder.path().join("users"), "mine\n").unwrap();
    let tasks = chat.tasks();

    reopen().await.rewind(tasks[1].id).await.unwrap();
    assert_eq!(names(), "a users");
    let chat = reopen().await;
    chat.undo_rewind().await.unwrap();
    assert_eq!(names(), "b c users");

    let fork = chat.fork(tasks[2].id, "fork").await.unwrap();
    chat.prune_checkpoints(0).await.unwrap();
    chat.rewind(tasks[0].id).await.unwrap_err();
    fork.rewind(tasks[1].id).await.unwrap();
    assert_eq!(fs::read_to_string(folder.path().join("a")).unwrap(), "a\n");
    assert_eq!(names(), "a users");
}
