use std::os::unix::fs::symlink;
use std::sync::Arc;

use agent_core::message::{AssistantMessage, ToolCall};
use agent_core::store::{LogId, MemoryStore};
use agent_core::testing::ScriptedProvider;
use agent_tools::coding::{CodingPreset, defaults};
use agent_tools::permissions::{Rule, Rules};
use serde_json::{Value, json};

use crate::{calling, holding, preset, project, results, run, system_prompt, write};

fn read(path: &str) -> (&'static str, Value) {
    ("read_file", json!({"path": path}))
}

fn nested() -> tempfile::TempDir {
    project(&[
        ("top.txt", "top"),
        ("web/AGENTS.md", "Use pnpm."),
        ("web/a.txt", "a"),
        ("web/ui/AGENTS.md", "Use tabs."),
        ("web/ui/b.txt", "b"),
    ])
}

#[tokio::test]
async fn the_roots_file_follows_a_prefix_that_never_changes() {
    let clean = system_prompt(preset(&project(&[("AGENTS.md", "One.\nTwo.\n")]))).await;
    assert!(clean.starts_with(defaults::PROMPT) && clean.contains("One.\nTwo."));
    assert_eq!(system_prompt(preset(&project(&[]))).await, defaults::PROMPT);

    let utf16 = "\u{feff}One.\r\nTwo."
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    for bytes in [
        "\u{feff}\r\nOne.\r\nTwo.\r\n\r\n".into(),
        utf16.collect::<Vec<u8>>(),
    ] {
        let dir = project(&[]);
        write(dir.path(), "AGENTS.md", bytes);
        assert_eq!(system_prompt(preset(&dir)).await, clean);
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_used_is_named_and_passed_over() {
    let outside = project(&[("canary", "CANARY")]);
    let huge = "CANARY ".repeat(20_000);
    type Plant<'a> = &'a dyn Fn(&std::path::Path);
    let cases: [(Plant, &str); 7] = [
        (&|path| std::fs::write(path, &huge).unwrap(), "over 128 KiB"),
        (
            &|path| std::fs::write(path, b"CANARY \xe9").unwrap(),
            "not UTF-8",
        ),
        (
            &|path| std::fs::write(path, b"CANARY\0").unwrap(),
            "not UTF-8",
        ),
        (
            &|path| symlink(outside.path().join("canary"), path).unwrap(),
            "outside",
        ),
        (&|path| symlink(".env", path).unwrap(), "deny rule"),
        (&|path| std::fs::create_dir(path).unwrap(), "directory"),
        (
            &|path| rustix::fs::mkfifoat(rustix::fs::CWD, path, 0o600.into()).unwrap(),
            "FIFO",
        ),
    ];
    for (plant, cause) in cases {
        let dir = project(&[
            (".env", "CANARY"),
            ("web/.env", "CANARY"),
            ("web/a.txt", "a"),
        ]);
        plant(&dir.path().join("AGENTS.md"));
        plant(&dir.path().join("web/AGENTS.md"));

        let coding = preset(&dir).build().unwrap();
        let [skipped] = coding.skipped() else {
            panic!("{cause}: {:?}", coding.skipped())
        };
        assert!(
            skipped.to_string().starts_with("\"AGENTS.md\""),
            "{skipped}"
        );
        assert!(skipped.reason.contains(cause), "{skipped}");

        let model = calling([read("web/a.txt"), read("web/a.txt")]);
        let history = run(preset(&dir), &model).await.history;
        assert_eq!(holding(&history, "\"web/AGENTS.md\" was passed over"), [0]);
        assert!(
            !format!("{:?}", model.requests()).contains("CANARY"),
            "{cause}"
        );
    }
}

#[tokio::test]
async fn a_nested_file_comes_once_when_work_reaches_its_folder() {
    let dir = nested();
    let model = calling([
        read("top.txt"),
        read("web/a.txt"),
        read("web/ui/b.txt"),
        read("web/a.txt"),
    ]);
    let history = run(preset(&dir), &model).await.history;
    assert_eq!(holding(&history, "Use pnpm."), [1]);
    assert_eq!(holding(&history, "Use tabs."), [2]);
    assert_eq!(
        model.requests()[4].system.as_deref(),
        Some(defaults::PROMPT)
    );
}

#[tokio::test]
async fn every_way_into_a_folder_counts_and_outer_files_come_first() {
    let dir = nested();
    symlink("web/ui", dir.path().join("link")).unwrap();
    let absolute = dir.path().join("web/ui/b.txt");
    for call in [
        read("link/b.txt"),
        read(absolute.to_str().unwrap()),
        read("web/ui/missing.txt"),
        ("list_dir", json!({"path": "web/ui"})),
        ("search_files", json!({"pattern": "^b$", "path": "web/ui"})),
        (
            "write_file",
            json!({"file_path": "web/ui/new/c.txt", "content": "c"}),
        ),
        (
            "move_file",
            json!({"source": "top.txt", "destination": "web/ui/top.txt"}),
        ),
    ] {
        let history = run(preset(&dir), &calling([call.clone()])).await.history;
        let text = results(&history)[0].text().to_owned();
        let places = ["Use pnpm.", "Use tabs."].map(|rule| text.find(rule));
        assert!(
            places[0].is_some() && places[0] < places[1],
            "{call:?}: {text}"
        );
    }
}

#[tokio::test]
#[ignore = "needs the sandbox's kernel features"]
async fn a_command_reaches_the_folders_that_it_names() {
    let dir = nested();
    for arguments in [
        json!({"command": "cat 'web/ui/b.txt'"}),
        json!({"command": "cd web && ls ui"}),
        json!({"command": "true", "workdir": "web/ui"}),
    ] {
        let model = calling([
            ("run_shell", json!({"command": "echo / .."})),
            ("run_shell", arguments),
        ]);
        let preset = CodingPreset::open(&dir).unwrap().accept_container();
        let history = run(preset, &model).await.history;
        assert_eq!(holding(&history, "Use pnpm."), [1]);
        assert_eq!(holding(&history, "Use tabs."), [1]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_that_run_side_by_side_show_it_once() {
    let calls = (1..=12)
        .map(|line| ToolCall::new("read_file", json!({"path": "web/a.txt", "end_line": line})));
    let model = ScriptedProvider::new()
        .turn(AssistantMessage::new("", calls.collect()))
        .say("Done.");
    let history = run(preset(&nested()), &model).await.history;
    assert_eq!(holding(&history, "Use pnpm.").len(), 1);
}

#[tokio::test]
async fn it_comes_again_once_compaction_has_cut_it_and_not_before() {
    let dir = nested();
    let rules = format!("{0} Use pnpm. {0}", "Be kind. ".repeat(100));
    write(dir.path(), "web/AGENTS.md", rules);
    let mut model = ScriptedProvider::new();
    for number in 0..12 {
        let path = format!("web/{number}.txt");
        write(dir.path(), &path, format!("filler {number}\n").repeat(400));
        model = model.call("read_file", json!({"path": path}));
    }
    let model = model.say("Done.");
    let mut limits = defaults::limits();
    limits.context_window = Some(16_000);
    _ = run(preset(&dir).with_limits(limits), &model).await;

    let requests = model.requests();
    let places: Vec<_> = requests[1..]
        .iter()
        .map(|request| holding(&request.messages, "Use pnpm."))
        .collect();
    assert!(places.iter().all(|found| found.len() <= 1), "{places:?}");
    let lost = places
        .iter()
        .position(Vec::is_empty)
        .expect("nothing was compacted");
    assert_eq!(places[lost + 1], [lost + 1], "{places:?}");
}

#[tokio::test]
async fn a_conversation_shows_it_once_until_that_is_undone_or_the_file_changes() {
    let dir = nested();
    let task = |model: ScriptedProvider, _| {
        model
            .call("read_file", json!({"path": "web/a.txt"}))
            .say("Read.")
    };
    let model = (0..4).fold(ScriptedProvider::new(), task);
    let store = Arc::new(MemoryStore::new());
    let open = async || {
        let coding = preset(&dir).build().unwrap();
        let chat = coding.conversation(model.clone(), store.clone(), LogId::new("", "chat"));
        chat.await.unwrap()
    };

    assert!(open().await.send("One.").await.unwrap().status.is_ok());
    let chat = open().await;
    assert!(chat.send("Two.").await.unwrap().status.is_ok());
    assert_eq!(holding(&chat.history().await.unwrap(), "Use pnpm."), [0]);

    chat.rewind(chat.tasks()[0].id).await.unwrap();
    assert!(chat.send("Three.").await.unwrap().status.is_ok());
    assert_eq!(holding(&chat.history().await.unwrap(), "Use pnpm."), [0]);

    write(dir.path(), "web/AGENTS.md", "Use bun.");
    assert!(chat.send("Four.").await.unwrap().status.is_ok());
    assert_eq!(holding(&chat.history().await.unwrap(), "Use bun."), [1]);
}

#[tokio::test]
async fn a_file_that_the_rules_hide_is_not_shown() {
    let rules = Rules::allow_all().deny(Rule::read("web/AGENTS.md").unwrap());
    let dir = nested();
    let history = run(
        preset(&dir).with_rules(rules),
        &calling([read("web/ui/b.txt")]),
    )
    .await
    .history;
    assert_eq!(holding(&history, "Use pnpm."), [0; 0]);
    assert_eq!(holding(&history, "Use tabs."), [0]);
}

#[tokio::test]
async fn one_switch_takes_no_instruction_from_the_workspace() {
    let dir = project(&[
        ("AGENTS.md", "CANARY"),
        ("web/AGENTS.md", "CANARY"),
        ("web/a.txt", "a"),
        (
            ".agents/skills/x/SKILL.md",
            "---\nname: x\ndescription: CANARY\n---\nCANARY",
        ),
    ]);
    let model = ScriptedProvider::new()
        .call("read_skill", json!({"name": "x"}))
        .call("explore", json!({"task": "Look."}))
        .call("read_file", json!({"path": "web/a.txt"}))
        .say("Seen.")
        .call("read_file", json!({"path": "web/a.txt"}))
        .say("Done.");
    let history = run(preset(&dir).without_workspace_instructions(), &model)
        .await
        .history;
    assert_eq!(
        results(&history)[0].error().unwrap().as_str(),
        "unknown_tool"
    );
    assert_eq!(model.requests().len(), 6);
    assert!(!format!("{:?}", model.requests()).contains("CANARY"));
}

#[tokio::test]
async fn the_prompt_holds_nothing_that_the_rules_hide() {
    let dir = project(&[
        ("private/notes.md", "CANARY"),
        (".agents/skills/x/SKILL.md", "---\ndescription: CANARY\n---"),
        (
            ".agents/skills/y/SKILL.md",
            "---\ndescription: Open to all.\n---",
        ),
    ]);
    symlink("private/notes.md", dir.path().join("AGENTS.md")).unwrap();
    let rules = "deny = [{ read = 'private' }]\nask = [{ read = '.agents/skills/x' }]";
    let preset = preset(&dir).with_rules(rules.parse().unwrap());
    let prompt = system_prompt(preset.clone()).await;
    assert!(
        !prompt.contains("CANARY") && prompt.contains("Open to all."),
        "{prompt}"
    );
    assert_eq!(preset.build().unwrap().skipped().len(), 2);
}

#[tokio::test]
#[ignore = "needs the sandbox's kernel features"]
async fn a_command_brings_no_file_that_the_rules_hide() {
    let dir = project(&[
        ("private/notes.md", "CANARY"),
        ("web/ui/AGENTS.md", "Use tabs."),
    ]);
    symlink("../private/notes.md", dir.path().join("web/AGENTS.md")).unwrap();
    let preset = CodingPreset::open(&dir).unwrap().accept_container();
    let rules = Rules::allow_all().deny(Rule::read("private").unwrap());
    let model = calling([("run_shell", json!({"command": "ls web/ui"}))]);
    let history = run(preset.with_rules(rules), &model).await.history;
    assert_eq!(holding(&history, "CANARY"), [0; 0]);
    assert_eq!(holding(&history, "Use tabs."), [0]);
}

#[tokio::test]
async fn the_switch_takes_the_instructions_out_of_a_reopened_conversations_prompt() {
    let dir = project(&[("AGENTS.md", "CANARY")]);
    let store = Arc::new(MemoryStore::new());
    let heard = async |preset: CodingPreset| {
        let model = calling([]);
        let coding = preset.build().unwrap();
        let chat = coding.conversation(model.clone(), store.clone(), LogId::new("acme", "a"));
        _ = chat.await.unwrap().send("Go.").await.unwrap();
        format!("{:?}", model.requests())
    };
    assert!(heard(preset(&dir)).await.contains("CANARY"));
    assert!(
        !heard(preset(&dir).without_workspace_instructions())
            .await
            .contains("CANARY")
    );
}
