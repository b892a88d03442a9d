use agent_core::provider::ErrorKind::{self, *};

use crate::*;

fn frame(headers: &[(&str, &str)], payload: &Value) -> Vec<u8> {
    let header = |(name, value): &(&str, &str)| {
        [
            &[name.len() as u8],
            name.as_bytes(),
            &[7],
            &(value.len() as u16).to_be_bytes(),
            value.as_bytes(),
        ]
        .concat()
    };
    // A header of another type comes first, to be stepped over.
    let headers: Vec<_> = [1, b'n', 4, 0, 0, 0, 9]
        .into_iter()
        .chain(headers.iter().flat_map(header))
        .collect();
    let payload = payload.to_string().into_bytes();
    let prelude = prelude(16 + headers.len() + payload.len(), headers.len());
    with_checksum([prelude, headers, payload].concat())
}

fn prelude(total: usize, headers: usize) -> Vec<u8> {
    with_checksum(
        [total as u32, headers as u32]
            .map(u32::to_be_bytes)
            .concat(),
    )
}

fn with_checksum(bytes: Vec<u8>) -> Vec<u8> {
    [&bytes[..], &crc32fast::hash(&bytes).to_be_bytes()].concat()
}

fn event(name: &str, payload: Value) -> Vec<u8> {
    frame(
        &[(":message-type", "event"), (":event-type", name)],
        &payload,
    )
}

fn stream(bytes: impl Into<Vec<u8>>) -> Response {
    Response::ok("application/vnd.amazon.eventstream", bytes)
}

#[tokio::test]
async fn no_damage_to_an_event_stream_passes_for_a_reply() {
    let frames = [
        event(
            "contentBlockDelta",
            json!({"contentBlockIndex": 0, "delta": {"text": "Hi"}}),
        ),
        event("messageStop", json!({"stopReason": "end_turn"})),
        event(
            "metadata",
            json!({"usage": {"inputTokens": 1, "outputTokens": 1}}),
        ),
    ];
    let whole = frames.concat();
    assert_eq!(
        hear(Preset::BEDROCK, stream(&whole[..]).split(1))
            .await
            .unwrap()
            .message
            .text,
        "Hi"
    );
    let before_usage = whole.len() - frames[2].len();
    for at in (0..whole.len()).step_by(3).filter(|&at| at != before_usage) {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x10;
        assert_says(
            hear(Preset::BEDROCK, stream(flipped)).await.unwrap_err(),
            "checksum",
        );
        assert_eq!(
            hear(Preset::BEDROCK, stream(&whole[..at]))
                .await
                .unwrap_err()
                .kind,
            Retryable,
            "{at}"
        );
    }
    for (total, headers, words) in [
        (1 << 30, 0, "16 MiB"),
        (3, 0, "shorter"),
        (20, 1 << 31, "shorter"),
    ] {
        assert_says(
            hear(
                Preset::BEDROCK,
                stream(prelude(total, headers)).then_stall(),
            )
            .await
            .unwrap_err(),
            words,
        );
    }
}

#[tokio::test]
async fn errors_fall_into_the_same_classes_as_everywhere() {
    let aws = |status, kind: &str, message| {
        Response::json(&json!({"message": message}))
            .status(status)
            .header("x-amzn-errortype", &format!("{kind}:x"))
    };
    let exception = |kind, message| {
        stream(frame(
            &[(":message-type", "exception"), (":exception-type", kind)],
            &json!({"message": message}),
        ))
    };
    let google = |code: u16, message| {
        Response::json(&json!([{"error": {"code": code, "message": message}}])).status(code)
    };
    let cases: [(_, _, ErrorKind); 13] = [
        (
            Preset::BEDROCK,
            aws(
                400,
                "ValidationException",
                "Input is too long for requested model.",
            ),
            ContextOverflow,
        ),
        (
            Preset::BEDROCK,
            aws(429, "ThrottlingException", "Too many tokens, please wait."),
            RateLimited,
        ),
        (
            Preset::BEDROCK,
            aws(403, "AccessDeniedException", "No."),
            Authentication,
        ),
        (
            Preset::BEDROCK,
            aws(
                424,
                "ModelErrorException",
                "Model produced invalid sequence.",
            ),
            InvalidToolCall,
        ),
        (
            Preset::BEDROCK,
            exception("throttlingException", "Wait."),
            RateLimited,
        ),
        (
            Preset::BEDROCK,
            exception("validationException", "No."),
            Permanent,
        ),
        (
            Preset::BEDROCK,
            exception("modelStreamErrorException", "Oops."),
            Retryable,
        ),
        (
            Preset::BEDROCK,
            stream(frame(
                &[
                    (":message-type", "error"),
                    (":error-code", "InternalFailure"),
                ],
                &json!({}),
            )),
            Retryable,
        ),
        (
            Preset::BEDROCK,
            converse(json!([]), "malformed_tool_use"),
            InvalidToolCall,
        ),
        (
            Preset::GOOGLE,
            google(
                400,
                "The input token count (9) exceeds the maximum number of tokens allowed (8).",
            ),
            ContextOverflow,
        ),
        (
            Preset::GOOGLE,
            google(429, "You exceeded your current quota."),
            RateLimited,
        ),
        (
            Preset::GOOGLE,
            gemini(&[], "MALFORMED_FUNCTION_CALL"),
            InvalidToolCall,
        ),
        (
            Preset::GOOGLE,
            gemini(&[json!({"text": "Hal"})], ""),
            Retryable,
        ),
    ];
    for (case, (preset, response, kind)) in cases.into_iter().enumerate() {
        assert_eq!(
            hear(preset, response).await.unwrap_err().kind,
            kind,
            "case {case}"
        );
    }
}

#[tokio::test]
async fn a_region_costs_more_than_the_global_endpoint() {
    for (model, cost) in [
        (CLAUDE, Some(1.1)),
        (&CLAUDE.replace("us.", "global."), Some(1.0)),
        ("meta.llama4", None),
    ] {
        let server = Server::queue([converse(json!([{"text": "Hi"}]), "end_turn")]);
        assert_eq!(
            ask(&builder(Preset::BEDROCK, model, &server).build().unwrap())
                .await
                .unwrap()
                .cost_usd,
            cost
        );
    }
}
