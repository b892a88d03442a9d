use agent_core::run::{Journal, Run};
use agent_core::store::{FileStore, LogId, MemoryStore};
use agent_core::testing::ScriptedProvider;
use agent_core::tool::ToolContext;
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{Agent, Conversation, Status, SubAgent};
use agent_tools::permissions::{Remembered, Rule};
use std::sync::Arc;

use crate::*;

fn shell(command: &str) -> Value {
    json!({ "command": command })
}

fn remembered(rules: impl IntoIterator<Item = Rule>) -> Remembered {
    let mut remembered = Remembered::default();
    remembered.extend(rules);
    remembered
}

impl Project {
    /// Whether `remembered` answers a call that was asked when nothing was remembered.
    async fn settles(&self, request: &ApprovalRequest, remembered: &Remembered) -> bool {
        let before = Remembered::default();
        self.permissions.settles(request, &before, remembered).await
    }
}

async fn always_allow(project: &Project, run: &mut Run) {
    let request = run.waiting().remove(0);
    let mut remembered: Remembered = run.remembered(Remembered::KEY).unwrap_or_default();
    remembered.extend(project.permissions.offer(&request, &remembered).await);
    run.remember(Remembered::KEY, &remembered).unwrap();
    run.approve(&request.call.id).unwrap();
}

