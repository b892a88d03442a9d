//! Long results and images are sent from where the history holds them, and short ones are copied.

use std::borrow::Cow;

use crate::*;

/// Has each kind of escape, at the start too.
const SHORT: &str = "\n\"line\"\t\\ é \u{1} 🦀";

fn history(text: &str, image: &Image) -> Vec<Message> {
    let calls = ["aaaaaaaaa", "bbbbbbbbb", "ccccccccc", "ddddddddd"]
        .map(|id| ToolCall::new("snap", json!({"id": 1})).with_id(id));
    vec![
        Message::User(UserMessage::new(text).with_image(image.clone())),
        Message::Assistant(AssistantMessage::new(text, calls.to_vec())),
        Message::Tool(ToolResult::success(&calls[0], text)),
        Message::Tool(ToolResult::success(&calls[1], " \n")),
        Message::Tool(ToolResult::failure(&calls[2], "dark", text)),
        Message::Tool(ToolResult::success(&calls[3], text).with_images(vec![image.clone()])),
    ]
}

fn escaped(text: &str) -> String {
    let json = json!(text).to_string();
    json[1..json.len() - 1].into()
}

#[tokio::test]
async fn a_body_of_shared_pieces_has_the_bytes_of_a_copied_one_and_states_its_length() {
    let server = Server::start(answer);
    let small = Image::new("image/png", b"small");
    for route in ROUTES {
        let model = builder(route, &server).context_window(1_000_000);
        send(model.clone(), &history(SHORT, &small)).await.unwrap();
        let copied = last_body(&server);
        assert_says(&copied, &escaped(SHORT));
        // The larger body takes several writes.
        for times in [40, 3000] {
            let text = SHORT.repeat(times);
            let image = Image::new("image/png", &png(1, 1, text.len()));
            send(model.clone(), &history(&text, &image)).await.unwrap();
            let expected = copied
                .replace(&escaped(SHORT), &escaped(&text))
                .replace(small.base64(), image.base64());
            let request = server.requests().pop().unwrap();
            assert!(request.body == expected.as_bytes(), "{route:?}, {times}");
            let length = expected.len().to_string();
            assert_eq!(request.header("content-length"), Some(&*length));
        }
    }
}

/// The history of a task that follows `earlier`.
async fn after(agent: &Agent, earlier: Vec<Message>) -> Vec<Message> {
    let run = agent.new_run("Go on.").with_history(earlier);
    let outcome = agent.drive(run).await;
    assert_eq!(outcome.status, Status::Ok);
    outcome.history
}

fn first_result(history: &[Message]) -> &ToolResult {
    match &history[2] {
        Message::Tool(result) => result,
        other => panic!("{other:?}"),
    }
}

/// A result that holds only its JSON has no plain text to lend.
fn holds_plain_text(result: &ToolResult) -> bool {
    matches!(result.model_text(), Cow::Borrowed(_))
}

#[tokio::test]
async fn a_result_that_was_sent_is_held_only_as_json_and_reads_and_is_stored_as_before() {
    let server = Server::start(answer);
    let text = SHORT.repeat(100);
    let original = history(&text, &shot(1));
    for route in ROUTES {
        let agent = agent(builder(route, &server).build().unwrap());
        let sent = after(&agent, history(&text, &shot(1))).await;
        let sent = after(&agent, sent).await;

        assert_says(last_body(&server), &escaped(&text));
        let sent = &sent[..original.len()];
        assert_eq!(sent, original);
        assert_eq!(json!(sent), json!(original));
        assert_eq!(format!("{sent:?}"), format!("{original:?}"));
        assert!(!holds_plain_text(first_result(sent)), "{route:?}");
        assert_eq!(text_of(&sent[2]), text);
        assert_eq!(text_of(&sent[4]), text);
        assert!(holds_plain_text(first_result(sent)));
    }
}

#[tokio::test]
async fn a_secret_that_is_registered_late_is_masked_in_a_result_that_is_held_as_json() {
    let server = Server::start(answer);
    let secret = "a \"quoted\" password";
    let agent = agent(builder(ROUTES[0], &server).build().unwrap());
    let sent = after(&agent, history(secret, &shot(1))).await;
    assert!(!holds_plain_text(first_result(&sent)));
    assert_says(last_body(&server), "password");

    assert!(agent.redactor().register(secret));
    after(&agent, sent).await;

    assert!(!last_body(&server).contains("password"));
}
