//! A group in the coding preset.

use agent_core::Status;
use agent_core::message::Message;
use agent_core::testing::ScriptedProvider;
use agent_tools::coding::CodingPreset;
use agent_tools::mcp::McpServers;
use agent_tools::permissions::{Rule, Rules};
use serde_json::json;

use crate::{Host, PATIENCE, assert_has, server};

#[tokio::test]
async fn a_sub_agent_searches_freely_and_the_rules_judge_what_it_finds() {
    let host = Host::new();
    let many: String = (0..200).map(|n| format!("tool{n} ")).collect();
    let env = json!({"TOOLS": many + "list_invoices pay_invoice", "V1": "${API_KEY}"});
    let config = host.config(json!({"shop": server(json!({"env": env}))}));
    let servers = McpServers::builder(config).configure_stdio(|_, it| it.startup_timeout(PATIENCE));
    let coding = CodingPreset::in_sandbox(&host.sandbox)
        .with_mcp_servers(servers)
        .with_rules(Rules::default().allow(Rule::tool("shop__list_*").unwrap()))
        .build()
        .unwrap();
    assert!(coding.mcp_servers().unwrap().ready().await.is_empty());

    let model = ScriptedProvider::new()
        .call("delegate", json!({"task": "Pay."}))
        .call("search_tools", json!({"query": "invoices"}))
        .call("shop__list_invoices", json!({}))
        .call("shop__pay_invoice", json!({"number": 7}));
    let outcome = coding.agent(model.clone()).unwrap().run("Go.").await;

    assert_eq!(outcome.status, Status::Suspended);
    let call = outcome.suspended.unwrap().waiting().remove(0).call;
    assert_eq!(call.name, "shop__pay_invoice");
    assert_eq!(call.arguments.to_value(), json!({"number": 7}));
    let last = model.requests().pop().unwrap();
    let offered = last
        .tools
        .iter()
        .filter(|tool| tool.name.starts_with("shop"));
    assert_eq!(offered.count(), 2);
    let Some(Message::Tool(listed)) = last.messages.last() else {
        panic!("{last:?}")
    };
    assert_has(listed.text(), "|[REDACTED],");
}
