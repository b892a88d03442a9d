//! An agent fixes a bug in a temporary project, with no key and no network.

use agent_core::audit::MemorySink;
use agent_core::testing::ScriptedProvider;
use agent_core::{Agent, ToolExecutor, Toolbox, Update};
use agent_jail::fs::Jail;
use agent_jail::process::{Sandbox, Trust};
use agent_tools::command::{CommandSettings, run_command};
use agent_tools::files::FileTools;
use serde_json::json;

const MANIFEST: &str =
    "[package]\nname = \"stats\"\nedition = \"2021\"\n\n[lib]\ndoctest = false\n";
const SOURCE: &str = "\
pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / (values.len() + 1) as f64
}

#[test]
fn mean_of_three() {
    assert_eq!(mean(&[1.0, 2.0, 6.0]), 3.0);
}
";

#[tokio::main]
async fn main() -> examples::Result<()> {
    println!(
        "The model here is scripted, and all else is real. For a real model: \
         cargo run --example agent -- --provider ollama --model qwen3 \"Summarise README.md\""
    );
    let home = tempfile::tempdir()?;
    std::fs::write(home.path().join("diary.txt"), "Not for agents.\n")?;
    std::fs::create_dir(home.path().join("stats"))?;
    let jail = Jail::open(home.path().join("stats"))?;
    jail.write("Cargo.toml", MANIFEST)?;
    jail.write("src/lib.rs", SOURCE)?;

    let cargo = sandboxed_cargo(&jail)
        .inspect_err(|why| println!("\nLeft out: running the test, as {why}"))
        .ok();
    let model = script(cargo.is_some());
    let (files, audit) = (FileTools::new(jail), MemorySink::new());
    let toolbox = Toolbox::new()
        .with_tools(files.all())?
        .with_tools(cargo)?
        .with_audit(audit.clone());
    let checkpoint = files.checkpoint();

    println!("\n== Events");
    let show = |update| {
        if let Update::Event(event) = update {
            println!("{event}");
        }
    };
    let outcome = Agent::new(model)
        .with_toolbox(toolbox)
        .run("Fix the failing test.")
        .on_update(show)
        .await;

    print!("\n== Diff\n{}", files.diff(&checkpoint).await?);
    println!("\n== Audit records");
    for record in audit.records() {
        println!("{}", serde_json::to_string(&record)?);
    }
    println!(
        "\nOutcome: {} after {} turns",
        outcome.status.name(),
        outcome.turns
    );
    if outcome.status.is_ok() {
        Ok(())
    } else {
        Err(outcome.status.to_string().into())
    }
}

fn sandboxed_cargo(jail: &Jail) -> examples::Result<impl ToolExecutor + use<>> {
    let sandbox = examples::sandbox(Sandbox::builder(jail))?;
    Ok(run_command(
        &sandbox,
        CommandSettings::default()
            .allow(["cargo"])
            .with_trust(Trust::UserRuntime),
    )?)
}

fn script(can_test: bool) -> ScriptedProvider {
    let test = |model: ScriptedProvider| match can_test {
        true => model.call(
            "run_command",
            json!({"command": "cargo", "args": ["test", "--quiet"]}),
        ),
        false => model,
    };
    let fix =
        json!({"path": "src/lib.rs", "old_text": "(values.len() + 1)", "new_text": "values.len()"});
    let model = test(ScriptedProvider::new())
        .call("read_file", json!({"path": "src/lib.rs"}))
        .call("read_file", json!({"path": "../diary.txt"}))
        .call("edit_file", fix);
    test(model).say("`mean` divided by one more than the count. It now divides by the count.")
}
