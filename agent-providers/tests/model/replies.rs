//! Reading text, finish reasons and usage.

use agent_core::provider::{ErrorKind, Finish, Usage};
use agent_providers::model::Preset;
use agent_providers::model::Protocol::{Anthropic, Chat, Responses};
use serde_json::json;
use test_support::Response;

use crate::support::*;
use crate::wire;

#[tokio::test]
async fn deltas_add_up_to_the_text_however_it_arrives() {
    for (protocol, stream) in PROTOCOLS
        .into_iter()
        .flat_map(|protocol| [(protocol, true), (protocol, false)])
    {
        // The server's own content type decides, even against what was asked.
        for asked in [true, false] {
            let response = wire::response(protocol, stream, &saying("ñ日本🦀")).split(1);
            let (reply, (text, ..)) = Link::new(model(protocol).stream(asked), [response])
                .watch()
                .await;
            assert_eq!(
                (reply.unwrap().message.text.as_str(), text.as_str()),
                ("ñ日本🦀", "ñ日本🦀")
            );
        }
    }
}

#[tokio::test]
async fn comments_and_empty_chunks_are_skipped() {
    let chunks = [
        json!({"model": "", "choices": [], "error": null}),
        json!({"model": "billed", "choices": [{"delta": {"content": "Yes"}}]}),
        json!({"model": "", "choices": [{"content_filter_results": {}}]}),
        json!({"choices": null, "novelty": 1}),
        json!("[DONE]"),
    ];
    let body = format!(": still working\n\nevent: ping\n\n{}", wire::events(chunks));
    let reply = hear(Chat, Response::ok("text/event-stream", body))
        .await
        .unwrap();
    assert_eq!(
        (
            reply.message.text.as_str(),
            reply.model.as_str(),
            reply.usage
        ),
        ("Yes", "billed", None)
    );
}

#[tokio::test]
async fn a_chat_stream_needs_a_finish_reason_or_its_end_marker() {
    let text = json!({"choices": [{"delta": {"content": "Yes"}}]});
    let finish = json!({"choices": [{"finish_reason": "stop"}]});
    let ended = [
        events([text.clone(), json!("[DONE]")]),
        events([text.clone(), finish.clone()]),
        events([text.clone(), finish]).then_drop(),
    ];
    for response in ended {
        assert_eq!(hear(Chat, response).await.unwrap().message.text, "Yes");
    }
    for response in [
        events([text.clone()]),
        events([text]).then_drop(),
        events([json!("[DONE]")]),
        events([]),
    ] {
        assert_eq!(
            hear(Chat, response).await.unwrap_err().kind,
            ErrorKind::Retryable
        );
    }
}

#[tokio::test]
async fn a_stream_cut_anywhere_before_its_end_is_a_retryable_failure() {
    for protocol in PROTOCOLS {
        let (content_type, body) = wire::encode(protocol, true, &saying("é"));
        let end = if protocol == Chat {
            body.find("finish_reason")
        } else {
            body.rfind('}')
        }
        .unwrap();
        let cuts: Vec<_> = (0..end)
            .map(|cut| Response::ok(content_type, &body.as_bytes()[..cut]))
            .collect();
        let link = Link::new(model(protocol), cuts);
        for cut in 0..end {
            assert_eq!(
                link.ask().await.unwrap_err().kind,
                ErrorKind::Retryable,
                "{protocol:?} at {cut}"
            );
        }
    }
}

