//! The JSON protocol, over a toolbox with one tool.

use std::io::{self, BufRead, BufReader, Read};

use agent_core::Toolbox;
use agent_core::tool::FnTool;
use agent_core::toolbox::{Proposal, Verdict};
use agent_tools::protocol::{self, Request, Requests};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Echo {
    text: String,
}

fn toolbox() -> Toolbox {
    Toolbox::new()
        .with_tool(FnTool::new("echo", "Repeats.", |echo: Echo, _| async {
            Ok(echo.text)
        }))
        .unwrap()
}

fn echo(text: &str) -> Value {
    json!({"tool": "echo", "args": {"text": text}})
}

fn reply(request: Request) -> String {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    runtime
        .block_on(protocol::respond(&toolbox(), request))
        .to_string()
}

/// The result of each request, or the code of its failure.
fn outcomes(requests: Requests<impl BufRead>) -> Vec<String> {
    let replies =
        requests.map(|request| serde_json::from_str::<Value>(&reply(request.unwrap())).unwrap());
    replies
        .map(|reply| {
            reply
                .get("result")
                .unwrap_or(&reply["code"])
                .as_str()
                .unwrap()
                .into()
        })
        .collect()
}

#[test]
fn replies_have_their_fixed_form() {
    assert_eq!(
        reply(Request::parse(&echo("a\nb").to_string())),
        r#"{"ok":true,"result":"a\nb"}"#
    );
    let failure = reply(Request::parse(r#"{"tool": "echo"}"#));
    assert!(failure.starts_with(r#"{"ok":false,"error":""#), "{failure}");
    assert!(
        failure.ends_with(r#"","code":"invalid_arguments"}"#),
        "{failure}"
    );
}

#[test]
fn schemas_come_in_function_calling_format() {
    let parameters =
        json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
    let function = json!({"name": "echo", "description": "Repeats.", "parameters": parameters});
    assert_eq!(
        protocol::schemas(&toolbox()),
        json!([{"type": "function", "function": function}])
    );
}

#[test]
fn requests_may_be_laid_out_in_any_usual_way() {
    let input = format!(
        "\u{FEFF}{}\r\n\r\n{:#}\n  {} {}{}",
        echo("1"),
        echo("2"),
        echo("3"),
        echo("{"),
        echo("5")
    );
    assert_eq!(
        outcomes(Requests::new(input.as_bytes())),
        ["1", "2", "3", "{", "5"]
    );
    assert!(outcomes(Requests::new(" \n\n".as_bytes())).is_empty());
}

#[test]
fn each_malformed_request_gets_one_error_and_the_next_still_works() {
    let deep = format!(r#"{{"args": {}"#, "[".repeat(100_000));
    let malformed: [&[u8]; 13] = [
        b"not json",
        b"{not json",
        b"{",
        b"[1, 2]",
        b"42",
        b"{\"tool\": \"echo\", \"args\":",
        b"{\"tool\": \"echo\", \"args\": {\"text\": \"cut of",
        b"{\n  \"tool\": echo,\n  \"args\": {\n    \"text\": \"x\"\n  }\n}",
        b"{\"tool\": \"\xFF\"}",
        b"{\"tool\": 7}",
        b"{\"args\": {}}",
        b"{\"tool\": \"echo\", \"arguments\": {}}",
        deep.as_bytes(),
    ];
    for bad in malformed {
        let input = [
            bad,
            b"\n",
            bad,
            format!("\n{:#}\n", echo("next")).as_bytes(),
            bad,
        ]
        .concat();
        let expected = [
            "invalid_request",
            "invalid_request",
            "next",
            "invalid_request",
        ];
        assert_eq!(
            outcomes(Requests::new(&input[..])),
            expected,
            "{}",
            bad.escape_ascii()
        );
    }
}

#[test]
fn an_oversized_request_is_passed_over() {
    let (long, tall) = (
        echo(&"x".repeat(500)),
        json!({"tool": "echo", "args": vec![0; 500]}),
    );
    let input = format!("{long}\n{tall:#}\n{}\n", echo("next"));
    let requests = || Requests::new(input.as_bytes()).with_max_bytes(100);
    assert_eq!(
        outcomes(requests()),
        ["invalid_request", "invalid_request", "next"]
    );
    assert!(reply(requests().next().unwrap().unwrap()).contains("over 100 bytes"));
}

#[test]
fn the_cut_end_of_a_line_is_never_joined_to_the_next_line() {
    let input = format!("{0} {1}\n\"}}}}\n{0}\n", echo("a"), echo(&"x".repeat(500)));
    let outcomes = outcomes(Requests::new(input.as_bytes()).with_max_bytes(100));
    assert_eq!(outcomes, ["a", "invalid_request", "invalid_request", "a"]);
}

/// A client that waits for each reply would hang if the reader looked ahead.
#[test]
fn nothing_is_read_past_a_request_and_a_read_error_is_passed_on() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::BrokenPipe.into())
        }
    }
    for input in [
        format!("{:#}\n", echo("a")),
        "{not json\n".into(),
        "{\"tool\": \"cut of\n".into(),
    ] {
        let mut requests = Requests::new(BufReader::new(input.as_bytes().chain(Broken)));
        requests.next().unwrap().unwrap();
        assert_eq!(
            requests.next().unwrap().unwrap_err().kind(),
            io::ErrorKind::BrokenPipe
        );
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_noise_swallows_the_next_request(noise in r#"([{}\[\]":,\\ \n\ra1]|"tool"|\u{FEFF}){0,24}"#) {
        let input = format!("{noise}\n{}\n", echo("next"));
        prop_assert_eq!(outcomes(Requests::new(input.as_bytes())).pop(), Some("next".into()));
    }
}

#[tokio::test]
async fn a_request_meets_the_policies_and_hears_of_a_lost_audit_record() {
    struct Full;

    #[agent_core::async_trait]
    impl agent_core::AuditSink for Full {
        async fn record(&self, _: &agent_core::audit::AuditRecord) -> io::Result<()> {
            Err(io::Error::other("disk full"))
        }
    }

    let toolbox = toolbox()
        .with_audit(Full)
        .with_policy("none", |_: &Proposal| Verdict::Deny("No.".into()));
    let reply = protocol::respond(&toolbox, Request::parse(&echo("hi").to_string())).await;
    assert_eq!(
        reply.to_string(),
        r#"{"ok":false,"error":"No.","code":"denied","audit_error":"disk full"}"#
    );
}
