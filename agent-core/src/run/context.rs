//! Keeps the history inside the model's window.
//!
//! Three remedies are tried in turn: old results shrink, old turns are summarised, and the newest turn shrinks.

use std::fmt::Write;

use super::compaction::{Compaction, SHRUNK_BYTES};
use super::size::{size, tool_size};
use super::window::RequestPlan;
use super::{Run, Status};
use crate::message::Message;
use crate::provider::{Finish, ProviderError, Reply};
use crate::text::{Keep, Limit, truncate};
use crate::tool::ToolSpec;

const SUMMARISE: &str = "Below is the earlier part of your work as an agent. Summarise it so that you can carry on \
    without it: what was asked, found and changed (with paths and names), what failed, and what is left. Keep every \
    rule that the user gave on how to work. Be brief.";
const SUMMARISE_AGAIN: &str =
    "Your last reply held no summary. Write it as your answer, in plain text.";
/// The least room in bytes for a compaction that the user asked for, if the window allows. The user's messages get
/// half, and the summary an eighth.
const ROOM_ON_REQUEST: usize = 64_000;

impl Run {
    /// Compacts the history if it needs it, and says what to ask. It fails when the server has refused a request
    /// and no smaller one can be made.
    pub(super) fn fit_context(&mut self, tools: &[ToolSpec]) -> Result<RequestPlan, ProviderError> {
        self.fit_images();
        let mut plan = RequestPlan {
            summarises: None,
            message_bytes: size(&self.history),
            other_bytes: self.other_bytes(tools),
        };
        if self.progress.context.image_trial.is_some() {
            let messages = self.history_without_images();
            plan.message_bytes = size(&messages);
            self.outgoing.messages = Some(messages);
            return Ok(plan);
        }
        if let Some(trial) = &self.progress.context.trial {
            // The history stays whole until the smaller one has passed.
            let mut history = self.history.clone();
            let mut progress = self.progress.clone();
            Compaction {
                history: &mut history,
                progress: &mut progress,
                room: trial.room,
            }
            .without_summary();
            plan.message_bytes = size(&history);
            if plan.message_bytes >= trial.refused_bytes {
                return Err(trial.error.clone());
            }
            self.outgoing.messages = Some(history.into_messages());
            self.outgoing.task = Some(progress.task);
            return Ok(plan);
        }
        let room = self.room(plan.other_bytes);
        if plan.message_bytes > room || self.progress.is_compaction {
            plan.summarises = self.compact(room);
            plan.message_bytes = size(self.outgoing.messages.as_deref().unwrap_or(&self.history));
        }
        match self.progress.context.final_refusal(plan) {
            Some(refusal) => Err(refusal.clone()),
            None => Ok(plan),
        }
    }

    /// Whether the next step begins a compaction. It returns `true` only once for each compaction.
    pub(crate) fn announce_compaction(&mut self, tools: &[ToolSpec]) -> bool {
        let progress = &self.progress;
        let is_due = !progress.is_compaction_announced
            && !self.has_ended()
            && self.is_free_to_ask()
            && (progress.is_compaction
                || progress.context.trial.is_some()
                || size(&self.history) > self.room(self.other_bytes(tools)));
        self.progress.is_compaction_announced |= is_due;
        is_due
    }

    fn other_bytes(&self, tools: &[ToolSpec]) -> usize {
        let system_bytes = self.setup.system.as_deref().map_or(0, str::len);
        system_bytes + tools.iter().map(tool_size).sum::<usize>()
    }

    /// The server accepted a smaller trial request, so the history shrinks in the same way.
    pub(super) fn keep_trial(&mut self) {
        if self.progress.context.image_trial.take().is_some() {
            self.leave_out_refused_images();
        }
        if let Some(trial) = self.progress.context.trial.take() {
            self.progress.context.limit_to(trial.refused_bytes);
            self.compaction(trial.room).without_summary();
        }
    }

    /// Takes the summary of the messages before `end`. One that is missing is asked for again, and then done without.
    pub(super) fn take_summary(&mut self, plan: RequestPlan, end: usize, reply: Reply) {
        let is_usable = reply.finish != Finish::Refused && !reply.message.text.trim().is_empty();
        let summary = is_usable.then(|| self.secrets.masked(reply.message.text));
        self.progress.lacks_summary = !is_usable && !self.progress.lacks_summary;
        if self.progress.lacks_summary {
            return;
        }
        let mut room = self.room(plan.other_bytes);
        if self.progress.is_compaction {
            // The user asked for this compaction, so the history is kept unless the summary is whole.
            if !is_usable || reply.finish == Finish::CutOff {
                return self.stop(Status::Unfinished("it gave no whole summary".into()));
            }
            room = room.min(size(&self.history).max(ROOM_ON_REQUEST));
            self.stop(Status::Ok);
        }
        let end = end.min(self.history.len());
        self.compaction(room).replace_span(end, summary.as_deref());
    }

    /// Shrinks the history, or else prepares a request for a summary and returns the end of its span.
    fn compact(&mut self, room: usize) -> Option<usize> {
        if self.progress.is_compaction {
            return Some(self.ask_for_summary(self.history.len()));
        }
        if self.must_answer_now() {
            self.compaction(room).without_summary();
            return None;
        }
        let mut compaction = self.compaction(room);
        compaction.shrink_old_results();
        let Some(end) = compaction.span_to_replace() else {
            compaction.shrink_newest_turn();
            return None;
        };
        Some(self.ask_for_summary(end))
    }

    fn ask_for_summary(&mut self, end: usize) -> usize {
        let transcript = transcript(&self.history[..end]);
        // This request has no system prompt and no tools, so it has their room too.
        let transcript = truncate(
            &transcript,
            Limit::Bytes(self.room(0) / 4 * 3),
            Keep::Middle,
        )
        .text;
        let guidance = &self.progress.summary_guidance;
        let mut prompt = format!("{SUMMARISE}{guidance}\n\n{transcript}");
        if self.progress.lacks_summary {
            prompt.extend(["\n", SUMMARISE_AGAIN]);
        }
        self.outgoing.messages = Some(vec![Message::note(prompt)]);
        self.outgoing.task = Some(0);
        end
    }

    fn compaction(&mut self, room: usize) -> Compaction<'_> {
        Compaction {
            history: &mut self.history,
            progress: &mut self.progress,
            room,
        }
    }

    fn room(&self, other_bytes: usize) -> usize {
        let window = self.setup.limits.context_window;
        let reply_tokens = self.setup.settings.max_output_tokens;
        self.progress
            .context
            .room(window, reply_tokens, other_bytes)
    }
}

fn transcript(messages: &[Message]) -> String {
    let mut text = String::new();
    for message in messages {
        // Writing to a string cannot fail.
        let _ = match message {
            Message::User(user) => writeln!(text, "User: {}", user.text),
            Message::Tool(result) => {
                writeln!(text, "Result of {}: {}", result.name(), result.model_text())
            }
            Message::Assistant(turn) => {
                writeln!(text, "You: {}", turn.text).and(turn.calls.iter().try_for_each(|call| {
                    let arguments = call.arguments.to_value().to_string();
                    let arguments =
                        truncate(&arguments, Limit::Bytes(SHRUNK_BYTES), Keep::Head).text;
                    writeln!(text, "You called {} {arguments}", call.name)
                }))
            }
        };
    }
    text
}
