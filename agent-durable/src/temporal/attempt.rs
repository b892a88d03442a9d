//! One try at a step, and how it makes the run its own.

use std::sync::OnceLock;
use std::time::SystemTime;

use agent_core::CancellationToken;
use agent_core::run::Run;
use serde::Serialize;

use super::payload::StepInput;
use super::step_error::StepError;

/// The key under which a run remembers the workflow that drives it.
const WORKFLOW: &str = "temporal.workflow";
/// The key under which a run remembers when the attempt that last saved it had started.
const STARTED: &str = "temporal.started";

pub(super) struct Attempt {
    pub input: StepInput,
    /// It counts from 1.
    pub number: u32,
    /// By the server's clock, which is the same for all workers.
    started: Option<SystemTime>,
    /// Ends the run as cancelled.
    pub cancel: CancellationToken,
    /// The position in the inbox from which a cancellation counts. The step sets it once it has read the inbox.
    pub cancellable_from: OnceLock<u64>,
}

impl Attempt {
    pub fn new(input: StepInput, number: u32, started: Option<SystemTime>) -> Self {
        Self {
            input,
            number,
            started,
            cancel: CancellationToken::new(),
            cancellable_from: OnceLock::new(),
        }
    }

    pub fn is_retry(&self) -> bool {
        self.number > 1
    }

    /// Whether this attempt's workflow has yet to save the run.
    pub fn is_first_of_workflow(&self, run: &Run) -> bool {
        run.remembered::<String>(WORKFLOW).as_ref() != Some(&self.input.workflow)
    }

    /// Marks the run as this attempt's, unless a later one has saved it.
    ///
    /// The journal refuses an attempt that loaded the run too early. This refuses one that loads it too late, as on a
    /// worker that was frozen with the task in hand. It would take the later attempt's call in flight for lost.
    pub fn claim(&self, run: &mut Run) -> Result<(), StepError> {
        if let Some(started) = self.started {
            let latest: Option<SystemTime> = run.remembered(STARTED);
            if latest.is_some_and(|latest| latest > started) {
                return Err(StepError::Superseded);
            }
            remember(run, STARTED, &started)?;
        }
        if self.is_first_of_workflow(run) {
            remember(run, WORKFLOW, &self.input.workflow)?;
            run.reopen();
        }
        Ok(())
    }
}

fn remember(run: &mut Run, key: &str, value: &impl Serialize) -> Result<(), StepError> {
    let remembered = run.remember(key, value);
    remembered.map_err(|error| StepError::Unsaved(error.output.text))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use agent_core::store::LogId;

    use super::*;
    use crate::temporal::payload::StepOutput;

    fn attempt(second: u64) -> Attempt {
        let input = StepInput {
            log: LogId::new("acme", "run"),
            workflow: "workflow".into(),
            previous: StepOutput::NONE,
            is_cancelled: false,
        };
        let started = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
        Attempt::new(input, 1, Some(started))
    }

    #[test]
    fn an_attempt_that_wakes_after_a_later_one_has_saved_is_refused() {
        let mut run = Run::new("Work.");
        assert!(attempt(2).is_first_of_workflow(&run));
        attempt(2).claim(&mut run).unwrap();

        let refused = attempt(1).claim(&mut run);
        assert!(matches!(refused, Err(StepError::Superseded)));
        assert!(!attempt(3).is_first_of_workflow(&run));
        attempt(3).claim(&mut run).unwrap();
    }
}
