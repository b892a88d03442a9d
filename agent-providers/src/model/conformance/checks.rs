use std::fmt::Debug;
use std::pin::Pin;
use std::time::Duration;

use agent_core::message::{AssistantMessage, Message, Opaque, ToolCall, ToolResult};
use agent_core::provider::{ErrorKind, Finish, ProviderError, Reply, Request, Usage};
use agent_core::text::Redactor;
use agent_core::tool::ToolSpec;
use serde_json::json;

use super::Subject;
use super::fixture::{Answer, Fixture, KEY, MODEL};

type Verdict<T = ()> = Result<T, String>;
type Check<'a> = (
    &'static str,
    Pin<Box<dyn Future<Output = Verdict> + Send + 'a>>,
);

const TEXT: &str = "Grüße, 世界 🦀\n\"quoted\"";

pub(super) fn all(subject: &dyn Subject) -> Vec<Check<'_>> {
    macro_rules! named {
        ($($check:ident),*) => { vec![$((stringify!($check), Box::pin($check(subject)))),*] };
    }
    named![
        reads_text_however_it_is_split,
        reads_calls_in_order,
        reports_usage_and_the_billed_model,
        reports_a_cut_off_reply,
        fails_on_half_a_response,
        sends_the_whole_request,
        mentions_no_tools_when_there_are_none,
        withholds_foreign_opaque_data,
        classes_errors,
        never_retries,
        follows_no_redirect,
        hides_its_key,
        registers_its_key,
        survives_a_dropped_call
    ]
}

fn expect_eq<T: PartialEq + Debug>(what: &str, got: T, wanted: T) -> Verdict {
    if got == wanted {
        Ok(())
    } else {
        Err(format!("{what}: got {got:?}, wanted {wanted:?}"))
    }
}

fn reply_with(text: &str, calls: Vec<ToolCall>) -> Reply {
    Reply::new("model-that-answered", AssistantMessage::new(text, calls))
        .with_usage(Usage::new(11, 7))
}

fn error_answer(head: &str, message: &str) -> Answer {
    let body = json!({"error": {"message": message}})
        .to_string()
        .into_bytes();
    Answer::Whole(format!("{head}\r\ncontent-type: application/json"), body)
}

async fn ask(fixture: &Fixture) -> (Result<Reply, ProviderError>, String) {
    fixture.ask(Request::new(&[Message::user("Hello.")])).await
}

/// What the provider makes of `reply`, and the text of its deltas.
async fn round_trip(subject: &dyn Subject, reply: &Reply) -> Verdict<(Reply, String)> {
    let (reply, shown) =
        ask(&Fixture::new(subject, vec![Answer::body(subject.response(reply))]).await?).await;
    Ok((reply.map_err(|error| error.to_string())?, shown))
}

/// The error that the provider makes of `answer`, and how many requests it sent.
async fn fail(subject: &dyn Subject, answer: Answer) -> Verdict<(ProviderError, usize)> {
    let fixture = Fixture::new(subject, vec![answer]).await?;
    let error = ask(&fixture)
        .await
        .0
        .err()
        .ok_or("a failure was passed off as a reply")?;
    Ok((error, fixture.requests.borrow().len()))
}

/// All that the server receives for `request`.
async fn sent(subject: &dyn Subject, request: Request<'_>) -> Verdict<String> {
    let fixture = Fixture::new(
        subject,
        vec![Answer::body(subject.response(&reply_with(TEXT, vec![])))],
    )
    .await?;
    fixture
        .ask(request)
        .await
        .0
        .map_err(|error| error.to_string())?;
    Ok(fixture.requests.borrow().concat())
}

async fn reads_text_however_it_is_split(subject: &dyn Subject) -> Verdict {
    let (reply, shown) = round_trip(subject, &reply_with(TEXT, vec![])).await?;
    expect_eq("the text", reply.message.text.as_str(), TEXT)?;
    expect_eq("the finish", reply.finish, Finish::Complete)?;
    // A provider that does not stream need report no deltas.
    if shown.is_empty() {
        Ok(())
    } else {
        expect_eq("the deltas", shown.as_str(), TEXT)
    }
}

async fn reads_calls_in_order(subject: &dyn Subject) -> Verdict {
    let calls = vec![
        ToolCall::new("find", json!({"words": TEXT, "in": [1, 2]})),
        ToolCall::new("wait", json!({})),
    ];
    let (reply, _) = round_trip(subject, &reply_with("", calls.clone())).await?;
    let names_and_arguments = |calls: &[ToolCall]| {
        calls
            .iter()
            .map(|c| (c.name.clone(), c.arguments.clone()))
            .collect::<Vec<_>>()
    };
    expect_eq(
        "the calls",
        names_and_arguments(&reply.message.calls),
        names_and_arguments(&calls),
    )?;
    expect_eq("the finish", reply.finish, Finish::Complete)?;
    let ids: Vec<_> = reply
        .message
        .calls
        .iter()
        .map(|call| call.id.as_str())
        .collect();
    expect_eq(
        "each call has an id of its own",
        ids[0] != ids[1] && !ids.contains(&""),
        true,
    )
}

async fn reports_usage_and_the_billed_model(subject: &dyn Subject) -> Verdict {
    let wanted = reply_with(TEXT, vec![]);
    let (reply, _) = round_trip(subject, &wanted).await?;
    expect_eq(
        "the usage and model",
        (reply.usage, reply.model),
        (wanted.usage, wanted.model),
    )
}

