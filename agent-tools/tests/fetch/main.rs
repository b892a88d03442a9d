//! `web_fetch` against servers on loopback: 127.0.0.2 plays the public internet, 127.0.0.1 the private network.
#![cfg(feature = "fetch")]

mod article;
mod bodies;
mod guard;
mod html;
mod isolated;
mod paging;
mod redirects;
mod settings;

use std::collections::HashMap;
use std::net::IpAddr;

use agent_core::tool::{FnTool, ToolContext, ToolError, ToolExecutor, ToolOutput};
use agent_jail::net::{NetGuard, NetPolicy};
use agent_tools::fetch::{FetchSettings, web_fetch};
use serde_json::{Value, json};
use test_support::{Response, Server, ServerBuilder};

const PUBLIC: [u8; 4] = [127, 0, 0, 2];
const PRIVATE: [u8; 4] = [127, 0, 0, 1];

type Outcome = Result<ToolOutput, ToolError>;

fn public() -> ServerBuilder {
    Server::builder().ip(PUBLIC)
}

fn policy() -> NetPolicy {
    NetPolicy::default().exempt_range(IpAddr::from(PUBLIC).into())
}

fn guard(policy: NetPolicy) -> NetGuard {
    let names = [
        ("public.test", PUBLIC),
        ("other.test", PUBLIC),
        ("private.test", PRIVATE),
        ("proxy.test", PRIVATE),
    ];
    NetGuard::new(policy).with_resolver(HashMap::from(
        names.map(|(name, ip)| (name.to_owned(), IpAddr::from(ip))),
    ))
}

/// The defaults, with time to spare for a busy machine.
fn patient() -> FetchSettings {
    FetchSettings::default().with_timeout(std::time::Duration::from_secs(120))
}

fn tool(settings: FetchSettings) -> FnTool {
    web_fetch(guard(policy()), settings).unwrap()
}

async fn call(tool: &FnTool, arguments: Value, cx: ToolContext) -> Outcome {
    tool.execute(serde_json::from_value(arguments).unwrap(), cx)
        .await
}

async fn get(tool: &FnTool, url: &str) -> Outcome {
    call(tool, json!({ "url": url }), ToolContext::default()).await
}

/// Fetches one response from a server of its own.
async fn fetch(response: Response) -> Outcome {
    get(&tool(patient()), &public().queue([response]).url("/")).await
}

fn head(output: &ToolOutput) -> &str {
    output.text.split_once("\n\n").unwrap().0
}

fn page(output: &ToolOutput) -> &str {
    output.text.split_once("\n\n").unwrap().1
}

#[track_caller]
fn assert_fails(outcome: Outcome, code: &str, saying: &str) -> ToolOutput {
    let error = outcome.unwrap_err();
    assert!(
        error.code.as_str() == code && error.output.text.contains(saying),
        "{error}"
    );
    error.output
}
