use std::fs;
use std::path::Path;

use agent_core::Toolbox;
use agent_core::message::ToolCall;
use agent_core::tool::ToolContext;
use agent_jail::fs::Jail;
use agent_tools::files::FileTools;
use serde_json::json;
use tokio::task::JoinSet;

use crate::{Project, assert_has, edit, names_in};

fn toolbox_at(root: &Path) -> Toolbox {
    Toolbox::new()
        .with_tools(FileTools::new(Jail::open(root).unwrap()).all())
        .unwrap()
}

#[tokio::test]
async fn edits_apply_in_order_across_files_and_spellings() {
    let project = Project::new();
    let absolute = project.put("a", "one\r\n");
    project.put("b", "x");
    let edits = [
        edit("a", "one", "two"),
        edit("b", "x", "y"),
        edit(absolute.to_str().unwrap(), "two", "three"),
    ];
    let text = project.ok("multi_edit", json!({"edits": edits})).await;
    assert_eq!([project.text("a"), project.text("b")], ["three\r\n", "y"]);
    assert_has(&text, "Edited a: 2 replacements");
    assert_has(&text, "Edited b: 1 replacement");
}

#[tokio::test]
async fn one_bad_edit_stops_them_all() {
    let project = Project::with_limits(|limits| limits.batch_edits = 2);
    project.put("a", "one");
    let good = edit("a", "one", "two");
    let text = project
        .fails("multi_edit", json!({"edits": [good, good]}), "no_match")
        .await;
    assert_has(&text, "Edit 2 of 2 failed, so no file was changed");
    project
        .fails(
            "multi_edit",
            json!({"edits": [good, good, good]}),
            "invalid_arguments",
        )
        .await;
    project
        .fails("multi_edit", json!({"edits": []}), "invalid_arguments")
        .await;
    assert_eq!(project.text("a"), "one");
}

#[tokio::test]
async fn a_file_that_cannot_be_written_stops_them_all() {
    let project = Project::new();
    project.put("a", "old");
    let locked = project.put("b", "old");
    fs::set_permissions(locked, std::os::unix::fs::PermissionsExt::from_mode(0o444)).unwrap();
    let edits = [edit("a", "old", "new"), edit("b", "old", "new")];
    project
        .fails("multi_edit", json!({"edits": edits}), "permission_denied")
        .await;
    assert_eq!([project.text("a"), project.text("b")], ["old", "old"]);
    assert_eq!(project.names(), ["a", "b"]);
    project.ok("edit_file", edit("a", "old", "new")).await;
}

/// Edits each of 24 lines at once, and checks that exactly the edits that reported success are there.
async fn edit_in_parallel(project: &Project, toolbox: impl Fn() -> Toolbox) -> usize {
    project.put(
        "a",
        String::from_iter((0..24).map(|line| format!("<{line}>\n"))),
    );
    let mut calls = JoinSet::new();
    for line in 0..24 {
        let toolbox = toolbox();
        let arguments = edit("a", &format!("<{line}>"), &format!("[{line}]"));
        calls.spawn(async move {
            (
                line,
                toolbox.call(&ToolCall::new("edit_file", arguments)).await,
            )
        });
    }
    let results = calls.join_all().await;
    for (line, result) in &results {
        assert_eq!(
            project.text("a").contains(&format!("[{line}]")),
            result.error().is_none()
        );
        assert!(
            result
                .error()
                .is_none_or(|code| code.as_str() == "stale_file"),
            "{}",
            result.text()
        );
    }
    results
        .iter()
        .filter(|(_, result)| result.error().is_none())
        .count()
}

#[tokio::test]
async fn parallel_edits_to_one_file_all_land() {
    let project = Project::new();
    assert_eq!(
        edit_in_parallel(&project, || project.toolbox.clone()).await,
        24
    );
}

#[tokio::test]
async fn separate_agents_never_overwrite_each_other() {
    let project = Project::new();
    for _ in 0..5 {
        assert!(edit_in_parallel(&project, || toolbox_at(&project.root)).await > 0);
    }
}

#[tokio::test]
async fn a_cancelled_call_changes_nothing() {
    let project = Project::new();
    let cx = ToolContext::default();
    cx.cancellation().cancel();
    let write = project
        .files
        .all()
        .into_iter()
        .find(|tool| tool.spec().name == "write_file")
        .unwrap();
    let arguments = serde_json::from_value(json!({"path": "new/file", "content": ""})).unwrap();
    assert_eq!(
        write
            .execute(arguments, cx)
            .await
            .unwrap_err()
            .code
            .as_str(),
        "cancelled"
    );
    assert!(project.names().is_empty());
}

#[tokio::test]
#[ignore = "needs unshare, mount and the right to mount a tmpfs"]
async fn a_full_disk_loses_nothing() {
    let Some(disk) = test_support::small_disk() else {
        return;
    };
    let disk = disk.as_path();
    let names = ["a", "b", "c"];
    let content = format!("old\n{}", "padding\n".repeat(30_000));
    names
        .iter()
        .for_each(|name| fs::write(disk.join(name), &content).unwrap());
    let toolbox = toolbox_at(disk);

    // There is room for a second copy of one file, and not of two.
    let batch = json!({"edits": names.map(|name| edit(name, "old", "new"))});
    let large = json!({"path": "new/folder/file", "content": content.repeat(2)});
    for call in [
        ToolCall::new("multi_edit", batch),
        ToolCall::new("write_file", large),
    ] {
        let result = toolbox.call(&call).await;
        assert_eq!(
            result.error().map(|code| code.as_str()),
            Some("disk_full"),
            "{}",
            result.text()
        );
        assert_eq!(names_in(disk), names);
        assert!(
            names
                .iter()
                .all(|name| fs::read_to_string(disk.join(name)).unwrap() == content)
        );
    }
    assert_eq!(
        toolbox
            .call(&ToolCall::new("edit_file", edit("a", "old", "new")))
            .await
            .error(),
        None
    );
}

#[tokio::test]
async fn diffs_give_way_so_that_every_file_is_named() {
    let project = Project::new();
    let [old, new] = ["old", "new"].map(|word| format!("{}\n", word.repeat(20)).repeat(50));
    let names = Vec::from_iter((0..200).map(|number| format!("file{number}")));
    names.iter().for_each(|name| _ = project.put(name, &old));
    let edits = Vec::from_iter(names.iter().map(|name| edit(name, &old, &new)));
    let text = project.ok("multi_edit", json!({"edits": edits})).await;
    assert!(
        names
            .iter()
            .all(|name| text.contains(&format!("Edited {name}:")))
    );
    assert!(text.len() < 40_000 && text.contains("no room for the diff"));
}
