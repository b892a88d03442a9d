//! The records of `~/.claude/projects/*/*.jsonl`.

use agent_core::event::{Event, Phase};
use serde::Deserialize;
use serde_json::Value;

use super::{call, exit_code, user_input};
use crate::transcript::context::{Context, IMAGE, set_if_valid};
use crate::transcript::dialect::Dialect;
use crate::transcript::json::{Field, Json, SHORT_RECORD_BYTES, without_long_strings};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record<'a> {
    #[serde(borrow)]
    r#type: Field<'a>,
    subtype: Field<'a>,
    uuid: Field<'a>,
    timestamp: Field<'a>,
    session_id: Field<'a>,
    cwd: Field<'a>,
    prompt_id: Field<'a>,
    agent_id: Field<'a>,
    is_sidechain: Field<'a>,
    is_meta: Field<'a>,
    is_compact_summary: Field<'a>,
    is_api_error_message: Field<'a>,
    origin: Field<'a, Origin<'a>>,
    message: Field<'a, Message<'a>>,
    attachment: Field<'a, Attachment<'a>>,
    error: Json,
}

#[derive(Deserialize)]
struct Origin<'a> {
    #[serde(borrow)]
    kind: Field<'a>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    role: Field<'a>,
    model: Field<'a>,
    stop_reason: Field<'a>,
    content: Field<'a, Block<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attachment<'a> {
    #[serde(borrow)]
    r#type: Field<'a>,
    command_mode: Field<'a>,
    prompt: Field<'a, Block<'a>>,
}

#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow)]
    r#type: Field<'a>,
    text: Field<'a>,
    thinking: Field<'a>,
    id: Field<'a>,
    name: Field<'a>,
    input: Json,
    tool_use_id: Field<'a>,
    tool_name: Field<'a>,
    is_error: Field<'a>,
    content: Field<'a, Block<'a>>,
}

impl Block<'_> {
    fn as_text(&self) -> &str {
        match self.r#type.str() {
            "text" => self.text.str(),
            "image" => IMAGE,
            "document" => "[document]",
            "tool_reference" => self.tool_name.str(),
            _ => "",
        }
    }
}

#[derive(Debug, Default)]
pub struct Transcript {
    has_main_thread: bool,
    /// Up to three records mark the end of one turn, and only the first should give an event.
    turn_ended: bool,
}

