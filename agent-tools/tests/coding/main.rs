//! The coding preset and its parts.
#![cfg(feature = "coding")]

mod agents_md;
mod asking;
mod preset;
mod skills;
mod todos;

use std::path::Path;

use agent_core::Outcome;
use agent_core::message::{Message, ToolResult};
use agent_core::testing::ScriptedProvider;
use agent_tools::coding::CodingPreset;
use serde_json::Value;
use tempfile::TempDir;

fn project(files: &[(&str, &str)]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (path, text) in files {
        write(dir.path(), path, text);
    }
    dir
}

fn write(root: &Path, path: &str, content: impl AsRef<[u8]>) {
    let path = root.join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

/// The preset as far as it needs nothing of the kernel.
fn preset(dir: &TempDir) -> CodingPreset {
    CodingPreset::open(dir).unwrap().without_shell()
}

/// A model that makes these calls, one a turn, and then stops.
fn calling<const N: usize>(calls: [(&str, Value); N]) -> ScriptedProvider {
    let call = |model: ScriptedProvider, (tool, arguments)| model.call(tool, arguments);
    calls
        .into_iter()
        .fold(ScriptedProvider::new(), call)
        .say("Done.")
}

async fn run(preset: CodingPreset, model: &ScriptedProvider) -> Outcome {
    let outcome = preset.agent(model.clone()).unwrap().run("Go.").await;
    assert!(outcome.status.is_ok(), "{}", outcome.status);
    outcome
}

fn results(history: &[Message]) -> Vec<ToolResult> {
    let result = |message: &Message| match message {
        Message::Tool(result) => Some(result.clone()),
        _ => None,
    };
    history.iter().filter_map(result).collect()
}

/// Which of the results hold `text`.
fn holding(history: &[Message], text: &str) -> Vec<usize> {
    let results = results(history).into_iter().enumerate();
    let holding = results.filter(|(_, result)| result.text().contains(text));
    holding.map(|(index, _)| index).collect()
}

async fn system_prompt(preset: CodingPreset) -> String {
    let model = calling([]);
    _ = run(preset, &model).await;
    model.requests().remove(0).system.unwrap()
}
