//! Each vendor's own SDK must accept what we send as its arguments, and then send the same itself.

use std::io::Write;
use std::process::{Command, Stdio};

use agent_core::credential::Credential;
use agent_core::message::{Image, UserMessage};
use agent_providers::model::Effort;

use crate::*;

/// Google's servers take a field's name in either case, and its SDK mixes the two.
fn in_one_case(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(in_one_case).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(name, value)| (name.replace('_', "").to_lowercase(), in_one_case(value)))
            .collect(),
        other => other,
    }
}

#[tokio::test]
#[ignore = "needs google-genai, botocore and anthropic under AGENT_TEST_PYTHON"]
async fn the_vendors_sdks_send_what_we_send() {
    let server = Server::start(signed_call);
    let key = Credential::access_key("KEYID", "made-up", Some("session".into()));
    let models = [
        builder(Preset::GOOGLE, "gemini-2.5-flash", &server),
        builder(Preset::VERTEX, "gemini-3.5-flash", &server),
        builder(Preset::VERTEX, "claude-haiku-4-5@20251001", &server),
        builder(Preset::BEDROCK, CLAUDE, &server).credentials(key),
    ];
    let schema =
        json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    // The image is large enough to be a piece of its own, so each signature covers several.
    let mut history = vec![Message::User(
        UserMessage::new("Go.").with_image(Image::new("image/png", &[7; 999])),
    )];
    for model in models {
        let model = model
            .stream(false)
            .max_output_tokens(4000)
            .reasoning_effort(Effort::Low)
            .build()
            .unwrap();
        take_turn(&model, &mut history).await;
        take_turn(&model, &mut history).await;
        let mut typed = Request::new(&history);
        typed.output_schema = Some(&schema);
        model.complete(typed, &mut |_| {}).await.unwrap();
    }
    let ours = server.requests();
    let described = ours.iter().map(|request| {
        json!({"path": request.path, "headers": request.headers, "body": String::from_utf8_lossy(&request.body)})
    });

    let home = tempfile::tempdir().unwrap();
    let mut python = Command::new(
        std::env::var("AGENT_TEST_PYTHON").expect("AGENT_TEST_PYTHON must name a Python"),
    )
    .args(["-c", include_str!("sdks.py"), &server.url("")])
    .env_clear()
    .env("HOME", home.path())
    .env("AWS_EC2_METADATA_DISABLED", "true")
    .env("NO_GCE_CHECK", "true")
    .stdin(Stdio::piped())
    .spawn()
    .unwrap();
    python
        .stdin
        .take()
        .unwrap()
        .write_all(Value::from_iter(described).to_string().as_bytes())
        .unwrap();
    assert!(python.wait().unwrap().success());

    let theirs = &server.requests()[ours.len()..];
    assert_eq!(theirs.len(), ours.len());
    for (ours, theirs) in ours.iter().zip(theirs) {
        assert_eq!(
            (&ours.path, in_one_case(ours.json())),
            (&theirs.path, in_one_case(theirs.json()))
        );
    }
}
