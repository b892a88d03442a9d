//! The workflow, which only sequences steps. A change to the commands that it makes needs `patched`, as recorded
//! histories must replay.

use std::time::Duration;

use agent_core::store::LogState;
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityExecutionError, ActivityOptions, ApplicationFailure,
    ContinueAsNewOptions, SyncWorkflowContext, TimeoutType, WorkflowCancellationToken,
    WorkflowContext, WorkflowResult,
};

use super::activity::Activities;
use super::payload::{Settings, StepInput, WorkflowInput};

/// The type of the failure when a workspace's worker takes no step.
pub(super) const WORKER_GONE: &str = "WorkerGone";
/// Temporal wants a limit. The run's own deadline and the heartbeats are those that count.
const LONGEST_STEP: Duration = Duration::from_secs(365 * 24 * 3600);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[workflow]
#[derive(Default)]
pub struct AgentRun {
    /// A signal has come since the last step was scheduled.
    is_woken: bool,
}

#[workflow_methods]
impl AgentRun {
    #[run(name = "agent_run")]
    pub async fn run(cx: &mut WorkflowContext<Self>, input: WorkflowInput) -> WorkflowResult<()> {
        take_steps(cx, input).await
    }

    /// The run's inbox has a decision or a steering message.
    #[signal]
    pub fn wake(&mut self, _cx: &mut SyncWorkflowContext<Self>) {
        self.is_woken = true;
    }

    #[signal]
    pub fn cancel(&mut self, cx: &mut SyncWorkflowContext<Self>) {
        cx.cancellation_token().cancel();
    }
}

async fn take_steps(
    cx: &WorkflowContext<AgentRun>,
    mut input: WorkflowInput,
) -> WorkflowResult<()> {
    let cancellation = cx.cancellation_token();
    loop {
        let is_cancelled = cancellation.is_cancelled();
        let is_long = cx.continue_as_new_suggested()
            || cx.history_length() >= input.settings.max_history_events;
        // No signal is lost: the next workflow begins with a step, which reads the inbox.
        if is_long && !is_cancelled {
            match cx.continue_as_new(input, ContinueAsNewOptions::default())? {}
        }

        cx.state_mut(|run| run.is_woken = false);
        let step = StepInput {
            log: input.log.clone(),
            workflow: cx.info().first_execution_run_id().to_owned(),
            previous: input.previous,
            is_cancelled,
        };
        let options = step_options(&input.settings, is_cancelled);
        input.previous = match cx.execute_activity(Activities::step, step, options).await {
            Ok(output) => output,
            // The step was interrupted, and one more closes the run.
            Err(_) if cancellation.is_cancelled() && !is_cancelled => continue,
            Err(error) => return Err(failure(&error).into()),
        };

        if cx.state(|run| run.is_woken) {
            continue;
        }
        match input.previous.state {
            LogState::Ended => return Ok(()),
            // It fails on cancellation, which the next step carries out.
            LogState::Waiting => drop(cx.wait_condition(|run| run.is_woken).await),
            _ => {}
        }
    }
}

fn step_options(settings: &Settings, is_cancelled: bool) -> ActivityOptions {
    let queue = settings.workspace_queue.as_ref();
    // A provider's error is a step's result and no failure, so this never repeats a request that was answered.
    let retries = RetryPolicy::builder()
        .initial_interval(FIRST_PAUSE)
        .maximum_interval(LONGEST_PAUSE);
    // The step that closes a cancelled run needs a token of its own, or it would be cancelled at once.
    let token = is_cancelled.then(WorkflowCancellationToken::new);
    ActivityOptions::with_start_to_close_timeout(LONGEST_STEP)
        .heartbeat_timeout(settings.heartbeat_timeout)
        .retry_policy(retries.build())
        .maybe_task_queue(queue.map(|queue| queue.name.clone()))
        .maybe_schedule_to_start_timeout(queue.map(|queue| queue.timeout))
        .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
        .maybe_cancellation_token(token)
        .build()
}

fn failure(error: &ActivityExecutionError) -> ApplicationFailure {
    let timeout = error.as_timeout().map(|timeout| timeout.timeout_type());
    if timeout == Some(TimeoutType::ScheduleToStart) {
        return ApplicationFailure::builder("no worker has answered on the workspace's queue")
            .type_name(WORKER_GONE.to_owned())
            .build();
    }
    let cause = error.cause().map(|cause| cause.failure().message.clone());
    ApplicationFailure::new(cause.unwrap_or_else(|| error.to_string()))
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use temporalio_common::protos::temporal::api::history::v1::History;
    use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;
    use temporalio_sdk::workflow_replayer::{WorkflowReplayer, WorkflowReplayerOptions};

    use super::*;

    const SAMPLE: &[u8] = include_bytes!("../../tests/temporal/samples/histories-v1.pb");

    async fn replays(history: History) -> bool {
        let options = WorkflowReplayerOptions::new().register_workflow::<AgentRun>();
        let replayer = WorkflowReplayer::new(options.unwrap().build()).unwrap();
        let history: temporalio_client::WorkflowHistory = history.into();
        replayer.replay_workflow(history).await.is_ok()
    }

    #[tokio::test]
    async fn the_histories_of_earlier_releases_replay() {
        let mut unread = SAMPLE;
        for _ in 0..3 {
            let mut history = History::decode_length_delimited(&mut unread).unwrap();
            assert!(replays(history.clone()).await);
            for event in &mut history.events {
                if let Some(Attributes::ActivityTaskScheduledEventAttributes(step)) =
                    &mut event.attributes
                {
                    step.activity_type.as_mut().unwrap().name = "another".into();
                }
            }
            assert!(!replays(history).await);
        }
        assert!(unread.is_empty());
    }
}
