//! Keys come from variables, go to their server, and show nowhere else.

use agent_core::Toolbox;
use agent_core::message::{JsonObject, ToolCall};
use agent_core::tool::FnTool;
use serde_json::json;
use test_support::{Response, Server};

use crate::*;

#[tokio::test]
async fn each_engine_sends_the_key_of_its_own_variable() {
    let names = [
        "OPENAI_API_KEY",
        "OLLAMA_TOKEN",
        "ANTHROPIC_API_KEY",
        "_OWN_2",
    ];
    let variables = names
        .into_iter()
        .zip(["one", "two", "three", "four"])
        .collect::<Vec<_>>();
    let cases = [
        ("preset = 'openai'", "authorization", Some("Bearer one")),
        ("preset = 'ollama'", "authorization", Some("Bearer two")),
        ("preset = 'anthropic'", "x-api-key", Some("three")),
        ("protocol = 'chat'", "authorization", None),
        ("preset = 'chat'", "authorization", None),
        ("protocol = 'responses'", "authorization", None),
        ("protocol = 'ollama'", "authorization", None),
        ("protocol = 'anthropic'", "x-api-key", None),
        (
            "protocol = 'chat'\nkey_env = '_OWN_2'",
            "authorization",
            Some("Bearer four"),
        ),
        (
            "protocol = 'chat'\nheaders_env.x-pass = '_OWN_2'",
            "x-pass",
            Some("four"),
        ),
        ("protocol = 'chat'\nkeyless = true", "authorization", None),
        ("preset = 'groq'", "authorization", None),
    ];
    for (keys, header, wanted) in cases {
        let server = Server::queue([]);
        let text = format!(
            "[engines.a]\nurl = '{}'\nmodel = 'm'\n{keys}",
            server.url("")
        );
        let _ = build(&text, &variables)
            .unwrap()
            .get("a")
            .unwrap()
            .agent(Toolbox::new())
            .run("Go.")
            .await;
        assert_eq!(server.requests()[0].header(header), wanted, "{keys}");
    }
}

