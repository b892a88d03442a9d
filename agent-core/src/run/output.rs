//! An answer of a type that the host names.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{Run, Status, history};
use crate::message::Message;
use crate::text::{Keep, Limit, truncate};
use crate::tool::schema_for;

const MAX_FAULT_CHARS: usize = 1000;

impl Run {
    /// Asks for the final answer as JSON of type `T`. It has no effect once a step has been taken.
    #[must_use]
    pub fn with_output<T: JsonSchema>(mut self) -> Self {
        if let (None, Some(mut task)) = (&self.setup.output_schema, self.unstarted_task().cloned())
        {
            let schema = self.setup.output_schema.insert(schema_for::<T>());
            task.text += &format!(
                "\n\nGive your final answer as JSON alone, fitting this JSON Schema: {schema}"
            );
            self.history
                .replace(self.progress.task, Message::User(task));
        }
        self.masked_afresh()
    }

    /// After [`Step::Done`](super::Step::Done): the answer, if the model finished and it deserializes as `T`.
    ///
    /// On a mismatch the run reopens with the fault put to the model, so step again; past
    /// [`max_output_retries`](super::Limits::max_output_retries) it ends as [`Status::InvalidOutput`].
    pub fn check_output<T: DeserializeOwned>(&mut self) -> Option<T> {
        let (_, turn) = history::last_turn(&self.history)
            .filter(|_| self.progress.status == Some(Status::Ok))?;
        let fault = match serde_json::from_str(unfenced(&turn.text)) {
            Ok(output) => return Some(output),
            Err(fault) => truncate(
                &fault.to_string(),
                Limit::Chars(MAX_FAULT_CHARS),
                Keep::Middle,
            )
            .text
            .into_owned(),
        };
        if self.progress.output_mismatches >= self.setup.limits.max_output_retries {
            self.progress.status = Some(Status::InvalidOutput(fault));
        } else {
            self.progress.output_mismatches += 1;
            self.progress.status = None;
            self.history.push(Message::user(format!(
                "That does not fit the schema: {fault}. Send the JSON alone."
            )));
        }
        None
    }
}

/// Models often wrap JSON in a Markdown code fence, however they are asked.
fn unfenced(text: &str) -> &str {
    let fenced = text
        .trim()
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"));
    fenced.map_or(text, |code| code.strip_prefix("json").unwrap_or(code))
}
