//! Engines and tools from a file: `config [FILE [TASK [ENGINE]]]`.
//!
//! With no task it lists the engines of the file, or of `config.toml` beside this one, and contacts no server.
//! With one, an engine does it in the working directory.

use std::process::ExitCode;

use agent_core::Toolbox;
use agent_core::text::without_values;
use agent_jail::fs::Jail;
use agent_jail::process::Sandbox;
use agent_providers::config::{Config, Engines};
use agent_tools::config::ToolsConfig;
use examples::Result;

#[tokio::main]
async fn main() -> ExitCode {
    run().await.unwrap_or_else(examples::fail)
}

async fn run() -> Result<ExitCode> {
    let mut arguments = std::env::args().skip(1);
    let text = match arguments.next() {
        Some(file) => std::fs::read_to_string(&file).map_err(|error| format!("{file}: {error}"))?,
        None => include_str!("config.toml").into(),
    };
    let engines = Engines::from_env(parse(&text)?)?;

    let Some(task) = arguments.next() else {
        for status in engines.status() {
            let tools = engines.get(&status.name)?.tools().names();
            println!("{}", serde_json::json!({"engine": status, "tools": tools}));
        }
        return Ok(ExitCode::SUCCESS);
    };
    let engine = arguments
        .next()
        .map_or_else(|| engines.default_engine(), |name| engines.get(&name))?;
    let outcome = engine.agent(toolbox(engine.tools())?).run(task).await;
    println!("{}", outcome.text);
    eprintln!("{}", outcome.status);
    Ok(if outcome.status.is_ok() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// On a syntax error the parser would quote the faulty line, which may hold a pasted key.
fn parse(text: &str) -> Result<Config<ToolsConfig>> {
    Ok(toml::from_str(text).map_err(|error| without_values(&error.to_string()))?)
}

fn toolbox(config: &ToolsConfig) -> Result<Toolbox> {
    let jail = Jail::open(".")?;
    let mut tools = config.builder(&jail);
    if config.needs_sandbox() {
        tools = tools.sandbox(&examples::sandbox(Sandbox::builder(&jail))?);
    }
    let tools = tools.build()?;
    tools
        .warnings()
        .iter()
        .for_each(|warning| eprintln!("warning: {warning}"));
    Ok(Toolbox::new().with_tools(tools)?)
}
