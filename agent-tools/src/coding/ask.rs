//! The model's questions to the user.

use std::sync::Arc;

use agent_core::tool::{FnTool, ToolContext, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Mutex;

use crate::arguments::normalize;

pub(super) const NAME: &str = "ask_user";
const DESCRIPTION: &str = "Asks the user one question and waits for the answer. Use it for a decision that is theirs, \
    never for what you can find out.";
const NO_ANSWER: &str = "The user did not answer. Go on with your best judgement and say what you assumed, or end \
    your reply with the question.";
const MAX_OPTIONS: usize = 20;
const MAX_BYTES: usize = 16 << 10;

/// What the model wants to know. It is redacted; pass it through
/// [`printable`](agent_core::text::printable) for a terminal.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Question {
    /// The question.
    pub text: String,
    /// Answers that the model suggests, if any. The user may give another.
    pub options: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    question: String,
    /// Answers to choose from.
    options: Option<Vec<String>>,
}

impl Question {
    fn checked(arguments: Arguments, cx: &ToolContext) -> Result<Self, ToolError> {
        let options = arguments.options.unwrap_or_default();
        let bytes = arguments.question.len() + options.iter().map(String::len).sum::<usize>();
        if arguments.question.trim().is_empty() || options.len() > MAX_OPTIONS || bytes > MAX_BYTES
        {
            return Err(ToolError::invalid_arguments(format!(
                "Give a question and at most {MAX_OPTIONS} options, in at most {MAX_BYTES} bytes together."
            )));
        }
        let redacted = |text: &String| cx.redactor().redact(text).into_owned();
        Ok(Self {
            text: redacted(&arguments.question),
            options: options.iter().map(redacted).collect(),
        })
    }
}

/// The tool `ask_user`, which puts the model's questions to `ask`, one at a time.
///
/// `None` or a blank answer tells the model to go on without one. The wait counts toward the run's deadline, and the
/// future is dropped if the run is cancelled.
pub fn ask_user<F>(ask: impl Fn(Question) -> F + Send + Sync + 'static) -> FnTool
where
    F: Future<Output = Option<String>> + Send + 'static,
{
    let ask = Arc::new(Mutex::new(ask));
    let call = move |arguments, cx| {
        let ask = ask.clone();
        async move {
            let question = Question::checked(arguments, &cx)?;
            let ask = ask.lock().await;
            let answer = ask(question).await;
            let answer = answer.filter(|answer| !answer.trim().is_empty());
            answer.ok_or_else(|| ToolError::new("no_answer", NO_ANSWER))
        }
    };
    FnTool::new(NAME, DESCRIPTION, call)
        .with_normalizer(normalize)
        .read_only()
}