#[tokio::test]
async fn a_stranger_that_asks_for_a_key_is_answered_with_the_way_to_give_one() {
    let server = Server::queue([Response::json(&json!({"error": "Who are you?"})).status(401)]);
    let engines = build(
        &(engine("a", &server) + "model = 'm'"),
        &[("OPENAI_API_KEY", KEY)],
    )
    .unwrap();
    let outcome = engines
        .get("a")
        .unwrap()
        .agent(Toolbox::new())
        .run("Go.")
        .await;
    assert_says(outcome.status, r#"key_env = "OPENAI_API_KEY""#);
}

/// It only builds, so nothing is sent to these addresses.
#[test]
fn a_bare_protocol_reads_its_vendors_key_only_for_that_vendors_address() {
    for (url, is_read) in [
        ("https://api.openai.com/v1", true),
        ("http://api.openai.com/v1", false),
        ("https://api.openai.com.example/v1", false),
        ("https://api.groq.com/openai/v1", false),
    ] {
        let was_read = std::cell::Cell::new(false);
        let built =
            builder(&format!("[engines.a]\nprotocol = 'chat'\nurl = '{url}'")).build(|_| {
                was_read.set(true);
                Some(KEY.into())
            });
        assert_eq!((built.is_ok(), was_read.get()), (true, is_read), "{url}");
    }
}

#[test]
fn what_is_not_a_variables_name_is_described_only_by_its_length() {
    for pasted in [KEY, "lower_case", "1ST", "$MY_KEY", "MY_KEY\n", "CLÉ", ""] {
        for key in ["key_env", "headers_env.x-pass"] {
            let text = format!("[engines.a]\npreset = 'ollama'\n{key} = {}", json!(pasted));
            let error = build(&text, &[(pasted, "set")]).unwrap_err();
            assert_says(
                &error,
                &format!("these {} characters", pasted.chars().count()),
            );
            let shown = format!("{error} {error:?} {:?}", builder(&text));
            assert!(
                pasted.is_empty() || !shown.contains(pasted.trim()),
                "{shown}"
            );
        }
    }
}

#[test]
fn a_key_that_passes_for_a_name_is_still_not_shown() {
    let pasted = format!("AKIA{}", "7QX2".repeat(4));
    let error = build(
        &format!("engines.a = {{ preset = 'ollama', key_env = '{pasted}' }}"),
        &[],
    )
    .unwrap_err();
    assert!(!format!("{error} {error:?}").contains(&pasted), "{error}");
}

#[test]
fn a_key_written_into_the_file_is_refused_and_not_kept() {
    for name in ["key", "api_key", "token"] {
        let text = format!("engines.a = {{ preset = 'ollama', {name} = '{KEY}' }}");
        let config = toml::from_str::<Config>(&text).unwrap();
        let error = build(&text, &[]).unwrap_err();
        assert_says(&error, "name that in `key_env`");
        assert!(!format!("{error:?} {config:?} {}", json!(config)).contains(KEY));
    }
}

#[test]
fn a_key_pasted_into_a_field_of_another_type_is_not_quoted() {
    let fields = "retries keyless temperature limits limits.max_turns fallback preset protocol reasoning_effort prices.m \
                  tools body headers";
    let lines = fields.split(' ').map(|field| format!("{field} = '{KEY}'"));
    for line in lines.chain([
        format!("lacks = ['{KEY}']"),
        format!("{KEY} = 1"),
        format!("model = ['{KEY}']"),
    ]) {
        let text = format!("[engines.a]\n{line}\n");
        let from_toml = toml::from_str::<Config>(&text).unwrap_err();
        let from_json =
            serde_json::from_value::<Config>(toml::from_str(&text).unwrap()).unwrap_err();
        assert_says(&from_toml, "line 2");
        let shown = format!("{from_toml} {from_toml:?} {from_json} {from_json:?}");
        assert!(!shown.contains(KEY), "{shown}");
    }
}

#[test]
fn a_header_line_in_place_of_the_table_is_not_quoted() {
    let line = format!("Authorization: Bearer {KEY}");
    for name in ["headers", "headers_env"] {
        let error =
            serde_json::from_value::<Config>(json!({"engines": {"a": {name: line}}})).unwrap_err();
        assert_says(&error, "are tables");
        assert!(!error.to_string().contains(KEY));
    }
}

#[tokio::test]
async fn no_credential_shows_in_debug_output_the_status_or_an_error() {
    let server = Server::start(|_| Response::text(format!("Who is {KEY}?")).status(401));
    let url = server.url("");
    let places = [
        format!("url = '{url}'\nkey_env = 'PASS'"),
        format!("url = '{url}'\nheaders_env.x-pass = 'PASS'"),
        format!("url = '{url}'\nheaders.authorization = 'Bearer {KEY}'"),
        format!("url = '{url}?key={KEY}'"),
    ];
    for keys in places {
        let text = format!("[engines.a]\nprotocol = 'chat'\nmodel = 'm'\n{keys}");
        let engines = build(&text, &[("PASS", KEY)]).unwrap();
        let agent = engines.get("a").unwrap().agent(Toolbox::new());
        let outcome = agent.run("Go.").await;
        let shown = format!(
            "{:?} {engines:?} {} {agent:?} {outcome:?}",
            builder(&text),
            json!(engines.status())
        );
        assert!(shown.contains("Who is") && !shown.contains(KEY), "{shown}");
    }
}

#[tokio::test]
async fn a_tool_cannot_show_the_key_of_any_engine() {
    let text =
        "engines.used.preset = 'ollama'\nengines.idle = { preset = 'vllm', key_env = 'PASS' }";
    let finder = FnTool::new("find", "Finds.", |_: JsonObject, _| async {
        Ok(format!("found {KEY}"))
    });
    let toolbox = Toolbox::new().with_tool(finder).unwrap();
    let call = ToolCall::new("find", json!({}));
    assert_says(toolbox.call(&call).await.text(), KEY);

    let agent = build(text, &[("PASS", KEY)])
        .unwrap()
        .get("used")
        .unwrap()
        .agent(toolbox);
    let result = agent.toolbox().call(&call).await;
    assert!(
        result.text().starts_with("found") && !result.text().contains(KEY),
        "{result:?}"
    );
}
