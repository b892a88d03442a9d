//! A tool and a provider of the host's own, and a typed answer.

use agent_core::message::{AssistantMessage, Message, ToolCall};
use agent_core::provider::{OnDelta, ProviderError, Reply, Request};
use agent_core::tool::{FnTool, ToolContext, ToolError};
use agent_core::{Agent, Provider, Toolbox, async_trait};
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Lookup {
    /// The product's name.
    product: String,
}

async fn count_stock(args: Lookup, _: ToolContext) -> Result<String, ToolError> {
    match args.product.as_str() {
        "bolt" => Ok("140".into()),
        other => Err(ToolError::new(
            "unknown_product",
            format!("There is no {other:?}. We stock: bolt."),
        )),
    }
}

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
struct Stock {
    count: u32,
}

/// Stands where a client of your own model server would: it asks about bolts, then reports what it heard.
struct Clerk;

#[async_trait]
impl Provider for Clerk {
    async fn complete(&self, request: Request<'_>, _: OnDelta<'_>) -> Result<Reply, ProviderError> {
        let turn = match request.messages.last() {
            Some(Message::Tool(result)) => {
                AssistantMessage::new(format!(r#"{{"count": {}}}"#, result.text()), vec![])
            }
            _ => AssistantMessage::new(
                "",
                vec![ToolCall::new("count_stock", json!({"product": "bolt"}))],
            ),
        };
        Ok(Reply::new("clerk-1", turn))
    }
}

#[tokio::main]
async fn main() -> examples::Result<()> {
    let tool = FnTool::new(
        "count_stock",
        "Counts a product in the warehouse.",
        count_stock,
    )
    .read_only();
    let agent = Agent::new(Clerk).with_toolbox(Toolbox::new().with_tool(tool)?);

    let (stock, outcome) = agent
        .run("How many bolts are left?")
        .output::<Stock>()
        .await;

    println!(
        "{} bolts",
        stock.ok_or_else(|| outcome.status.to_string())?.count
    );
    Ok(())
}
