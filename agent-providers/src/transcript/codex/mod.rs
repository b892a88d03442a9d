//! The records of `~/.codex/sessions/**/rollout-*.jsonl`.
//!
//! A rollout records most things twice: as a `response_item` for the model, and as an `event_msg` for the
//! screen. Calls and replies are taken from the first. Prompts are taken from the second, because the first
//! mixes them with text that Codex injects.

mod calls;
mod outcome;
mod record;
mod shortcut;

use agent_core::event::{Event, Phase};
use calls::Calls;
use record::{Item, Part, Record};
use serde_json::Value;

use super::context::{Context, IMAGE, set_if_valid};
use super::dialect::Dialect;
use super::json::Field;

/// The flat layout has no `event_msg`, so there a prompt is any user text that does not begin like this.
const INJECTED: [&str; 5] = [
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md instructions",
    "<turn_aborted>",
    "<user_shell_command>",
];

#[derive(Debug, Default)]
pub(super) struct Rollout {
    calls: Calls,
    /// The last reply and its record type, kept to recognise its duplicate in the next record.
    last_reply: Option<(&'static str, String)>,
    last_error: String,
}

impl Dialect for Rollout {
    fn map(&mut self, line: &str, cx: &mut Context) -> serde_json::Result<()> {
        let Some(line) = &shortcut::worth_parsing(line) else {
            return Ok(());
        };
        let record: Record<'_> = serde_json::from_str(line)?;
        cx.set_time(record.timestamp.str());
        let Field::Object(mut item) = record.payload else {
            return self.flat(&mut serde_json::from_str(line)?, cx);
        };
        set_if_valid(&mut cx.session.turn_id, item.turn_id.str());
        match record.r#type.str() {
            "session_meta" if cx.session.id.is_empty() => {
                set_if_valid(&mut cx.session.id, item.id.or(item.session_id.str()));
                set_if_valid(&mut cx.session.cwd, item.cwd.str());
            }
            "turn_context" => set_if_valid(&mut cx.session.model, item.model.str()),
            "compacted" => cx.lifecycle("compacted", Phase::Compact),
            _ => self.item(&mut item, cx)?,
        }
        Ok(())
    }
}

impl Rollout {
    fn flat(&mut self, item: &mut Item<'_>, cx: &mut Context) -> serde_json::Result<()> {
        match (item.r#type.str(), item.role.str()) {
            ("", _) if cx.session.id.is_empty() => set_if_valid(&mut cx.session.id, item.id.str()),
            ("message", "user") => self.prompt(item, &INJECTED, cx)?,
            _ => self.item(item, cx)?,
        }
        Ok(())
    }

    fn item(&mut self, item: &mut Item<'_>, cx: &mut Context) -> serde_json::Result<()> {
        match item.r#type.str() {
            "agent_message" => return self.reply("event_msg:agent_message", item, cx),
            "message" if item.role.str() == "assistant" => {
                return self.reply("response_item:agent_message", item, cx);
            }
            "item_completed" => {
                return if let Field::Object(inner) = &mut item.item {
                    self.item(inner, cx)
                } else {
                    Ok(())
                };
            }
            "user_message" | "UserMessage" => self.prompt(item, &[], cx)?,
            "reasoning" => {
                let content = Field::read(item.content)?;
                let summary = item.summary.text(Part::as_text);
                let text = if summary.is_empty() {
                    content.text(Part::as_text)
                } else {
                    summary
                };
                cx.emit(
                    "response_item:reasoning",
                    Event::thinking(&cx.redactor, &text),
                );
            }
            "task_started" => cx.lifecycle("event_msg:task_started", Phase::TurnStart),
            "task_complete" => self.end_turn("event_msg:task_complete", item, cx),
            "turn_aborted" => self.end_turn("event_msg:turn_aborted", item, cx),
            "error" => self.error("event_msg:error", item.message.str(), cx),
            _ => self.calls.map(item, cx)?,
        }
        if !cx.events.is_empty() {
            self.last_reply = None;
        }
        Ok(())
    }

    fn prompt(
        &mut self,
        item: &Item<'_>,
        injected: &[&str],
        cx: &mut Context,
    ) -> serde_json::Result<()> {
        let content = Field::<Part<'_>>::read(item.content)?;
        let typed = content.text(|part| match part.text.str() {
            text if injected
                .iter()
                .any(|start| text.trim_start().starts_with(start)) =>
            {
                ""
            }
            text => text,
        });
        let has_image = content.objects().any(Part::is_image)
            || [&item.images, &item.local_images]
                .iter()
                .any(|list| list.items().iter().any(|url| !url.str().is_empty()));
        let text = item.message.or(&typed);
        cx.prompt(
            "user:prompt",
            if text.is_empty() && has_image {
                IMAGE
            } else {
                text
            },
        );
        self.last_reply = None;
        Ok(())
    }

    /// The legacy layout writes each reply as two neighbouring records of different types.
    fn reply(
        &mut self,
        record_type: &'static str,
        item: &Item<'_>,
        cx: &mut Context,
    ) -> serde_json::Result<()> {
        let content = Field::read(item.content)?;
        let parts = content.text(Part::as_text);
        let text = item.message.or(&parts);
        let last = self.last_reply.take();
        if !last
            .is_some_and(|(last_type, last)| last_type != record_type && last.trim() == text.trim())
        {
            cx.message(record_type, text);
            self.last_reply = Some((record_type, text.into()));
        }
        Ok(())
    }

    fn end_turn(&mut self, record_type: &'static str, item: &Item<'_>, cx: &mut Context) {
        match item.error.object().map_or(item.error.str(), |error| {
            error.message.or("the turn failed")
        }) {
            message if message.is_empty() || message == self.last_error => {}
            message => self.error(record_type, message, cx),
        }
        cx.lifecycle(record_type, Phase::TurnEnd);
        self.calls.end_turn();
        self.last_error.clear();
    }

    /// The message is often the API's whole JSON reply.
    fn error(&mut self, record_type: &'static str, message: &str, cx: &mut Context) {
        let body: Value = serde_json::from_str(message).unwrap_or_default();
        cx.error(
            record_type,
            body["error"]["message"].as_str().unwrap_or(message),
            true,
        );
        message.clone_into(&mut self.last_error);
    }
}
