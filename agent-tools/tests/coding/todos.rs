use std::sync::{Arc, Mutex};

use agent_core::Toolbox;
use agent_core::store::{LogId, MemoryStore};
use agent_tools::coding::{TodoList, TodoStatus, write_todos};
use serde_json::json;

use crate::{calling, preset, project, results, run};

#[tokio::test]
async fn a_host_reads_the_list_as_it_changes_and_after_a_restart() {
    let dir = project(&[]);
    let seen = Arc::new(Mutex::new(Vec::new()));
    let watcher = seen.clone();
    let tool = write_todos(move |list| watcher.lock().unwrap().push(list.clone()));
    let todos = json!([
        {"content": "Read", "status": "completed"},
        {"content": "Edit\nit", "status": "in_progress"},
        {"content": "Test"},
    ]);
    let model = calling([("write_todos", json!({"todos": todos}))]);
    let store = Arc::new(MemoryStore::new());
    let log = LogId::new("", "chat");
    let coding = preset(&dir)
        .with_toolbox(Toolbox::new().with_tool(tool).unwrap())
        .build()
        .unwrap();
    let chat = coding
        .conversation(model, store.clone(), log.clone())
        .await
        .unwrap();
    assert!(chat.send("Plan.").await.unwrap().status.is_ok());

    let coding = preset(&dir).build().unwrap();
    let chat = coding
        .conversation(calling([("write_todos", json!({}))]), store, log)
        .await
        .unwrap();
    let list = TodoList::of(&chat.tool_state().await.unwrap());
    assert_eq!(list.items[1].status, TodoStatus::InProgress);
    assert_eq!(*seen.lock().unwrap(), [list]);
    assert!(chat.send("Where were we?").await.unwrap().status.is_ok());
    assert_eq!(
        results(&chat.history().await.unwrap())[1].text(),
        "[x] Read\n[>] Edit it\n[ ] Test\n"
    );

    chat.rewind(chat.tasks()[0].id).await.unwrap();
    assert_eq!(
        TodoList::of(&chat.tool_state().await.unwrap()),
        TodoList::default()
    );
}

#[tokio::test]
async fn other_agents_spellings_are_taken_and_a_bad_list_changes_nothing() {
    let model = calling([
        (
            "write_todos",
            json!({"todos": [{"id": "1", "content": "A", "status": "done", "activeForm": "Doing A"}]}),
        ),
        (
            "write_todos",
            json!({"explanation": "So.", "plan": [{"step": "B", "status": "in-progress"}]}),
        ),
        ("write_todos", json!({"todos": r#"[{"text": "C"}]"#})),
        ("write_todos", json!({"todos": [{"content": " "}]})),
        (
            "write_todos",
            json!({"todos": [{"content": "D", "status": "maybe"}]}),
        ),
        (
            "write_todos",
            json!({"todos": vec![json!({"content": "E"}); 201]}),
        ),
        ("write_todos", json!({})),
        ("write_todos", json!({"todos": []})),
    ]);
    let results = results(&run(preset(&project(&[])), &model).await.history);
    let said = results
        .iter()
        .map(|result| result.error().map_or(result.text(), |code| code.as_str()));
    let invalid = "invalid_arguments";
    assert_eq!(
        said.collect::<Vec<_>>(),
        [
            "[x] A\n",
            "[>] B\n",
            "[ ] C\n",
            invalid,
            invalid,
            invalid,
            "[ ] C\n",
            "The task list is empty.\n"
        ]
    );
}
