//! Storing each step of a sub-agent with its parent's run.

use std::panic::AssertUnwindSafe;

use tokio::sync::{mpsc, oneshot};

use super::{Run, Status};
use crate::toolbox::{ReviewedCall, Save, Saver};

/// Brings each step of a batch's sub-agents into their parent's run, so that they outlive a crash as the run does.
///
/// [`Agent`](crate::Agent) uses one. A loop of your own need not: a sub-agent then reaches the run only when it waits
/// for a person or ends, and a crash before that leaves its call of unknown outcome. With one, repeat this while the
/// calls are performed: [`record`](Self::record), store the run, [`release`](Self::release), and wait for an answer or
/// an [`arrival`](Self::arrival).
#[derive(Debug)]
pub struct SubAgentSaves {
    sender: mpsc::UnboundedSender<Box<Save>>,
    /// A channel makes room for 32 messages at once, so they are boxed to keep an unused one small.
    receiver: mpsc::UnboundedReceiver<Box<Save>>,
    arrived: Vec<Save>,
    /// One for each save that is in the run and not yet stored. Sending on it lets that sub-agent go on.
    receipts: Vec<oneshot::Sender<()>>,
}

impl SubAgentSaves {
    /// An instance that tracks no call yet.
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self {
            sender,
            receiver,
            arrived: Vec::new(),
            receipts: Vec::new(),
        }
    }

    /// Follows the sub-agents among the calls that are `starting`, as [`Run::reviewed`] returned them, and gives `run`
    /// the steps that have arrived. Each sub-agent waits after a step until it is released.
    pub fn record(&mut self, run: &mut Run, starting: &mut [ReviewedCall]) {
        for call in starting.iter_mut().filter(|call| call.refusal().is_none()) {
            if let Some(input) = &mut call.reviewed.sub_agent_input {
                input.saver = Some(Saver(AssertUnwindSafe(self.sender.clone())));
                run.mark_resumable(&call.reviewed.call.id);
            }
        }
        self.arrived
            .extend(std::iter::from_fn(|| self.receiver.try_recv().ok()).map(|save| *save));
        for save in self.arrived.drain(..) {
            if run.take_entries(&save.call_id, save.position, vec![save.entry], save.tally) {
                self.receipts.push(save.is_stored);
            }
        }
    }

    /// Lets the sub-agents go on once `run` is stored, or stops them if it was [abandoned](Run::abandon).
    pub fn release(&mut self, run: &Run) {
        if matches!(run.progress.status, Some(Status::JournalError(_))) {
            self.receipts.clear();
        }
        for receipt in self.receipts.drain(..) {
            // It may have been stopped meanwhile.
            let _ = receipt.send(());
        }
    }

    /// Waits until there is a step to record. It is safe to use in `select!`.
    pub async fn arrival(&mut self) {
        if self.arrived.is_empty() {
            self.arrived
                .extend(self.receiver.recv().await.map(|save| *save));
        }
    }
}

impl Default for SubAgentSaves {
    fn default() -> Self {
        Self::new()
    }
}