async fn reports_a_cut_off_reply(subject: &dyn Subject) -> Verdict {
    let (reply, _) = round_trip(
        subject,
        &reply_with(TEXT, vec![]).with_finish(Finish::CutOff),
    )
    .await?;
    expect_eq("the finish", reply.finish, Finish::CutOff)
}

async fn fails_on_half_a_response(subject: &dyn Subject) -> Verdict {
    let (content_type, mut body) = subject.response(&reply_with(&TEXT.repeat(100), vec![]));
    body.truncate(body.len() / 2);
    let (error, _) = fail(subject, Answer::body((content_type, body))).await?;
    expect_eq("the class", error.kind, ErrorKind::Retryable)
}

async fn sends_the_whole_request(subject: &dyn Subject) -> Verdict {
    let call = ToolCall::new("the_tool", json!({"path": "the-argument"}));
    let messages = [
        Message::user("the-task"),
        Message::Assistant(AssistantMessage::new("the-remark", vec![call.clone()])),
        Message::Tool(ToolResult::success(&call, "the-result")),
    ];
    let schema = json!({"type": "object", "properties": {"the_parameter": {"type": "string"}}});
    let tools = [ToolSpec::new("the_tool", "the-description", schema)];
    let mut request = Request::new(&messages);
    request.system = Some("the-system-prompt");
    request.tools = &tools;
    let sent = sent(subject, request).await?;
    let history = [
        "the-system-prompt",
        "the-task",
        "the-remark",
        "the-argument",
        "the-result",
    ];
    let parts = history
        .into_iter()
        .chain(["the-description", "the_parameter", MODEL, KEY]);
    expect_eq(
        "what was left out",
        parts.filter(|part| !sent.contains(part)).collect(),
        Vec::new(),
    )
}

async fn mentions_no_tools_when_there_are_none(subject: &dyn Subject) -> Verdict {
    let sent = sent(subject, Request::new(&[Message::user("Hello.")])).await?;
    expect_eq(
        "a field about tools was sent",
        sent.contains("\"tool"),
        false,
    )
}

async fn withholds_foreign_opaque_data(subject: &dyn Subject) -> Verdict {
    let mut turn = AssistantMessage::new("Hello to you.", vec![]);
    turn.reasoning = "foreign-reasoning".into();
    turn.opaque = Some(Opaque::new(
        "another maker",
        json!({"signature": "foreign-signature"}),
    ));
    let messages = [
        Message::user("Hello."),
        Message::Assistant(turn),
        Message::user("Go on."),
    ];
    let sent = sent(subject, Request::new(&messages)).await?;
    expect_eq(
        "another maker's reasoning was sent",
        sent.contains("foreign-"),
        false,
    )
}

async fn classes_errors(subject: &dyn Subject) -> Verdict {
    let cases = [
        (400, "", ErrorKind::Permanent, None),
        (401, "", ErrorKind::Authentication, None),
        (
            429,
            "\r\nretry-after: 7",
            ErrorKind::RateLimited,
            Some(Duration::from_secs(7)),
        ),
        (503, "", ErrorKind::Retryable, None),
    ];
    for (status, headers, kind, wait) in cases {
        let (error, _) = fail(
            subject,
            error_answer(&format!("{status} No{headers}"), "the-cause"),
        )
        .await?;
        expect_eq(
            "the error",
            (error.status, error.kind, error.retry_after),
            (Some(status), kind, wait),
        )?;
        expect_eq(
            "the server's words are kept",
            error.message.contains("the-cause"),
            true,
        )?;
    }
    Ok(())
}

async fn never_retries(subject: &dyn Subject) -> Verdict {
    expect_eq(
        "requests",
        fail(subject, error_answer("503 No", "Try again.")).await?.1,
        1,
    )
}

async fn follows_no_redirect(subject: &dyn Subject) -> Verdict {
    let elsewhere = Fixture::new(subject, vec![error_answer("400 No", "Not here.")]).await?;
    fail(
        subject,
        error_answer(&format!("307 Moved\r\nlocation: {}", elsewhere.url), ""),
    )
    .await?;
    expect_eq(
        "requests to the other server",
        elsewhere.requests.borrow().len(),
        0,
    )
}

async fn hides_its_key(subject: &dyn Subject) -> Verdict {
    let words = format!("{KEY} is wrong. {}", "Long. ".repeat(4000));
    let (error, _) = fail(subject, error_answer("401 No", &words)).await?;
    expect_eq(
        "the key is shown",
        format!("{error} {error:?}").contains(KEY),
        false,
    )?;
    expect_eq(
        "the message is bounded",
        error.message.len() < words.len() / 2,
        true,
    )
}

async fn registers_its_key(subject: &dyn Subject) -> Verdict {
    let redactor = Redactor::new();
    Fixture::new(subject, Vec::new())
        .await?
        .provider
        .register_secrets(&redactor);
    expect_eq(
        "the redactor shows the key",
        redactor.redact(KEY).contains(KEY),
        false,
    )
}

async fn survives_a_dropped_call(subject: &dyn Subject) -> Verdict {
    let answers = vec![
        Answer::Silence,
        Answer::body(subject.response(&reply_with(TEXT, vec![]))),
    ];
    let fixture = Fixture::new(subject, answers).await?;
    let mut requests = fixture.requests.clone();
    tokio::select! {
        _ = ask(&fixture) => return Err("it answered before the server did".into()),
        _ = requests.wait_for(|requests| !requests.is_empty()) => {}
    }
    let text = ask(&fixture).await.0.map(|reply| reply.message.text);
    expect_eq("the next reply", text.as_deref(), Ok(TEXT))
}
