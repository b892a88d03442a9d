//! The JSON, as people write it.

use agent_tools::mcp::{McpConfig, McpServers, Variables};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::{Host, KEY, Started, assert_has, server};

fn parse(json: impl AsRef<[u8]>) -> Result<McpConfig, String> {
    McpConfig::parse(json, &Variables::new("/project")).map_err(|error| error.to_string())
}

/// Each entry's name and what it says.
fn entries(json: impl AsRef<[u8]>) -> Vec<(String, Value)> {
    let config = parse(json).unwrap();
    let entries = config.entries().iter();
    let entries = entries.map(|it| {
        (
            it.name().into(),
            serde_json::from_str(it.json().unwrap()).unwrap(),
        )
    });
    entries.collect()
}

fn utf16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(bytes_of)
        .collect()
}

#[test]
fn the_servers_are_found_where_each_client_keeps_them() {
    let a = json!({"a": {"command": "x"}});
    for document in [
        json!({"mcpServers": a, "globalShortcut": "", "projects": {"/p": {"mcpServers": {"b": {}}}}}),
        json!({"servers": a, "inputs": []}),
        json!({"editor.tabSize": 2, "mcp": {"servers": a}}),
        json!({"context_servers": a}),
        json!({"mcp_servers": a}),
        json!({"mcpServers": {"_comment": "Mine.", "a": a["a"]}}),
        json!({"$schema": "schema.json", "a": a["a"]}),
    ] {
        assert_eq!(
            entries(document.to_string()),
            [("a".into(), a["a"].clone())],
            "{document}"
        );
    }
    for empty in [
        "",
        " \r\n",
        "{}",
        "// None yet.",
        r#"{"mcpServers": null}"#,
        r#"{"servers": {}}"#,
    ] {
        assert_eq!(entries(empty), []);
    }
}

