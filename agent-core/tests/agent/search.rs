//! Finding and loading tools among many.

use std::sync::{Arc, Mutex};

use agent_core::message::ToolCall;
use agent_core::store::{LogId, MemoryStore};
use agent_core::testing::ScriptedProvider;
use agent_core::tool::{FnTool, ToolSpec};
use agent_core::toolbox::{Proposal, SEARCH_TOOL, Verdict};
use agent_core::{Agent, Conversation, SubAgent, Toolbox};
use futures_util::FutureExt;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::approvals::ask_before_writing;
use crate::sources::{Shelf, call, names, reading, spec, stored};
use crate::support::{codes, paired_results, seeded, turn};

/// A name, a description and the names of the arguments.
const TOOLS: &str = "\
github__add_issue_comment | Add a comment to an existing issue. | owner repo issue_number body
github__create_issue | Open a new issue in a repository. | owner repo title labels assignees
github__list_issues | List the issues of a repository, with filters. | owner repo state
github__get_issue | Get the details of one issue. | owner repo issue_number
github__create_pull_request_review | Review a pull request. | owner repo pull_number
github__create_pull_request | Open a pull request. | owner repo head base
github__merge_pull_request | Merge a pull request. | owner repo pull_number
github__search_repositories | Search for GitHub repositories. | query
github__list_branches | List the branches of a repository. | owner repo
github__list_commits | List the commits of a branch. | owner repo sha
jira__createIssue | Creates a ticket in a project. | projectKey summary
jira__getIssueTransitions | Says which statuses a ticket can move to. | issueKey
slack__post_message | Post to a channel. | channel_id text
slack__list_channels | List public channels. | cursor
slack__search | Look through old messages. | query
db__query | Run a read-only SQL statement. | sql
db__describe-table | Give the columns of a table. | table
fs__delete_file | Delete a file. | path
fs__list_directory | List the entries of a directory. | path
web__getHTTPHeaders | Gives what a site answers. | url
web__shortenURLs | Makes links short. | urls
maps__geocode | Turn an address into coordinates. | address
maps__elevation | Give the height of a place. | latitude longitude
tenki__yoho | 明日の天気予報を調べます | city";

fn tool(line: &str) -> ToolSpec {
    let parts: Vec<_> = line.split(" | ").collect();
    let argument = |name: &str| (name.to_owned(), json!({"type": "string"}));
    let properties: serde_json::Map<_, _> = parts[2].split(' ').map(argument).collect();
    ToolSpec::new(
        parts[0],
        parts[1],
        json!({"type": "object", "properties": properties}),
    )
}

fn numbered(count: usize) -> impl Iterator<Item = ToolSpec> {
    let verbs = ["get", "list", "create", "update", "delete"];
    (0..count).map(move |n| {
        let verb = verbs[n % verbs.len()];
        spec(
            &format!("crm__{verb}_record{n}"),
            &format!("Will {verb} a record."),
        )
    })
}

fn shelf() -> Shelf {
    Shelf::of(numbered(500).chain(TOOLS.lines().map(tool)))
}

fn toolbox() -> Toolbox {
    Toolbox::new().with_source(shelf())
}

fn search(query: &str) -> ToolCall {
    ToolCall::new(SEARCH_TOOL, json!({"query": query}))
}

async fn found(toolbox: &Toolbox, query: &str) -> Vec<String> {
    let result = toolbox.call(&search(query)).await;
    assert_eq!(result.error(), None, "{}", result.text());
    let lines = result
        .text()
        .lines()
        .filter_map(|line| line.strip_prefix("- "));
    lines
        .map(|line| line.split(':').next().unwrap().to_owned())
        .collect()
}

/// What each request offered beside the search.
fn loaded(model: &ScriptedProvider) -> Vec<String> {
    let requests = model.requests();
    requests
        .iter()
        .map(|it| names(&it.tools[1..]).join(" "))
        .collect()
}

fn script(turns: impl IntoIterator<Item = Vec<ToolCall>>) -> ScriptedProvider {
    let add = |model: ScriptedProvider, calls| model.turn(turn(calls));
    turns
        .into_iter()
        .fold(ScriptedProvider::new(), add)
        .say("Done.")
}

async fn run(model: &ScriptedProvider, toolbox: Toolbox) {
    let outcome = Agent::new(model.clone())
        .with_toolbox(toolbox)
        .run("Go.")
        .await;
    assert!(outcome.status.is_ok(), "{}", outcome.status);
}

async fn send(chat: &Conversation, message: &str) {
    assert!(chat.send(message).await.unwrap().status.is_ok());
}

