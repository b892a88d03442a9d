//! A host's own loop over `Run`, with the whole run stored as JSON between steps, as a workflow engine would.

use std::time::Instant;

use agent_core::agent::Reporter;
use agent_core::run::{Run, Step};
use agent_core::testing::ScriptedProvider;
use agent_core::{CancellationToken, Provider, Toolbox, Update};
use agent_jail::fs::Jail;
use agent_tools::files::FileTools;
use serde_json::json;

#[tokio::main]
async fn main() -> examples::Result<()> {
    let project = tempfile::tempdir()?;
    std::fs::write(project.path().join("notes.txt"), "Water the plants.\n")?;
    let toolbox =
        Toolbox::new().with_tools(FileTools::new(Jail::open(project.path())?).read_only())?;
    let model = ScriptedProvider::new()
        .call("read_file", json!({"path": "notes.txt"}))
        .say("They need water.");
    let reporter = Reporter::new(toolbox.redactor()).with_listener(|update| {
        if let Update::Event(event) = update {
            eprintln!("{event}");
        }
    });

    let mut run = Run::new("What do my notes say about plants?");
    let info = model.info(run.settings());
    model.register_secrets(toolbox.redactor());
    run.bind(&toolbox)?;
    run.check_model(&info);
    reporter.started(&run, &info);

    let (clock, cancel) = (Instant::now(), CancellationToken::new());
    let mut stored = serde_json::to_string(&run)?;
    let outcome = loop {
        let mut run: Run = serde_json::from_str(&stored)?;
        run.bind(&toolbox)?;
        let tools = run.offered_specs(&toolbox);
        match run.step_for_review(&tools, clock.elapsed()) {
            Step::Ask(request) => match reporter.ask(&model, request, &cancel).await {
                Some(reply) => run.replied(reply),
                None => run.cancel(),
            },
            Step::Call(calls) => {
                for pending in calls {
                    reporter.calling(&pending);
                    let review = toolbox.admit(pending, &cancel).await;
                    reporter.reviewed(&review);
                    let Some(call) = run.reviewed(review) else {
                        continue;
                    };
                    // A durable host stores the run here too, so that a crash cannot make it repeat the call.
                    let answer = toolbox
                        .perform(call, &cancel, |update| reporter.pass_on(update))
                        .await;
                    reporter.answered(&answer);
                    run.answered(answer);
                }
            }
            Step::Done => break run.into_outcome(),
        }
        stored = serde_json::to_string(&run)?;
    };
    reporter.ended(&outcome);
    println!(
        "{} after {} turns: {}",
        outcome.status.name(),
        outcome.turns,
        outcome.text
    );
    Ok(())
}
