//! Runs the benchmark's task with rig: `rig-baseline BASE_URL TURNS RESULT`.
//!
//! Prints the CPU time of the run in microseconds, then the final answer.

use std::convert::Infallible;
use std::error::Error;
use std::time::Duration;

use rig_agent::prelude::*;
use rig_agent::tool::ToolContext;
use rig_core::providers::openai::OpenAIConfig;
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};

struct Lookup(String);

#[derive(serde::Deserialize)]
struct Page {
    page: usize,
}

impl Tool for Lookup {
    const NAME: &'static str = "lookup";
    type Args = Page;
    type Output = String;
    type Error = Infallible;

    fn description(&self) -> String {
        "Returns one page.".into()
    }

    fn parameters(&self) -> Value {
        json!({"type": "object", "properties": {"page": {"type": "integer"}}, "required": ["page"]})
    }

    async fn call(&self, _: &mut ToolContext, Page { page }: Page) -> Result<String, Infallible> {
        Ok(format!("{page}\n{}", self.0))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [url, turns, result] =
        <[String; 3]>::try_from(arguments).or(Err("give BASE_URL TURNS RESULT"))?;
    let model = OpenAIConfig::new("unused")
        .with_base_url(url)
        .client()
        .chat("gpt-4o");
    let agent = AgentBuilder::new(model).tool(Lookup(result)).build();

    let cpu = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
    let before = cpu()?;
    let response = agent
        .prompt("Read every page.")
        .max_turns(turns.parse()?)
        .await?;
    println!("{} {}", (cpu()? - before).as_micros(), response.output());
    Ok(())
}
