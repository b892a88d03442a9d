//! The vendors' own SDKs must find the messages well formed.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::*;

#[tokio::test]
#[ignore = "needs anthropic, botocore, google-genai, ollama and openai under AGENT_TEST_PYTHON"]
async fn the_vendors_sdks_take_every_field_that_we_send() {
    let server = Server::start(answer);
    let mut history = parallel_calls();
    history[0] = Message::User(showing(0));
    for route in ROUTES {
        send(builder(route, &server), &history).await.unwrap();
    }
    let sent = Value::from_iter(
        server
            .requests()
            .iter()
            .map(|request| json!([request.path, request.json()])),
    );

    let python = std::env::var("AGENT_TEST_PYTHON").expect("AGENT_TEST_PYTHON must name a Python");
    let mut python = Command::new(python)
        .args(["-c", include_str!("sdks.py")])
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    python
        .stdin
        .take()
        .unwrap()
        .write_all(sent.to_string().as_bytes())
        .unwrap();
    let output = python.wait_with_output().unwrap();
    assert!(output.status.success());
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "4\n".repeat(ROUTES.len())
    );
}
