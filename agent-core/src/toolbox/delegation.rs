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
use super::call::Passage;
use super::commission::{Commission, PausedCall, Save};
use crate::event::EventKind;
use crate::message::CallId;
use crate::panic::caught;
use crate::tool::ToolContext;
use crate::update::Update;
use crate::usage::Tally;

/// It reaches the tool among the values of its context, and no host can name it.
pub(crate) struct Delegation {
    /// The one that runs the call, which is all the authority that a sub-agent has.
    pub toolbox: Toolbox,
    pub call_id: CallId,
    pub commission: Commission,
    /// Whether a run made the commission.
    pub is_commissioned: bool,
    pub time_left: Option<Duration>,
    returns: Mutex<Returns>,
}

#[derive(Default)]
struct Returns {
    updates: Vec<Update>,
    /// Of the task that passes the updates on.
    relay: Option<Waker>,
    /// How many entries the parent's run has taken during this call.
    stored: usize,
    unstored: Vec<Arc<str>>,
    tally: Option<Tally>,
    waiting: Vec<ApprovalRequest>,
}

impl Delegation {
    pub(super) fn lend(toolbox: &Toolbox, call: &mut Passage, cx: &mut ToolContext) -> Arc<Self> {
        let commission = call.commission.take();
        let delegation = Arc::new(Self {
            toolbox: toolbox.clone(),
            call_id: call.call.id.clone(),
            is_commissioned: commission.is_some(),
            commission: *commission.unwrap_or_default(),
            time_left: call.until_deadline(),
            returns: Mutex::default(),
        });
        cx.values.0.push(Arc::new(delegation.clone()));
        delegation
    }

    /// The one that was lent to the call.
    pub fn of(cx: &ToolContext) -> Option<Arc<Self>> {
        cx.value().cloned()
    }

    /// Takes the sub-agent's next journal entry. If its parent's driver stores them, this waits until it has.
    pub async fn save(&self, entry: String, tally: Tally) -> io::Result<()> {
        self.returns().tally = Some(tally.clone());
        let Some(saver) = &self.commission.saver else {
            self.returns().unstored.push(entry.into());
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
        let _ = saver.0.send(save);
        receipt
            .await
            .map_err(|_| io::Error::other("the parent's run could not be stored"))?;
        self.returns().stored += 1;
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
        let mut returns = self.returns();
        returns.updates.push(Update::Nested {
            call_id: self.call_id.clone(),
            update: Box::new(update),
        });
        if let Some(relay) = returns.relay.take() {
            relay.wake();
        }
    }

    /// Has the call wait for answers to these, in place of giving its result.
    pub fn pause(&self, waiting: Vec<ApprovalRequest>) {
        self.returns().waiting = waiting;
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
        let mut returns = self.returns();
        returns.relay = Some(relay.clone());
        std::mem::take(&mut returns.updates)
    }

    pub(super) fn tally(&self) -> Option<Tally> {
        self.returns().tally.clone()
    }

    pub(super) fn paused(&self) -> Option<PausedCall> {
        let position = self.position();
        let returns = std::mem::take(&mut *self.returns());
        (!returns.waiting.is_empty()).then(|| PausedCall {
            call_id: self.call_id.clone(),
            position,
            entries: returns.unstored,
            tally: returns.tally.unwrap_or_default(),
            waiting: returns.waiting,
        })
    }

    /// How many entries the parent's run has.
    fn position(&self) -> usize {
        self.commission.entries.len() + self.returns().stored
    }

    fn returns(&self) -> MutexGuard<'_, Returns> {
        self.returns.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Toolbox {
    /// Cancels the sub-agent of a call that will not go on, so that its open calls get their audit records.
    pub(super) async fn give_up(
        &self,
        call: &mut Passage,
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
        let work = std::pin::pin!(caught(async {
            tool.executor().execute(arguments, cx).await
        }));
        // The call's result is the refusal.
        let _ = Delegation::relay(Some(&delegation), work, &mut on_update).await;
        delegation.tally()
    }
}
