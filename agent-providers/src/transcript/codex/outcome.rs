//! Whether a call worked. Codex has no one field for that.

use std::borrow::Cow;

use serde::Deserialize;

use super::record::{Item, Part};
use crate::transcript::json::Field;

/// The lines ahead of `Output:` are few and short.
const MAX_HEADER_LINES: usize = 8;
/// How a call that never ran, or was stopped, begins its output.
const REFUSALS: [&str; 2] = ["apply_patch verification failed", "aborted by user"];

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Outcome {
    pub failed: bool,
    pub exit_code: Option<i32>,
}

impl Outcome {
    fn exited(exit_code: Option<i32>) -> Self {
        Self {
            failed: exit_code.is_some_and(|code| code != 0),
            exit_code,
        }
    }

    fn failed_if(self, failed: bool) -> Self {
        Self {
            failed: self.failed || failed,
            ..self
        }
    }

    /// Either account of a failure counts, and a failure never reports exit code 0.
    pub fn and(self, other: Self) -> Self {
        let failed = self.failed || other.failed;
        let mut codes = self.exit_code.into_iter().chain(other.exit_code);
        Self {
            failed,
            exit_code: codes.find(|code| *code != 0 || !failed),
        }
    }

    /// What an item's own fields say.
    pub fn stated(item: &Item<'_>) -> Self {
        let status_failed = matches!(item.status.str(), "failed" | "declined" | "incomplete");
        Self::exited(item.exit_code.int())
            .failed_if(status_failed || item.success.is(false) || item.is_error.is(true))
    }
}

/// The text in an `output` or a `result`, and what it says of the outcome.
pub(super) fn read<'s>(output: &'s Field<'_, Part<'_>>) -> (Cow<'s, str>, Outcome) {
    let Some(wrapper) = output.object() else {
        let text = output.text(Part::as_text);
        return match unwrap_json(&text) {
            Some((inner, outcome)) => (inner.into(), outcome),
            None => {
                let outcome = header(&text);
                (text, outcome)
            }
        };
    };
    let inner = [&wrapper.ok, &wrapper.err, &wrapper.content, &wrapper.output];
    let (text, outcome) = match inner
        .into_iter()
        .find(|field| !matches!(field, Field::Absent))
    {
        Some(inner) => read(inner),
        None => (wrapper.as_text().into(), Outcome::default()),
    };
    let failed = wrapper.success.is(false)
        || wrapper.is_error.is(true)
        || !matches!(wrapper.err, Field::Absent);
    (text, outcome.failed_if(failed))
}

/// Older releases write a command's output and exit code as JSON inside the string.
fn unwrap_json(text: &str) -> Option<(String, Outcome)> {
    #[derive(Deserialize)]
    struct Wrapped {
        output: String,
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        exit_code: i32,
    }
    let wrapped: Wrapped = text
        .starts_with('{')
        .then(|| serde_json::from_str(text).ok())??;
    Some((
        wrapped.output,
        Outcome::exited(Some(wrapped.metadata.exit_code)),
    ))
}

/// Only lines ahead of `Output:` count, since a command may print anything after it.
fn header(text: &str) -> Outcome {
    let mut outcome = Outcome::default();
    for line in text.lines().take(MAX_HEADER_LINES) {
        if line == "Output:" {
            return outcome;
        }
        let code = line
            .strip_prefix("Process exited with code ")
            .or(line.strip_prefix("Exit code: "));
        let stated = Outcome::exited(code.and_then(|code| code.trim().parse().ok()));
        outcome = outcome.and(stated.failed_if(line == "Script failed"));
    }
    let first = text
        .lines()
        .find(|line| !line.starts_with("Wall time"))
        .unwrap_or_default();
    Outcome::default().failed_if(REFUSALS.iter().any(|refusal| first.starts_with(refusal)))
}
