//! The workflow, which only sequences steps. A change to the commands that it makes needs `patched`, as recorded
//! histories must replay.

use std::time::Duration;

use agent_core::store::LogState;
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityExecutionError, ActivityOptions, ApplicationFailure,
    ContinueAsNewOptions, SyncWorkflowContext, TimeoutType, WorkflowCancellationToken,
    WorkflowContext, WorkflowContextView, WorkflowResult,
};

use super::activity::Steps;
use super::payload::{Order, Plan, Settings};

/// The type of the failure when a workspace's worker takes no step.
pub(super) const WORKER_GONE: &str = "WorkerGone";
/// Temporal wants a limit. The run's own deadline and the heartbeats are those that count.
const LONGEST_STEP: Duration = Duration::from_secs(365 * 24 * 3600);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[workflow]
pub struct AgentRun {
    state: LogState,
    /// A signal has come since the last step was scheduled.
    is_woken: bool,
}

impl Default for AgentRun {
    fn default() -> Self {
        Self {
            state: LogState::Running,
            is_woken: false,
        }
    }
}

#[workflow_methods]
impl AgentRun {
    #[run(name = "agent_run")]
    pub async fn run(cx: &mut WorkflowContext<Self>, plan: Plan) -> WorkflowResult<()> {
        sequence(cx, plan).await
    }

    /// The run's inbox has a decision or a steering message.
    #[signal]
    pub fn wake(&mut self, _cx: &mut SyncWorkflowContext<Self>) {
        self.is_woken = true;
        if self.state == LogState::Waiting {
            self.state = LogState::Running;
        }
    }

    #[signal]
    pub fn cancel(&mut self, cx: &mut SyncWorkflowContext<Self>) {
        cx.cancellation_token().cancel();
    }

    #[query]
    pub fn state(&self, _cx: &WorkflowContextView) -> LogState {
        self.state
    }
}

async fn sequence(cx: &WorkflowContext<AgentRun>, mut plan: Plan) -> WorkflowResult<()> {
    let cancellation = cx.cancellation_token();
    loop {
        let is_cancelled = cancellation.is_cancelled();
        let is_long = cx.continue_as_new_suggested()
            || cx.history_length() >= plan.settings.max_history_events;
        // No signal is lost: the next workflow begins with a step, which reads the inbox.
        if is_long && !is_cancelled {
            match cx.continue_as_new(plan, ContinueAsNewOptions::default())? {}
        }

        cx.state_mut(|run| *run = AgentRun::default());
        let order = Order {
            log: plan.log.clone(),
            workflow: cx.info().first_execution_run_id().to_owned(),
            last: plan.last,
            is_cancelled,
        };
        let options = options(&plan.settings, is_cancelled);
        plan.last = match cx.execute_activity(Steps::step, order, options).await {
            Ok(report) => report,
            // The step was interrupted, and one more closes the run.
            Err(_) if cancellation.is_cancelled() && !is_cancelled => continue,
            Err(error) => return Err(failure(&error).into()),
        };

        if cx.state(|run| run.is_woken) {
            continue;
        }
        cx.state_mut(|run| run.state = plan.last.state);
        match plan.last.state {
            LogState::Ended => return Ok(()),
            // It fails on cancellation, which the next step carries out.
            LogState::Waiting => drop(cx.wait_condition(|run| run.is_woken).await),
            _ => {}
        }
    }
}

fn options(settings: &Settings, is_cancelled: bool) -> ActivityOptions {
    let workspace = settings.workspace.as_ref();
    // Only a dead worker or a failed store fails a step. A provider's error is its result, so no request is retried here.
    let retries = RetryPolicy::builder()
        .initial_interval(FIRST_PAUSE)
        .maximum_interval(LONGEST_PAUSE);
    ActivityOptions::with_start_to_close_timeout(LONGEST_STEP)
        .heartbeat_timeout(settings.heartbeat_timeout)
        .retry_policy(retries.build())
        .maybe_task_queue(workspace.map(|workspace| workspace.queue.clone()))
        .maybe_schedule_to_start_timeout(workspace.map(|workspace| workspace.patience))
        .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
        .maybe_cancellation_token(is_cancelled.then(WorkflowCancellationToken::new))
        .build()
}

fn failure(error: &ActivityExecutionError) -> ApplicationFailure {
    let timeout = error.as_timeout().map(|timeout| timeout.timeout_type());
    if timeout == Some(TimeoutType::ScheduleToStart) {
        let failure =
            ApplicationFailure::builder("no worker has answered on the workspace's queue");
        return failure.type_name(WORKER_GONE.to_owned()).build();
    }
    let cause = error.cause().map(|cause| cause.failure().message.clone());
    ApplicationFailure::new(cause.unwrap_or_else(|| error.to_string()))
}
