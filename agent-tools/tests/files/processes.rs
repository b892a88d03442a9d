//! Edits from several real processes.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};
use std::time::Duration;

use agent_core::tool::ToolContext;

use super::*;

const FILES: [&str; 3] = ["a", "b", "c"];
const EDITS: usize = 120;

/// Adds lines to the files, and prints each that was reported as made. Even workers do two files at once.
async fn work(root: PathBuf, worker: usize) {
    for number in 0..EDITS {
        // Fresh tools have seen nothing, so only the lock stands between two edits.
        let toolbox = toolbox_of(&FileTools::new(Jail::open(&root).unwrap()));
        let names = [number, number + 1 + worker / 2].map(|it| FILES[it % FILES.len()]);
        let lines = names.map(|name| format!("{name} {worker} {number}"));
        let edits = [0, 1].map(|it| edit(names[it], "END", &format!("{}\nEND", lines[it])));
        let (call, made) = match worker % 2 {
            0 => (ToolCall::new("multi_edit", json!({"edits": edits})), 2),
            _ => (ToolCall::new("edit_file", edits[0].clone()), 1),
        };
        if toolbox.call(&call).await.error().is_none() {
            lines[..made]
                .iter()
                .for_each(|line| println!("\nmade {line}"));
        }
    }
}

#[tokio::test]
async fn an_edit_is_in_a_file_exactly_when_it_was_reported_as_made() {
    if let (Some(root), Ok(worker)) = (std::env::var_os("EDIT_ROOT"), std::env::var("EDIT_WORKER"))
    {
        return work(root.into(), worker.parse().unwrap()).await;
    }
    let project = Project::new();
    FILES.iter().for_each(|name| _ = project.put(name, "END\n"));
    let workers = [0, 1, 2, 3].map(|worker| {
        Command::new(std::env::current_exe().unwrap())
            .args(["an_edit_is_in_a_file_exactly_when", "--nocapture"])
            .env("EDIT_ROOT", &project.root)
            .env("EDIT_WORKER", worker.to_string())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    });
    let output = workers.map(|worker| worker.wait_with_output().unwrap().stdout);
    let output = String::from_utf8(output.concat()).unwrap();
    let reported = BTreeSet::from_iter(output.lines().filter_map(|it| it.strip_prefix("made ")));
    let texts = FILES.map(|name| project.text(name)).concat();
    assert_eq!(
        BTreeSet::from_iter(texts.lines().filter(|it| *it != "END")),
        reported
    );
    assert_eq!(reported.len(), 6 * EDITS);
    assert_eq!(project.names(), FILES);
}

#[tokio::test]
async fn an_edit_waits_for_a_lock_and_can_be_cancelled() {
    let project = Project::new();
    let held = fs::File::open(project.put("a", "old")).unwrap();
    held.lock().unwrap();
    let tools = project.files.all();
    let tool = tools.iter().find(|tool| tool.spec().name == "edit_file");
    let cx = ToolContext::default();
    let arguments = serde_json::from_value(edit("a", "old", "new")).unwrap();
    let cancel = async {
        tokio::time::sleep(Duration::from_millis(1500)).await;
        cx.cancellation().cancel();
    };
    let (result, ()) = tokio::join!(tool.unwrap().execute(arguments, cx.clone()), cancel);
    assert_eq!(result.unwrap_err().code.as_str(), "cancelled");
    assert_eq!(project.text("a"), "old");
}

#[tokio::test]
async fn two_names_of_one_file_do_not_wait_for_each_other() {
    let project = Project::new();
    fs::hard_link(project.put("a", "old"), project.root.join("b")).unwrap();
    let edits = [edit("a", "old", "1"), edit("b", "old", "2")];
    project.ok("multi_edit", json!({"edits": edits})).await;
    assert_eq!([project.text("a"), project.text("b")], ["1", "2"]);
}
