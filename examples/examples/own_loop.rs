//! A host's own loop over `Run`, with the whole run stored as JSON between steps, as a workflow engine would.

use std::time::Instant;

use agent_core::run::{Run, Step};
use agent_core::testing::ScriptedProvider;
use agent_core::{CancellationToken, Provider, Toolbox};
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

    let mut run = Run::new("What do my notes say about plants?");
    run.check_model(&model.info(run.settings()));
    model.register_secrets(toolbox.redactor());

    let (clock, cancel) = (Instant::now(), CancellationToken::new());
    let mut stored = serde_json::to_string(&run)?;
    let outcome = loop {
        let mut run: Run = serde_json::from_str(&stored)?;
        match run.step(toolbox.specs(), clock.elapsed()) {
            Step::Ask(request) => {
                eprintln!(
                    "asking the model about {} message(s)",
                    request.messages.len()
                );
                let reply = model.complete(request, &mut |_| {}).await;
                run.replied(reply);
            }
            // A durable host stores the run here too, so that a crash cannot make it repeat a call.
            Step::Call(calls) => {
                for pending in calls {
                    eprintln!("calling {}", pending.call().name);
                    run.answered(toolbox.answer(pending, &cancel).await);
                }
            }
            Step::Done => break run.into_outcome(),
        }
        stored = serde_json::to_string(&run)?;
    };
    println!(
        "{} after {} turns: {}",
        outcome.status.name(),
        outcome.turns,
        outcome.text
    );
    Ok(())
}