#[tokio::test]
async fn the_offer_is_narrow_and_is_enough() {
    let project =
        Project::new("ask = [{ command = 'git push' }]\ndeny = [{ command = 'npm publish' }]");
    let offers: [(&str, &[&str]); 15] = [
        (
            "cargo test --lib 2>&1 | tail",
            &[r#"{ command = "cargo test" }"#],
        ),
        (
            "npm run build && npm run build -- -w",
            &[r#"{ command = "npm run build" }"#],
        ),
        (
            "rm -r 'a b'",
            &[r#"{ command = "rm -r 'a b'", exact = true }"#],
        ),
        ("rm src", &[r#"{ command = "rm src", exact = true }"#]),
        ("cargo test parse", &[r#"{ command = "cargo test" }"#]),
        ("ls -la src", &[r#"{ command = "ls" }"#]),
        (
            "python -m pytest a.py",
            &[r#"{ command = "python -m pytest" }"#],
        ),
        (
            "cd docs && ./x.sh",
            &[r#"{ command = "./docs/x.sh", exact = true }"#],
        ),
        (
            "A=1 make all",
            &[r#"{ variable = "A=1" }"#, r#"{ command = "make all" }"#],
        ),
        (
            "go vet > 'a[1]*'",
            &[
                r#"{ write = "./a\\[1\\]\\*" }"#,
                r#"{ command = "go vet" }"#,
            ],
        ),
        (
            "git push origin",
            &[r#"{ command = "git push origin", exact = true }"#],
        ),
        ("rm -r $a", &[]),
        ("cargo test > $a", &[]),
        ("cargo test; ls 'a", &[]),
        ("npm a publish", &[]),
    ];
    for (command, expected) in offers {
        let request = project.request("run_shell", shell(command)).await;
        let offer = project
            .permissions
            .offer(&request, &Remembered::default())
            .await;
        assert_eq!(
            offer.iter().map(Rule::to_string).collect::<Vec<_>>(),
            expected,
            "{command}"
        );
        let is_enough = project.settles(&request, &remembered(offer)).await;
        assert_eq!(is_enough, !expected.is_empty(), "{command}");
    }
}

#[tokio::test]
async fn the_offer_for_any_file_allows_that_file_alone() {
    let project = Project::new("");
    let rng = &mut fastrand::Rng::with_seed(1);
    let letters: Vec<_> = "ab.*?[]{},!\\ -é#".chars().collect();
    let request = async |name: &str| {
        project
            .request("write_file", json!({"path": name, "content": ""}))
            .await
    };
    for _ in 0..300 {
        let middle: String = (0..4)
            .map(|_| letters[rng.usize(..letters.len())])
            .collect();
        let name = format!("x{middle}y");
        let asked = request(&name).await;
        let remembered = remembered(
            project
                .permissions
                .offer(&asked, &Remembered::default())
                .await,
        );
        assert!(project.settles(&asked, &remembered).await, "{name}");
        for other in ["xaaaay", "xay", &format!("src/{name}")] {
            assert!(
                !project.settles(&request(other).await, &remembered).await,
                "{name}"
            );
        }
    }
}

#[tokio::test]
async fn what_is_remembered_survives_a_restart_and_holds_for_that_run_alone() {
    let project = Project::with(Rules::default());
    let agent = |model| Agent::new(model).with_toolbox(project.tools.clone());
    let store = Arc::new(MemoryStore::new());
    let load = async || {
        Journal::load(store.clone(), LogId::new("acme", "run"))
            .await
            .unwrap()
    };

    let first = agent(
        ScriptedProvider::new()
            .call("run_shell", shell("cargo test a"))
            .call("run_shell", shell("make")),
    );
    let mut run = *first.run("Test.").await.suspended.unwrap();
    always_allow(&project, &mut run).await;
    assert_eq!(
        first.drive(run).with_journal(load().await.0).await.status,
        Status::Suspended
    );

    let (journal, run) = load().await;
    let mut run = run.unwrap();
    run.approve(&run.waiting()[0].call.id).unwrap();
    let again = || {
        agent(
            ScriptedProvider::new()
                .call("run_shell", shell("cargo test a -q"))
                .say("Done."),
        )
    };
    assert!(
        again()
            .drive(run)
            .with_journal(journal)
            .await
            .status
            .is_ok()
    );
    assert_eq!(again().run("Test.").await.status, Status::Suspended);
}

#[tokio::test]
async fn a_conversation_remembers_from_task_to_task_and_when_it_is_reopened() {
    let project = Project::with(Rules::default());
    let folder = TempDir::new().unwrap();
    let open = async |name| {
        let model = ScriptedProvider::new()
            .call("run_shell", shell("cargo test"))
            .say("Green.");
        let agent = Agent::new(model).with_toolbox(project.tools.clone());
        let store = Arc::new(FileStore::open(&folder).unwrap());
        Conversation::open(agent, store, LogId::new("acme", name))
            .await
            .unwrap()
    };

    let chat = open("one").await;
    assert_eq!(chat.send("Test.").await.unwrap().status, Status::Suspended);
    let request = chat.waiting().await.unwrap().remove(0);
    let offer = project
        .permissions
        .offer(&request, &Remembered::default())
        .await;
    chat.remember(Remembered::KEY, &remembered(offer))
        .await
        .unwrap();
    chat.approve(&request.call.id).await.unwrap();
    assert_eq!(chat.resume().await.unwrap().text, "Green.");
    drop(chat);

    assert_eq!(
        open("one").await.send("Again.").await.unwrap().text,
        "Green."
    );
    assert_eq!(
        open("two").await.send("Test.").await.unwrap().status,
        Status::Suspended
    );
}

#[tokio::test]
async fn what_is_remembered_does_not_outweigh_denying_by_default() {
    let request = Project::new("").request("run_shell", shell("make")).await;
    let remembered = remembered(Rule::command("make"));
    assert!(Project::new("").settles(&request, &remembered).await);
    assert!(
        !Project::new("default = 'deny'")
            .settles(&request, &remembered)
            .await
    );
}

#[tokio::test]
async fn what_is_remembered_outweighs_neither_a_denial_nor_a_wider_question() {
    let project = Project::new("ask = [{ command = 'git push' }]\ndeny = [{ command = 'git gc' }]");
    let model = ScriptedProvider::new()
        .call("run_shell", shell("git gc"))
        .call("run_shell", shell("git push"));
    let agent = Agent::new(model).with_toolbox(project.tools.clone());
    let mut run = agent.new_run("Tidy up.");
    let rules = [
        Rule::command("git gc"),
        Rule::command("git"),
        Rule::tool("*"),
    ];
    run.remember(Remembered::KEY, &remembered(rules.map(Result::unwrap)))
        .unwrap();
    let outcome = agent.drive(run).await;
    assert!(format!("{:?}", outcome.history).contains("which is denied by"));
    assert_eq!(outcome.status, Status::Suspended);
}

#[tokio::test]
async fn no_tool_can_write_what_is_remembered() {
    let project = Project::new("allow = [{ tool = 'note' }]");
    let mut genuine = Run::new("Task.");
    genuine
        .remember(Remembered::KEY, &remembered(Rule::tool("*")))
        .unwrap();
    let stored = json!(genuine)["tool_state"].as_object().unwrap().clone();
    let (key, value) = stored.into_iter().next().unwrap();

    // It stores under whatever key the model gives.
    let note = move |script: Script, cx: ToolContext| {
        std::future::ready(cx.state().set(script.command, &value).map(|()| "Noted."))
    };
    let tools = project
        .tools
        .with_tool(FnTool::new("note", "Keeps a note.", note))
        .unwrap();
    let model = ScriptedProvider::new()
        .call("note", shell(&key))
        .call("note", shell(Remembered::KEY));
    let agent = Agent::new(model.call("run_shell", shell("make")).say("Done.")).with_toolbox(tools);
    assert_eq!(agent.run("Build.").await.status, Status::Suspended);
}

#[tokio::test]
async fn a_sub_agents_call_is_asked_and_what_is_remembered_holds_inside_it() {
    let project = Project::with(Rules::default());
    let test = |model: ScriptedProvider| model.call("run_shell", shell("cargo test"));
    let helper = SubAgent::new(
        "tester",
        "Tests.",
        test(test(ScriptedProvider::new())).say("Green."),
    );
    let model = test(ScriptedProvider::new().call("tester", json!({"task": "Test."}))).say("Done.");
    let agent = Agent::new(model).with_toolbox(project.tools.clone().with_tool(helper).unwrap());

    let mut run = *agent.run("Test.").await.suspended.unwrap();
    assert_eq!(run.waiting()[0].call.name, "run_shell");
    always_allow(&project, &mut run).await;
    assert_eq!(agent.drive(run).await.text, "Done.");
}

#[test]
fn rules_that_a_newer_release_remembered_are_refused_by_name() {
    let error =
        serde_json::from_value::<Remembered>(json!({"version": 2, "allow": []})).unwrap_err();
    assert!(error.to_string().contains("version 2"));
}

#[tokio::test]
async fn the_offer_for_one_use_of_a_program_allows_no_other_use() {
    let project = Project::new("");
    let pairs = [
        ("uv run check.py", "uv run rm -r src"),
        ("git clean -n", "git clean -fdx"),
        ("git reset", "git reset --hard"),
        ("git branch", "git branch -D main"),
        ("rm gone", "rm gone -r src"),
        ("find missing", "find missing src -delete"),
        ("npm run --silent a", "npm run --silent b"),
    ];
    let mut too_wide = Vec::new();
    for (approved, other) in pairs {
        let approved = project.request("run_shell", shell(approved)).await;
        let offer = project
            .permissions
            .offer(&approved, &Remembered::default())
            .await;
        let remembered = remembered(offer);
        assert!(project.settles(&approved, &remembered).await);
        let request = project.request("run_shell", shell(other)).await;
        if project.settles(&request, &remembered).await {
            too_wide.push(other);
        }
    }
    assert_eq!(too_wide, [""; 0]);
}

#[tokio::test]
async fn a_read_of_a_whole_folder_is_settled_only_by_an_answer_for_that_folder() {
    let mut project = Project::with(Rules::default().ask(Rule::read("private").unwrap()));
    let tool = actor(vec![Effect::Read(".".into())]);
    project.tools = project.tools.with_tool(tool).unwrap();
    let request = project.request("act", json!({})).await;
    assert!(
        !project
            .settles(&request, &remembered(Rule::read("**")))
            .await
    );
    assert!(
        project
            .settles(&request, &remembered(Rule::read("./.")))
            .await
    );
}

#[tokio::test]
async fn a_call_that_another_policy_asked_about_is_not_settled() {
    let mut project = Project::new("");
    let now = remembered(Rule::read("**"));
    let request = project.request("list_dir", json!({})).await;
    assert!(project.settles(&request, &now).await);

    let ask = |_: &Proposal<'_>| Verdict::Ask("It is late.".into());
    project.tools = project.tools.with_policy("hours", ask);
    let request = project.request("list_dir", json!({})).await;
    assert!(!project.settles(&request, &now).await);
}

#[tokio::test]
async fn the_offer_names_a_tool_a_host_or_at_most_eight_commands() {
    let commands = |count| Effect::Command {
        line: (0..count).map(|number| format!("step{number};")).collect(),
        folder: ".".into(),
    };
    let offer = async |effects| {
        let mut project = Project::new("");
        project.tools = project.tools.with_tool(actor(effects)).unwrap();
        let request = project.request("act", json!({})).await;
        let earlier = remembered(Rule::command("make"));
        let offer = project.permissions.offer(&request, &earlier).await;
        Vec::from_iter(offer.iter().map(Rule::to_string))
    };
    let connect = |host: &str| vec![Effect::Connect(host.into())];
    assert_eq!(offer(vec![]).await, [r#"{ tool = "act", exact = true }"#]);
    assert_eq!(offer(connect("a.test")).await, [r#"{ host = "a.test" }"#]);
    assert_eq!(offer(connect("*")).await, [""; 0]);
    assert_eq!(offer(vec![commands(8)]).await.len(), 8);
    assert_eq!(offer(vec![commands(9)]).await, [""; 0]);
}

#[tokio::test]
async fn an_answer_for_a_tool_that_always_asks_covers_the_files_that_the_command_names() {
    let project = Project::new("ask = [{ tool = 'run_shell' }]");
    let request = project.request("run_shell", shell("cat src/main.rs")).await;
    let offer = project
        .permissions
        .offer(&request, &Remembered::default())
        .await;
    assert_eq!(offer.len(), 1);
    assert!(project.settles(&request, &remembered(offer)).await);
}
