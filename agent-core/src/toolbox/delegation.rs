//! What a toolbox lends to a sub-agent for one call, and what it gets back.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Toolbox;
use super::approval::ApprovalRequest;
use super::call::CallData;
use super::sub_agent::{PausedCall, Save, SubAgentInput};
use crate::event::EventKind;
use crate::message::CallId;
use crate::panic::catch_panic;
use crate::tool::ToolContext;
use crate::update::Update;
use crate::usage::Tally;

/// A sub-agent's link to its parent. It is passed among the context's values, and its type is private so that no host
/// can get or forge one.
pub(crate) struct Delegation {
    /// The one that runs the call, which is all the authority that a sub-agent has.
    pub toolbox: Toolbox,
    pub call_id: CallId,
    pub sub_agent_input: SubAgentInput,
    /// Whether a run made `sub_agent_input`. Outside a run it is the default.
    pub has_input_from_run: bool,
    pub time_left: Option<Duration>,
    output: Mutex<SubAgentOutput>,
}

/// What a sub-agent has handed back so far during one call.
#[derive(Default)]
struct SubAgentOutput {
    updates: Vec<Update>,
    /// Wakes the task that passes the updates on.
    relay: Option<Waker>,
    /// How many entries the parent's run has taken during this call.
    stored: usize,
    unstored: Vec<Arc<str>>,
    tally: Option<Tally>,
    waiting: Vec<ApprovalRequest>,
}

impl Delegation {
    pub(super) fn lend(toolbox: &Toolbox, call: &mut CallData, cx: &mut ToolContext) -> Arc<Self> {
        let sub_agent_input = call.sub_agent_input.take();
        let delegation = Arc::new(Self {
            toolbox: toolbox.clone(),
            call_id: call.call.id.clone(),
            has_input_from_run: sub_agent_input.is_some(),
            sub_agent_input: *sub_agent_input.unwrap_or_default(),
            time_left: call.until_deadline(),
            output: Mutex::default(),
        });
        cx.values.given.push(Arc::new(delegation.clone()));
        delegation
    }

    /// The one that was lent to the call.
    pub fn of(cx: &ToolContext) -> Option<Arc<Self>> {
        cx.value().cloned()
    }

    /// Takes the sub-agent's next journal entry. If its parent's driver stores them, this waits until it has.
    pub async fn save(&self, entry: String, tally: Tally) -> io::Result<()> {
        self.output().tally = Some(tally.clone());
        let Some(saver) = &self.sub_agent_input.saver else {
            self.output().unstored.push(entry.into());
            return Ok(());
        };
        let (is_stored, receipt) = oneshot::channel();
        let save = Save {
            call_id: self.call_id.clone(),
            position: self.position(),
            entry: entry.into(),
            tally,
            is_stored,
        };
        // If this fails, so does the receipt.
        let _ = saver.0.send(Box::new(save));
        receipt
            .await
            .map_err(|_| io::Error::other("the parent's run could not be stored"))?;
        self.output().stored += 1;
        Ok(())
    }

    /// Nests an update of the sub-agent's under the call.
    pub fn report(&self, update: Update) {
        let update = match update {
            // The outermost run reports it, with the id that answers it.
            Update::Event(event) if matches!(event.kind(), EventKind::ApprovalRequest { .. }) => {
                return;
            }
            Update::Event(event) => Update::Event(event.with_parent_call_id(self.call_id.as_str())),
            other => other,
        };
        let mut output = self.output();
        output.updates.push(Update::Nested {
            call_id: self.call_id.clone(),
            update: Box::new(update),
        });
        if let Some(relay) = output.relay.take() {
            relay.wake();
        }
    }

    /// Pauses the call until these requests are decided. It gives no result meanwhile.
    pub fn pause(&self, waiting: Vec<ApprovalRequest>) {
        self.output().waiting = waiting;
    }

    /// Awaits `work`, and passes on a sub-agent's updates each time before it waits.
    pub(super) async fn relay<T>(
        delegation: Option<&Self>,
        mut work: Pin<&mut impl Future<Output = T>>,
        on_update: &mut impl FnMut(Update),
    ) -> T {
        poll_fn(|context| {
            let polled = work.as_mut().poll(context);
            if let Some(delegation) = delegation {
                delegation
                    .take_updates(context.waker())
                    .into_iter()
                    .for_each(&mut *on_update);
            }
            polled
        })
        .await
    }

    fn take_updates(&self, relay: &Waker) -> Vec<Update> {
        let mut output = self.output();
        output.relay = Some(relay.clone());
        std::mem::take(&mut output.updates)
    }

    pub(super) fn tally(&self) -> Option<Tally> {
        self.output().tally.clone()
    }

    pub(super) fn paused(&self) -> Option<PausedCall> {
        let position = self.position();
        let output = std::mem::take(&mut *self.output());
        (!output.waiting.is_empty()).then(|| PausedCall {
            call_id: self.call_id.clone(),
            position,
            entries: output.unstored,
            tally: output.tally.unwrap_or_default(),
            waiting: output.waiting,
        })
    }

    /// How many entries the parent's run has.
    fn position(&self) -> usize {
        self.sub_agent_input.entries.len() + self.output().stored
    }

    fn output(&self) -> MutexGuard<'_, SubAgentOutput> {
        self.output.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Toolbox {
    /// Cancels the sub-agent of a call that will not go on, so that its open calls get their audit records.
    pub(super) async fn give_up(
        &self,
        call: &mut CallData,
        mut on_update: impl FnMut(Update),
    ) -> Option<Tally> {
        let tool = self
            .tool_for(call)
            .ok()
            .filter(|it| it.spec().is_sub_agent)?;
        let arguments = call.call.arguments.as_object()?.clone();
        let cancelled = CancellationToken::new();
        cancelled.cancel();
        let mut cx = self.context(call, &cancelled);
        let delegation = Delegation::lend(self, call, &mut cx);
        let work = std::pin::pin!(catch_panic(async {
            tool.executor().execute(arguments, cx).await
        }));
        // The call's result is the refusal.
        let _ = Delegation::relay(Some(&delegation), work, &mut on_update).await;
        delegation.tally()
    }
}