impl Dialect for Transcript {
    fn map(&mut self, record: &str, cx: &mut Context) -> serde_json::Result<()> {
        let shortened = without_copy(record);
        let mut record: Record<'_> = serde_json::from_str(shortened.as_deref().unwrap_or(record))?;
        if cx.session.cwd.is_empty() && (cx.session.id.is_empty() || !record.cwd.str().is_empty()) {
            set_if_valid(&mut cx.session.id, record.session_id.str());
            set_if_valid(&mut cx.session.cwd, record.cwd.str());
        }
        let is_mapped = matches!(
            record.r#type.str(),
            "user" | "assistant" | "system" | "attachment"
        );
        if !is_mapped || self.is_other_thread(&record) {
            return Ok(());
        }
        let uuid = record.uuid.str();
        if !uuid.is_empty() && !cx.seen.is_new(uuid) {
            return Ok(());
        }
        cx.set_time(record.timestamp.str());
        set_if_valid(&mut cx.session.turn_id, record.prompt_id.str());
        let message = std::mem::take(&mut record.message);
        match (record.r#type.str(), message) {
            ("user", Field::Object(message)) if message.role.str() == "user" => {
                self.user(&record, &message, cx)
            }
            ("assistant", Field::Object(message)) if message.role.str() == "assistant" => {
                self.assistant(&record, *message, cx);
            }
            ("system", _) => self.system(&record, cx),
            ("attachment", _) => {
                if let Some(queued) = record.attachment.object()
                    && queued.r#type.str() == "queued_command"
                    && queued.command_mode.str() == "prompt"
                {
                    self.prompt(
                        "attachment:queued_command",
                        &queued.prompt.text(Block::as_text),
                        cx,
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Transcript {
    /// Subagents' records are left out of their parent's file, and read in a file of their own.
    fn is_other_thread(&mut self, record: &Record<'_>) -> bool {
        let is_sidechain = record.is_sidechain.is(true);
        self.has_main_thread |= !is_sidechain;
        is_sidechain && (self.has_main_thread || record.agent_id.str().is_empty())
    }

    fn user(&mut self, record: &Record<'_>, message: &Message<'_>, cx: &mut Context) {
        let is_human = !record.is_meta.is(true)
            && !record.is_compact_summary.is(true)
            && record
                .origin
                .object()
                .is_none_or(|origin| origin.kind.or("human") == "human");
        if is_human {
            self.prompt("user:prompt", message.content.str(), cx);
        }
        let only_pictures = message
            .content
            .objects()
            .all(|block| block.r#type.str() == "image");
        for block in message.content.objects() {
            match block.r#type.str() {
                "text" if block.text.str().starts_with(INTERRUPT) => {
                    self.end_turn("user:interrupt", cx)
                }
                "text" if is_human => self.prompt("user:prompt", block.text.str(), cx),
                "image" if is_human && only_pictures => {
                    return self.prompt("user:prompt", IMAGE, cx);
                }
                "tool_result" => {
                    let ok = !block.is_error.is(true);
                    let output = block.content.text(Block::as_text);
                    let code = exit_code(&output).filter(|_| !ok);
                    let result = Event::tool_result(
                        &cx.redactor,
                        block.tool_use_id.str(),
                        ok,
                        code,
                        &output,
                    );
                    cx.emit("user:tool_result", result);
                    self.turn_ended = false;
                }
                _ => {}
            }
        }
    }

    fn prompt(&mut self, record_type: &'static str, text: &str, cx: &mut Context) {
        if text.starts_with(INTERRUPT) {
            return self.end_turn("user:interrupt", cx);
        }
        let text = user_input(text);
        self.turn_ended &= text.is_empty();
        cx.prompt(record_type, &text);
    }

    fn assistant(&mut self, record: &Record<'_>, message: Message<'_>, cx: &mut Context) {
        self.turn_ended = false;
        if record.is_api_error_message.is(true) {
            cx.error(
                "assistant:api_error",
                &message.content.text(Block::as_text),
                true,
            );
            return self.end_turn("assistant:api_error", cx);
        }
        if message.model.str() != "<synthetic>" {
            set_if_valid(&mut cx.session.model, message.model.str());
        }
        let mut has_text = false;
        for mut block in message.content.into_objects() {
            match block.r#type.str() {
                "text" => {
                    cx.message("assistant:text", block.text.str());
                    has_text = true;
                }
                "thinking" | "redacted_thinking" => {
                    let thinking =
                        Event::thinking(&cx.redactor, block.thinking.or(block.text.str()));
                    cx.emit("assistant:thinking", thinking);
                }
                "tool_use" => {
                    let input = block.input.take();
                    call(
                        cx,
                        "assistant:tool_use",
                        block.id.str(),
                        block.name.or("unknown"),
                        input,
                    )
                }
                _ => {}
            }
        }
        // Each block of a message is a record with the same stop reason, and the text comes last.
        if has_text && message.stop_reason.str() == "end_turn" {
            self.end_turn("assistant:end_turn", cx);
        }
    }

    fn system(&mut self, record: &Record<'_>, cx: &mut Context) {
        match record.subtype.str() {
            "turn_duration" => return self.end_turn("system:turn_duration", cx),
            "compact_boundary" => cx.lifecycle("system:compact_boundary", Phase::Compact),
            "api_error" => cx.error("system:api_error", &describe(&record.error), false),
            _ => return,
        }
        self.turn_ended = false;
    }

    fn end_turn(&mut self, record_type: &'static str, cx: &mut Context) {
        if !std::mem::replace(&mut self.turn_ended, true) {
            cx.lifecycle(record_type, Phase::TurnEnd);
        }
    }
}

/// A long result is followed by a copy in `toolUseResult`, which is a third of a transcript and never read.
fn without_copy(record: &str) -> Option<String> {
    let long = Some(record.as_bytes()).filter(|bytes| bytes.len() > SHORT_RECORD_BYTES)?;
    let start = memchr::memmem::find(long, br#""toolUseResult":"#)?;
    // A call's input could hold such a key too.
    let is_result =
        record[..start].contains(r#""tool_use_id":"#) && !record[..start].contains(r#""input":"#);
    is_result.then(|| without_long_strings(record, start))
}

const INTERRUPT: &str = "[Request interrupted by user";

fn describe(error: &Value) -> String {
    let places = [
        "/error/error/message",
        "/error/message",
        "/message",
        "/cause/code",
        "",
    ];
    let text = places
        .iter()
        .find_map(|place| error.pointer(place)?.as_str())
        .unwrap_or("request failed");
    match error["status"].as_u64() {
        Some(status) => format!("API error {status}: {text}"),
        None => format!("API error: {text}"),
    }
}