#[tokio::test]
async fn the_tool_that_is_meant_comes_first() {
    let toolbox = toolbox();
    for (query, meant) in [
        ("github create issue", "github__create_issue"),
        ("create a new GitHub issue", "github__create_issue"),
        ("jira create issue", "jira__createIssue"),
        ("creating tickets", "jira__createIssue"),
        ("comment on an issue", "github__add_issue_comment"),
        ("list issue", "github__list_issues"),
        ("create pull request", "github__create_pull_request"),
        ("merging", "github__merge_pull_request"),
        ("search repository", "github__search_repositories"),
        ("search repos", "github__search_repositories"),
        ("branch", "github__list_branches"),
        ("listCommits", "github__list_commits"),
        ("transition status", "jira__getIssueTransitions"),
        ("send a message to slack", "slack__post_message"),
        ("SQL", "db__query"),
        ("describe tables", "db__describe-table"),
        ("remove file", "fs__delete_file"),
        ("list folder", "fs__list_directory"),
        ("http header", "web__getHTTPHeaders"),
        ("shorten url", "web__shortenURLs"),
        ("latitude", "maps__elevation"),
        ("addresses", "maps__geocode"),
        ("天気", "tenki__yoho"),
        ("search", "slack__search"),
        ("CRM__GET_RECORD495", "crm__get_record495"),
    ] {
        let found = found(&toolbox, query).await;
        assert_eq!(
            found.first().map(String::as_str),
            Some(meant),
            "{query}: {found:?}"
        );
    }
}

#[tokio::test]
async fn exact_names_load_just_those_and_a_miss_names_the_servers() {
    let toolbox = toolbox();
    let mut both = found(&toolbox, "select: db__query, `merge_pull_request`").await;
    both.sort();
    assert_eq!(both, ["db__query", "github__merge_pull_request"]);
    for query in ["xylophone", "", "  ?! "] {
        let result = toolbox.call(&search(query)).await;
        assert!(
            result.text().starts_with("No tool matches"),
            "{}",
            result.text()
        );
        assert!(result.text().contains("crm, github, jira"));
    }
}

#[tokio::test]
async fn the_search_takes_over_past_the_threshold() {
    let offer = |toolbox: Toolbox, count| {
        let toolbox = toolbox.with_source(Shelf::of(numbered(count)));
        agent_core::run::Run::new("Go.").offered_specs(&toolbox)
    };
    assert_eq!(offer(Toolbox::new(), 50).len(), 50);
    let searching = offer(Toolbox::new(), 51);
    assert_eq!(names(&searching), [SEARCH_TOOL]);
    assert!(
        searching[0]
            .description
            .ends_with("There are tools for: crm.")
    );
    assert_eq!(
        offer(Toolbox::new().with_search_threshold(300), 300).len(),
        300
    );

    let own = FnTool::new(SEARCH_TOOL, "The host's.", |_: (), _| async { Ok("") });
    let beside = offer(Toolbox::new().with_tool(own).unwrap(), 51);
    assert_eq!(names(&beside), ["search_tools", "search_tools_"]);
}

#[test]
fn the_search_takes_over_from_a_few_large_tools_unless_the_host_set_a_number() {
    let offered = |toolbox: Toolbox, count| {
        let schema = json!({"type": "object", "description": "x".repeat(9_500)});
        let large = |n| ToolSpec::new(format!("wiki__t{n}"), "", schema.clone());
        let toolbox = toolbox.with_source(Shelf::of((0..count).map(large)));
        agent_core::run::Run::new("Go.")
            .offered_specs(&toolbox)
            .len()
    };
    assert_eq!(offered(Toolbox::new(), 10), 10);
    assert_eq!(offered(Toolbox::new(), 11), 1);
    assert_eq!(offered(Toolbox::new().with_search_threshold(50), 11), 11);
}

#[tokio::test]
async fn a_request_never_has_over_128_tools() {
    let fixed = (0..100).map(|n| FnTool::new(format!("t{n}"), "", |_: (), _| async { Ok("") }));
    let greedy = |verb| ToolCall::new(SEARCH_TOOL, json!({"query": verb, "limit": 999}));
    let model = script([vec![greedy("get"), greedy("list")], vec![greedy("delete")]]);
    let toolbox = toolbox().with_tools(fixed).unwrap();
    run(&model, toolbox).await;
    let sizes: Vec<_> = model.requests().iter().map(|it| it.tools.len()).collect();
    assert_eq!(sizes, [101, 128, 128]);
}

#[tokio::test]
async fn loaded_tools_keep_their_order_and_the_longest_unused_goes() {
    let model = script([
        vec![search("maps__geocode")],
        vec![search("db__query"), search("fs__delete_file")],
        vec![call("maps__geocode"), call("db__query")],
        vec![search("slack__search")],
    ]);
    let toolbox = toolbox().with_max_loaded_tools(3);
    let agent = Agent::new(model.clone()).with_toolbox(toolbox);
    assert!(agent.run("Go.").await.status.is_ok());
    let three = "maps__geocode db__query fs__delete_file";
    let last = "maps__geocode db__query slack__search";
    assert_eq!(loaded(&model), ["", "maps__geocode", three, three, last]);

    let other_user = script([]);
    let toolbox = agent.toolbox().clone();
    run(&other_user, toolbox).await;
    assert_eq!(loaded(&other_user), [""]);
}