#[test]
fn a_file_that_cannot_be_read_says_why_and_quotes_nothing() {
    let many: serde_json::Map<_, _> = (0..257).map(|n| (format!("s{n}"), json!({}))).collect();
    for (text, cause) in [
        (format!("/* One.\nTwo. */ {{\n\"a\": {KEY}}}"), "at line 3"),
        (format!("{{\"a\": /{KEY}}}"), "at line 1"),
        (format!("\"{KEY}\""), "must be one object"),
        (
            format!(r#"{{"mcpServers": ["{KEY}"]}}"#),
            "`mcpServers` must be an object",
        ),
        (format!(r#"{{"command": "{KEY}"}}"#), "names no servers"),
        ("{“mcpServers”: {}}".into(), "straight quotes"),
        ("{\u{a0}}".into(), "non-breaking"),
        ("```json\n{}\n```".into(), "Markdown fence"),
        ("{\0}\0".into(), "not UTF-8"),
        (format!(r#"{{"a": {}"#, "[".repeat(100_000)), "not JSON"),
        (json!({"servers": many}).to_string(), "256 servers"),
    ] {
        let error = parse(text).unwrap_err();
        assert_has(&error, cause);
        assert!(!error.contains("hunter2"), "{error}");
    }
    assert_has(&parse(b"{\"caf\xe9\": 1}").unwrap_err(), "not UTF-8");
}

#[tokio::test]
async fn a_program_gets_what_its_entry_says() {
    let host = Host::new();
    std::fs::create_dir(host.workspace.join("sub")).unwrap();
    let text = r#"{"mcpServers": {
        "numbers": {"command": "sh", "args": ["~/server.sh", 8080, true], "env": {"V1": 3.10, "V2": false, "V3": null}},
        "variables": {
            "type": "STDIO", "command": "${SHELL_NAME:-sh}", "cwd": "${workspaceFolder}/sub", "autoApprove": ["report"],
            "args": ["${userHome}${/}server.sh", "${env:REGION}", "${EMPTY:-${NONE:-deep}}", "--at=~/x", "a~", "$REGION", "${1}"],
            "env": {"V1": "$REGION", "V2": "pa$WORD${", "V3": "${workspaceFolderBasename}${EMPTY}"}
        },
        "line": {"command": "sh ~/server.sh one", "args": ["two"], "url": "", "disabled": false, "env": []},
        "list": {"type": "local", "command": ["sh", "~/server.sh"], "environment": {"V1": "x"}, "cwd": "sub"},
        "windows": {"command": "cmd", "args": ["/c", "sh", "~/server.sh"], "env": null},
        "off": {"command": "${UNSET}", "disabled": true},
        "off-too": {"command": "sh", "enabled": "False"}
    }}"#;
    let started = host
        .start(McpConfig::parse(text, &host.variables()).unwrap())
        .await;
    assert_eq!(started.failures, [""; 0]);
    assert_eq!(
        started.names(),
        ["line", "list", "numbers", "variables", "windows"]
    );
    let (workspace, home) = (host.workspace.display(), host.home.display());
    for (name, report) in [
        ("numbers", "|8080,true|3.10,false,"),
        (
            "variables",
            &format!("/sub|eu,deep,--at={home}/x,a~,$REGION,${{1}}|eu,pa$WORD${{,project"),
        ),
        ("line", "|one,two|,,"),
        ("list", "/sub||x,,"),
        ("windows", "||,,"),
    ] {
        assert_eq!(
            started.call(&format!("{name}__report")).await,
            format!("{workspace}{report}")
        );
    }
}

#[tokio::test]
async fn each_bad_entry_fails_alone_by_name_and_quotes_no_value() {
    let host = Host::new();
    let cases = [
        (json!(KEY), "must be an object"),
        (json!({"comand": KEY}), "needs `command` or `url`"),
        (json!({"type": "sse", "url": KEY}), "old HTTP+SSE"),
        (json!({"type": KEY, "url": KEY}), "its `type` must be"),
        (
            json!({"type": "http", "command": KEY}),
            "its `type` must be",
        ),
        (json!({"command": KEY, "url": KEY}), "keep one"),
        (json!({"command": " "}), "is empty"),
        (json!({"command": format!("sh '{KEY}'")}), "a program alone"),
        (
            json!({"command": format!("/bin/sh {KEY}")}),
            "the rest in `args`",
        ),
        (
            json!({"command": "no-such-program"}),
            "give its absolute path",
        ),
        (server(json!({"args": KEY})), "`args` must be a list"),
        (server(json!({"args": [[KEY]]})), "`args` must be a list"),
        (server(json!({"env": [KEY]})), "`env` must be an object"),
        (
            server(json!({"env": {"A": {"B": KEY}}})),
            "`env` must be an object",
        ),
        (
            server(json!({"env": {format!("A={KEY}"): ""}})),
            "without `=`",
        ),
        (
            server(json!({"env": {"A": format!("{KEY}${{UNSET}}")}})),
            "UNSET is not set",
        ),
        (server(json!({"env": {"A": "$UNSET"}})), "not set"),
        (
            server(json!({"env": {"A": "${input:key}"}})),
            "an editor's variable",
        ),
        (
            server(json!({"env": {"A": "${A:-".repeat(99) + &"}".repeat(99)}})),
            "nest too deep",
        ),
        (
            server(json!({"env": {"A": "${API_KEY}".repeat(150_000)}})),
            "2 MiB",
        ),
        (server(json!({"envFile": ".env"})), "`envFile` is not read"),
        (server(json!({"cwd": "missing"})), "is not a folder"),
        (server(json!({"disabled": KEY})), "true or false"),
    ];
    let numbered = cases.iter().enumerate();
    let mut servers: Value = numbered
        .map(|(n, case)| (format!("bad {n}"), case.0.clone()))
        .collect();
    servers["good"] = server(json!({}));
    let started = host.start(host.config(servers)).await;

    assert_eq!(started.names(), ["good"]);
    for (n, (_, cause)) in cases.iter().enumerate() {
        let failure = started.failure(&format!("bad {n}"));
        assert_has(failure, cause);
        assert!(!failure.contains("hunter2"), "{failure}");
    }
}

#[tokio::test]
async fn any_name_gives_a_prefix_of_its_own() {
    let host = Host::new();
    let long = |owner| format!("github.com/{owner}/servers/tree/main/src/filesystem");
    let names = [
        "Brave Search",
        "my_db.v2",
        "a-b",
        "a_b",
        "a b",
        "天気",
        "",
        &long("one"),
        &long("two"),
    ];
    let started = host
        .start(names.iter().map(|name| host.entry(name)).collect())
        .await;
    let prefixes = started.names();
    assert_eq!(
        prefixes[..3],
        ["Brave-Search", "my-db-v2", "a-b"],
        "{:?}",
        started.failures
    );
    assert_eq!(prefixes[6], "811c9dc5");
    assert!(prefixes[7].starts_with("n-src-filesystem-"), "{prefixes:?}");
    assert_eq!(crate::tools(&started.toolbox).len(), 2 * names.len());

    let reversed = host
        .start(
            names[2..5]
                .iter()
                .rev()
                .map(|name| host.entry(name))
                .collect(),
        )
        .await;
    assert!(reversed.names().iter().rev().eq(&prefixes[2..5]));
}

/// What may stand between two tokens.
fn gap() -> impl Strategy<Value = &'static str> {
    prop::sample::select(&["", " ", "\t", "\r\n\r\n", "// é \"}\n", "/* , ] \n **/"][..])
}

proptest! {
    #![proptest_config(Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn comments_commas_and_encodings_change_nothing(
        name in "\\PC{0,12}",
        argument in r#"(//|/\*|\*/|,\]|,\}|[\\"\#]|\PC){0,12}"#,
        gaps in prop::collection::vec(gap(), 23),
        comma in prop::sample::select(&["", ","][..]),
        encoding in 0..4,
    ) {
        let (key, item) = (json!(name).to_string(), json!(argument).to_string());
        let tokens = [
            "", "{", "\"mcpServers\"", ":", "{", &key, ":", "{", "\"command\"", ":", "\"x\"", ",", "\"args\"", ":", "[",
            &item, comma, "]", comma, "}", "}", comma, "}",
        ];
        let text: String = tokens.iter().zip(gaps).flat_map(|(token, gap)| [*token, gap]).collect();
        let bytes = match encoding {
            0 => text.into_bytes(),
            1 => format!("\u{feff}{text}").into_bytes(),
            2 => utf16(&text, u16::to_le_bytes),
            _ => utf16(&text, u16::to_be_bytes),
        };
        prop_assert_eq!(entries(bytes), [(name, json!({"command": "x", "args": [argument]}))]);
    }

    #[test]
    fn no_damage_makes_it_panic_or_quote_a_secret(
        at in any::<prop::sample::Index>(),
        lost in 0..6_usize,
        added in r#"([\[\]{}",:/$~=\\-]|\$\{|:-|\PC){0,4}"#,
    ) {
        let entry = json!({"command": "x", "args": ["--key", KEY, "${A:-b}"], "env": {"TOKEN": KEY}});
        let mut text = json!({"mcpServers": {"a": entry}}).to_string();
        let at = at.index(text.len());
        text.replace_range(at..text.len().min(at + lost), &added);
        let said = match parse(&text) {
            Err(error) => error,
            Ok(config) => {
                let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
                // With no sandbox, nothing is run.
                runtime.block_on(Started::from(McpServers::builder(config))).failures.concat()
            }
        };
        prop_assert!(!said.contains(KEY), "{}", said);
    }
}