#[tokio::test]
async fn finish_reasons_mean_the_same_everywhere() {
    let anthropic =
        |reason| Response::json(&json!({"type": "message", "content": [], "stop_reason": reason}));
    let incomplete = |reason| {
        Response::json(
            &json!({"status": "incomplete", "incomplete_details": {"reason": reason}, "output": []}),
        )
    };
    let refusal = json!({"status": "completed", "output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]});
    let cases = [
        (
            Chat,
            chat(json!({"content": ""}), "length"),
            Ok(Finish::CutOff),
        ),
        (Chat, chat(json!({}), "model_length"), Ok(Finish::CutOff)),
        (Chat, chat(json!({}), "content_filter"), Ok(Finish::Refused)),
        (
            Chat,
            deltas([json!({"refusal": "No."})], "stop"),
            Ok(Finish::Refused),
        ),
        (
            Chat,
            chat(json!({}), "novel"),
            Ok(Finish::Unfinished("novel".into())),
        ),
        (Chat, chat(json!({}), "error"), Err(ErrorKind::Retryable)),
        (
            Chat,
            chat(json!({}), "insufficient_system_resource"),
            Err(ErrorKind::Retryable),
        ),
        (Anthropic, anthropic("end_turn"), Ok(Finish::Empty)),
        (
            Anthropic,
            anthropic("model_context_window_exceeded"),
            Err(ErrorKind::ContextOverflow),
        ),
        (Anthropic, anthropic("refusal"), Ok(Finish::Refused)),
        (Anthropic, anthropic("pause_turn"), Ok(Finish::Paused)),
        (
            Anthropic,
            anthropic("schema_enforcement_failed"),
            Err(ErrorKind::InvalidToolCall),
        ),
        (
            Responses,
            incomplete("max_output_tokens"),
            Ok(Finish::CutOff),
        ),
        (Responses, incomplete("content_filter"), Ok(Finish::Refused)),
        (Responses, Response::json(&refusal), Ok(Finish::Refused)),
        (
            Responses,
            Response::json(&json!({"status": "cancelled", "output": []})),
            Err(ErrorKind::Retryable),
        ),
    ];
    for (case, (protocol, response, wanted)) in cases.into_iter().enumerate() {
        let got = hear(protocol, response)
            .await
            .map(|reply| reply.finish)
            .map_err(|error| error.kind);
        assert_eq!(got, wanted, "case {case}");
    }
}

#[tokio::test]
async fn repeated_usage_is_counted_once() {
    let counts = |output| json!({"input_tokens": 3, "cache_read_input_tokens": 200, "output_tokens": output});
    let response = events([
        json!({"type": "message_start", "message": {"usage": counts(1)}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": counts(4)}),
        json!({"type": "message_delta", "usage": {"output_tokens": 8, "output_tokens_details": {"thinking_tokens": 2}}}),
        json!({"type": "message_stop"}),
    ]);
    let usage = hear(Anthropic, response).await.unwrap().usage.unwrap();
    assert_eq!(
        (
            usage.input_tokens,
            usage.cached_input_tokens,
            usage.output_tokens,
            usage.reasoning_tokens
        ),
        (203, 200, 8, 2)
    );

    let counts = |output| json!({"prompt_tokens": 3, "completion_tokens": output});
    let first = json!({"choices": [{"delta": {"content": "Yes"}, "finish_reason": "stop"}], "usage": counts(1)});
    let response = events([
        first,
        json!({"choices": [{"finish_reason": "stop"}], "x_groq": {"usage": counts(8)}}),
    ]);
    assert_eq!(
        hear(Chat, response).await.unwrap().usage,
        Some(Usage::new(3, 8))
    );
}

#[tokio::test]
async fn only_gemini_is_billed_for_tokens_missing_from_its_output_count() {
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 45});
    let response = Response::json(&json!({"choices": [{"message": {}}], "usage": usage}));
    for (preset, wanted) in [(Preset::GEMINI, (35, 30)), (Preset::MISTRAL, (5, 0))] {
        let usage = hear(preset, response.clone()).await.unwrap().usage.unwrap();
        assert_eq!((usage.output_tokens, usage.reasoning_tokens), wanted);
    }
}

#[tokio::test]
async fn the_billed_model_is_the_requested_one_when_the_reply_names_none() {
    for protocol in PROTOCOLS {
        assert_eq!(
            Link::new(model(protocol), []).ask().await.unwrap().model,
            "m"
        );
    }
}
