//! An answer of a type that the host names.

use schemars::JsonSchema;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::{Run, Status, history};
use crate::message::Message;
use crate::schema;
use crate::text::{Keep, Limit, truncate};
use crate::tool::schema_for;

const MAX_FAULT_CHARS: usize = 1000;

impl Run {
    /// Asks for the final answer as JSON of type `T`. It has no effect once a step has been taken.
    #[must_use]
    pub fn with_output<T: JsonSchema>(mut self) -> Self {
        if self.setup.output_schema.is_none()
            && let Some(mut task) = self.unstarted_task().cloned()
        {
            self.setup.output_schema = Some(schema_for::<T>());
            task.text += &self.output_request();
            self.history
                .replace(self.progress.task, Message::User(task));
        }
        self.remasked()
    }

    /// What the task is given at its end, if a typed answer is wanted.
    pub(super) fn output_request(&self) -> String {
        let schema = self.setup.output_schema.as_ref();
        schema.map_or_else(String::new, |schema| {
            format!("\n\nGive your final answer as JSON alone, fitting this JSON Schema: {schema}")
        })
    }

    /// After [`Step::Done`](super::Step::Done): the answer, if the model finished, and it deserializes as `T` and fits
    /// the whole schema that the run was given.
    ///
    /// On a mismatch the run reopens with the fault put to the model, so step again; past
    /// [`max_output_retries`](super::Limits::max_output_retries) it ends as [`Status::InvalidOutput`].
    pub fn check_output<T: DeserializeOwned>(&mut self) -> Option<T> {
        let fault = match self.output()? {
            Ok(output) => return Some(output),
            Err(fault) => fault,
        };
        if self.progress.output_mismatches >= self.setup.limits.max_output_retries {
            self.progress.status = Some(Status::InvalidOutput(fault));
        } else {
            self.progress.output_mismatches += 1;
            self.progress.status = None;
            self.add_note(format!(
                "That does not fit the schema: {fault}. Send the JSON alone."
            ));
        }
        None
    }

    /// [`check_output`](Self::check_output) for a driver that does not know the type. A run that was not asked for
    /// one is left as it is.
    pub fn check_output_schema(&mut self) {
        if self.setup.output_schema.is_some() {
            self.check_output::<IgnoredAny>();
        }
    }

    /// Ends the run as invalid if its answer does not fit, even if the driver never checked.
    pub(super) fn reject_invalid_output(&mut self) {
        if self.setup.output_schema.is_some()
            && let Some(Err(fault)) = self.output::<IgnoredAny>()
        {
            self.progress.status = Some(Status::InvalidOutput(fault));
        }
    }

    /// The finished answer, or its fault.
    fn output<T: DeserializeOwned>(&self) -> Option<Result<T, String>> {
        let (_, turn) = history::last_turn(&self.history)
            .filter(|_| self.progress.status == Some(Status::Ok))?;
        let json = json_in(&turn.text);
        let read = || {
            let output = serde_json::from_str(json).map_err(|fault| fault.to_string())?;
            if let Some(schema) = &self.setup.output_schema {
                let value: Value = serde_json::from_str(json).map_err(|fault| fault.to_string())?;
                schema::check(schema, &value)?;
            }
            Ok(output)
        };
        let short = |fault: String| {
            truncate(&fault, Limit::Chars(MAX_FAULT_CHARS), Keep::Middle)
                .text
                .into_owned()
        };
        Some(read().map_err(short))
    }
}

/// The JSON in an answer. However they are asked, models wrap it in a code fence or put a sentence around it.
pub(crate) fn json_in(text: &str) -> &str {
    let text = text.trim();
    let fenced = fenced_blocks(text);
    let likeliest_first = || {
        let blocks = fenced.iter().rev().copied();
        blocks.chain(
            [('{', '}'), ('[', ']')]
                .into_iter()
                .filter_map(|ends| set_apart(text, ends)),
        )
    };
    let is_json = |part: &&str| serde_json::from_str::<IgnoredAny>(part).is_ok();
    // If no part parses, the likeliest is returned, so that the error is about the JSON and not the prose around it.
    std::iter::once(text)
        .chain(likeliest_first())
        .find(is_json)
        .or(likeliest_first().next())
        .unwrap_or(text)
}

/// What stands between code fences, without the name of the language.
fn fenced_blocks(text: &str) -> Vec<&str> {
    let blocks = text.split("```").skip(1).step_by(2);
    blocks
        .map(|block| match block.split_at_checked("json".len()) {
            Some((language, code)) if language.eq_ignore_ascii_case("json") => code,
            _ => block,
        })
        .collect()
}

/// All from the first `open` to the last `close`, if that starts a line or ends the text. Brackets in the middle of a
/// sentence are prose.
fn set_apart(text: &str, (open, close): (char, char)) -> Option<&str> {
    let start = text.find(['{', '['])?;
    let end = text.rfind(close)? + 1;
    let starts_line = text[..start].trim_end_matches(' ').rsplit('\n').next() == Some("");
    let is_apart = starts_line || end == text.len();
    text.get(start..end)
        .filter(|part| is_apart && part.starts_with(open))
}