#[tokio::test]
async fn a_tool_that_is_not_loaded_runs_only_with_its_own_arguments() {
    let judged = Arc::new(Mutex::new(Vec::new()));
    let seen = judged.clone();
    let note = move |call: &Proposal<'_>| {
        let arguments = Value::Object(call.preparation.arguments.clone());
        seen.lock()
            .unwrap()
            .push(format!("{} {arguments}", call.tool.name));
        Verdict::Pass
    };
    let shelf = shelf();
    let toolbox = Toolbox::new()
        .with_source(shelf.clone())
        .with_policy("note", note);
    let delete = |key: &str| vec![ToolCall::new("fs__delete_file", json!({key: "a"}))];
    let model = script([delete("file"), delete("path"), vec![call("fs__invented")]]);
    let outcome = Agent::new(model.clone())
        .with_toolbox(toolbox)
        .run("Go.")
        .await;

    assert_eq!(
        codes(&outcome.history),
        ["invalid_arguments", "ok", "unknown_tool"]
    );
    let results = paired_results(&outcome.history);
    assert!(results[0].text().contains(r#""path":{"type":"string"}"#));
    assert!(results[2].text().ends_with("The tools are: search_tools."));
    assert_eq!(*judged.lock().unwrap(), [r#"fs__delete_file {"path":"a"}"#]);
    assert_eq!(shelf.ran(), ["fs__delete_file"]);
    assert_eq!(loaded(&model)[2], "fs__delete_file");
}

#[tokio::test]
async fn what_is_loaded_survives_a_suspension() {
    let model = script([vec![search("db__query")], vec![call("maps__geocode")]]);
    let agent =
        || Agent::new(model.clone()).with_toolbox(toolbox().with_approval(ask_before_writing));
    let mut run = stored(&agent().run("Go.").await.suspended.unwrap());
    run.approve(&run.waiting()[0].call.id).unwrap();
    assert_eq!(codes(&agent().drive(run).await.history), ["ok", "ok"]);
    assert_eq!(loaded(&model)[2], "db__query maps__geocode");
}

#[tokio::test]
async fn what_is_loaded_follows_a_conversation_through_reopening_and_rewinding() {
    let model = script([vec![search("db__query")]]).turn(turn([search("maps__geocode")]));
    let model = model.say("Two.").say("Three.").say("Two again.");
    let store = Arc::new(MemoryStore::new());
    let open = || {
        let agent = Agent::new(model.clone()).with_toolbox(toolbox());
        Conversation::open(agent, store.clone(), LogId::new("acme", "chat"))
    };
    let chat = open().await.unwrap();
    send(&chat, "One.").await;
    send(&chat, "Two.").await;
    drop(chat);

    let chat = open().await.unwrap();
    send(&chat, "Three.").await;
    chat.rewind_messages(chat.tasks()[1].id).await.unwrap();
    send(&chat, "Two again.").await;
    assert_eq!(
        loaded(&model)[4..],
        ["db__query maps__geocode", "db__query"]
    );
}

#[tokio::test]
async fn a_sub_agent_finds_only_what_it_may_use_and_loads_for_itself() {
    let specs = numbered(60).map(reading).chain(TOOLS.lines().map(tool));
    let inner = script([vec![search("fs__delete_file crm__get_record5")]]);
    let explore = SubAgent::new("explore", "", inner.clone()).read_only();
    let toolbox = Toolbox::new()
        .with_source(Shelf::of(specs))
        .with_tool(explore)
        .unwrap();
    let outer = script([vec![ToolCall::new("explore", json!({"task": "Look."}))]]);
    run(&outer, toolbox).await;

    let last = |model: &ScriptedProvider| model.requests().pop().unwrap().tools;
    assert_eq!(names(&last(&inner)), [SEARCH_TOOL, "crm__get_record5"]);
    assert_eq!(names(&last(&outer)), ["explore", SEARCH_TOOL]);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_tool_is_found_by_its_name_and_no_query_fails(
        name in "[a-zA-Z0-9_-]{1,20}",
        description in "\\PC{0,60}",
        query in "\\PC{0,40}",
    ) {
        let name = format!("s__{name}");
        let shelf = Shelf::of(numbered(5).chain([spec(&name, &description)]));
        let toolbox = Toolbox::new().with_source(shelf).with_search_threshold(0);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let by_name = found(&toolbox, &name).then(async |by_name| {
            found(&toolbox, &query).await;
            by_name
        });
        prop_assert_eq!(runtime.block_on(by_name), [name.clone()]);
    }
}
