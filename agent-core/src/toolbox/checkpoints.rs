//! Tells a conversation's checkpoints when the agent is at work.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Toolbox;
use super::cancel::after_grace;
use crate::checkpoint::Checkpoints;
use crate::tool::ToolSpec;

/// How long the checkpoints have to record the end of a call, once the run is stopped.
const GRACE: Duration = Duration::from_secs(5);

impl Toolbox {
    /// Tells `checkpoints` when each call that is not read-only starts and ends, so that what changes in between
    /// counts as the agent's work. The time of a review or an approval does not.
    #[must_use]
    pub fn with_checkpoints(mut self, checkpoints: Arc<dyn Checkpoints>) -> Self {
        self.checkpoints = Some(checkpoints);
        self
    }

    /// Runs `call`, which is one of `tool`. It is `None` if the run was stopped before it could start.
    pub(super) async fn between_checkpoints<T>(
        &self,
        tool: &ToolSpec,
        cancel: &CancellationToken,
        call: impl Future<Output = T>,
    ) -> Option<T> {
        // A sub-agent's own calls are told one by one, as it may wait for a person between them.
        let may_write = !tool.read_only && !tool.is_sub_agent;
        let Some(checkpoints) = self.checkpoints.as_ref().filter(|_| may_write) else {
            return Some(call.await);
        };
        let result = match cancel.run_until_cancelled(checkpoints.call_starts()).await {
            Some(()) => Some(call.await),
            None => None,
        };

        tokio::select! {
            () = checkpoints.call_ended() => {}
            () = after_grace(cancel, GRACE) => {}
        }
        result
    }
}
