//! The host's code at three points of a task: on a user's message, before compaction, and at the end.
//!
//! **Hooks before and after a call** are a [`Policy`](crate::toolbox::Policy)'s `review` and `amend`. They sit on the
//! toolbox, so they hold for every caller, and not just for the loop.
//!
//! ```
//! use agent_core::{Agent, Hook, async_trait, run::Run, testing::ScriptedProvider};
//!
//! struct Thorough;
//!
//! #[async_trait]
//! impl Hook for Thorough {
//!     async fn on_end(&self, _: &Run, answer: &str) -> Result<(), String> {
//!         match answer.contains("tests pass") {
//!             true => Ok(()),
//!             false => Err("Run the tests, and say how they went.".into()),
//!         }
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let model = ScriptedProvider::new().say("Fixed.").say("Fixed, and the tests pass.");
//! let outcome = Agent::new(model).with_hook(Thorough).run("Fix the parser.").await;
//! assert_eq!(outcome.text, "Fixed, and the tests pass.");
//! # }
//! ```

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use crate::message::UserMessage;
use crate::panic::catch_panic;
use crate::run::Run;
use crate::text::Redactor;
use crate::tool::ToolSpec;

/// The host's code at three points of a task. For a hook before or after a call, see
/// [`Policy`](crate::toolbox::Policy).
///
/// A hook fails if it panics or overruns [its deadline](Hooks::with_timeout). Its future is dropped when the task is
/// stopped.
#[async_trait]
pub trait Hook: Send + Sync {
    /// Sees a task, or a steering or queued message, before it is stored or sent. It may change the message, add to it,
    /// or refuse it with a reason for the user. If it fails, the message is not sent.
    async fn on_message(&self, session_id: &str, message: &mut UserMessage) -> Result<(), String> {
        let _ = (session_id, message);
        Ok(())
    }

    /// Sees the history before it is made smaller, and may say in up to 4 kB what a summary should keep. If it fails,
    /// compaction goes ahead.
    async fn before_compaction(&self, run: &Run) -> Option<String> {
        let _ = run;
        None
    }

    /// Judges the model's answer. An error, cut to 16 kB, sends the model back to work with those words.
    ///
    /// If it fails, the answer is kept and the run ends as [`HookError`](crate::Status::HookError). It is asked again
    /// whenever a run that has its answer is driven, as after a crash.
    async fn on_end(&self, run: &Run, answer: &str) -> Result<(), String> {
        let _ = (run, answer);
        Ok(())
    }
}

/// Some [`Hook`]s in the order that they are asked, and their bounds. A loop of your own calls them through this.
#[derive(Clone)]
pub struct Hooks {
    hooks: Vec<Arc<dyn Hook>>,
    timeout: Duration,
    max_send_backs: u32,
}

/// Why a message did not get past the hooks.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MessageRejection {
    /// A hook refused it, for this reason.
    #[error("a hook refused the message: {0}")]
    Refused(String),
    /// A hook panicked or overran its deadline.
    #[error("the message was not sent, as a hook failed: {0}")]
    Failed(String),
}

impl Hooks {
    /// No hooks.
    pub fn new() -> Self {
        Self {
            hooks: Vec::new(),
            timeout: Duration::from_secs(60),
            max_send_backs: 3,
        }
    }

    /// Adds a hook.
    #[must_use]
    pub fn with(mut self, hook: impl Hook + 'static) -> Self {
        self.hooks.push(Arc::new(hook));
        self
    }

    /// Sets how long each hook has for one answer. The default is a minute.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets how often in one task the model is sent back to work. The default is 3, and one more objection ends the run
    /// as [`Unfinished`](crate::Status::Unfinished).
    #[must_use]
    pub fn with_max_send_backs(self, max_send_backs: u32) -> Self {
        Self {
            max_send_backs,
            ..self
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.hooks.is_empty()
    }

    /// Puts a message to each [`Hook::on_message`]. Neither they nor the result show a secret that `redactor` knows.
    pub async fn review(
        &self,
        session_id: &str,
        mut message: UserMessage,
        redactor: &Redactor,
    ) -> Result<UserMessage, MessageRejection> {
        let masked = |text: String| redactor.without_registered(&text).into_owned();
        redactor.mask_registered(&mut message.text);
        for hook in &self.hooks {
            let verdict = self.ask(async { hook.on_message(session_id, &mut message).await });
            let verdict = verdict
                .await
                .map_err(masked)
                .map_err(MessageRejection::Failed)?;
            verdict.map_err(masked).map_err(MessageRejection::Refused)?;
            redactor.mask_registered(&mut message.text);
        }
        Ok(message)
    }

    /// Before a run is first stored: [reviews](Self::review) its task. If that does not pass, this ends the run and
    /// returns `false`, and the run should not be stored.
    pub async fn review_task(&self, run: &mut Run, cancel: &CancellationToken) -> bool {
        let Some(task) = run.task_to_review().filter(|_| !self.is_empty()) else {
            return true;
        };
        let review =
            cancel.run_until_cancelled(self.review(run.session_id(), task, run.redactor()));
        match review.await {
            Some(Ok(task)) => run.take_reviewed_task(task),
            Some(Err(MessageRejection::Refused(reason))) => run.reject_task(reason),
            Some(Err(MessageRejection::Failed(cause))) => run.hook_failed(cause),
            None => run.cancel(),
        }
        !run.has_ended()
    }

    /// Before each step: asks each [`Hook::before_compaction`], if that step will compact. It returns the failures.
    pub async fn before_step(
        &self,
        run: &mut Run,
        tools: &[ToolSpec],
        stop: &CancellationToken,
    ) -> Vec<String> {
        let mut failures = Vec::new();
        if self.is_empty() || !run.announce_compaction(tools) {
            return failures;
        }
        for hook in &self.hooks {
            let asking = self.ask(async { hook.before_compaction(run).await });
            match stop.run_until_cancelled(asking).await {
                Some(Ok(guidance)) => run.guide_summary(&guidance.unwrap_or_default()),
                Some(Err(cause)) => failures.push(cause),
                None => break,
            }
        }
        failures
    }

    /// After [`Step::Done`](crate::run::Step::Done): puts an answer to each [`Hook::on_end`], and returns the first
    /// objection. Step again if the run no longer [has ended](Run::has_ended).
    pub async fn review_answer(&self, run: &mut Run, stop: &CancellationToken) -> Option<String> {
        for hook in &self.hooks {
            let answer = run.answer()?;
            let asking = self.ask(async { hook.on_end(run, answer).await });
            match stop.run_until_cancelled(asking).await {
                Some(Ok(Ok(()))) => {}
                Some(Ok(Err(objection))) => {
                    run.send_back(objection.clone(), self.max_send_backs);
                    return Some(objection);
                }
                Some(Err(cause)) => run.hook_failed(cause),
                None => run.withdraw_answer(),
            }
        }
        None
    }

    async fn ask<T>(&self, hook: impl Future<Output = T>) -> Result<T, String> {
        match tokio::time::timeout(self.timeout, catch_panic(hook)).await {
            Ok(answer) => answer.map_err(|panic| format!("it panicked: {panic}")),
            Err(_) => Err(format!(
                "it had not answered after {:?}; `Hooks::with_timeout` gives it longer",
                self.timeout
            )),
        }
    }
}

impl Default for Hooks {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hooks")
            .field("count", &self.hooks.len())
            .field("timeout", &self.timeout)
            .field("max_send_backs", &self.max_send_backs)
            .finish()
    }
}
