//! No agent is taken to know what another was shown.

use agent_core::message::Message;
use agent_core::testing::ScriptedProvider;
use agent_core::toolbox::{Proposal, Verdict};
use agent_core::{Agent, Outcome, SubAgent};
use serde_json::{Value, json};

use crate::Project;

fn writing(content: &str) -> Value {
    json!({"path": "notes.txt", "content": content})
}

/// An agent that delegates one write, and then goes on as `rest` says.
fn agent(project: &Project, rest: impl FnOnce(ScriptedProvider) -> ScriptedProvider) -> Agent {
    let writer = ScriptedProvider::new()
        .call("write_file", writing("sub-agent\n"))
        .say("Written.");
    let toolbox = project
        .toolbox
        .clone()
        .with_tool(SubAgent::new("delegate", "Works.", writer));
    let model = ScriptedProvider::new().call("delegate", json!({"task": "Write the notes."}));
    Agent::new(rest(model).say("Done.")).with_toolbox(toolbox.unwrap())
}

fn last_result(outcome: &Outcome) -> String {
    let mut texts = outcome.history.iter().filter_map(|message| match message {
        Message::Tool(result) => Some(result.model_text().into_owned()),
        _ => None,
    });
    texts.next_back().unwrap()
}

#[tokio::test]
async fn a_parent_does_not_overwrite_a_sub_agents_change_to_a_file_that_it_read_before() {
    let project = Project::new();
    project.put("notes.txt", "user\n");
    let reader = ScriptedProvider::new()
        .call("read_file", json!({"path": "notes.txt"}))
        .say("Read.");
    let earlier = Agent::new(reader)
        .with_toolbox(project.toolbox.clone())
        .run("Read.")
        .await;

    let agent = agent(&project, |model| {
        model.call("write_file", writing("parent\n"))
    });
    let outcome = agent
        .drive(agent.new_run("Write.").with_history(earlier.history))
        .await;

    assert!(last_result(&outcome).contains("has changed since you last read"));
    assert_eq!(project.text("notes.txt"), "sub-agent\n");
}

#[tokio::test]
async fn a_sub_agents_question_has_its_diff_and_goes_stale_like_any_other() {
    for is_touched in [false, true] {
        let project = Project::new();
        project.put("notes.txt", "user\n");
        let agent = agent(&project, |model| model);
        let asks = |call: &Proposal| match call.tool.is_sub_agent() {
            true => Verdict::Pass,
            false => Verdict::Ask("It writes.".into()),
        };
        let agent = agent
            .clone()
            .with_toolbox(agent.toolbox().clone().with_policy("asks", asks));
        let mut run = *agent.run("Write.").await.suspended.unwrap();
        let request = run.waiting().remove(0);
        assert!(
            request
                .preview
                .unwrap()
                .as_str()
                .contains("-user\n+sub-agent\n")
        );

        if is_touched {
            project.put("notes.txt", "user again\n");
        }
        run.approve(&request.call.id).unwrap();
        assert!(agent.drive(run).await.status.is_ok());
        assert_eq!(
            project.text("notes.txt"),
            if is_touched {
                "user again\n"
            } else {
                "sub-agent\n"
            }
        );
    }
}
