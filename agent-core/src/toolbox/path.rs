//! The stages of a call, joined up.

use tokio_util::sync::CancellationToken;

use super::Toolbox;
use super::call::{Answer, PendingCall, Review, ReviewState, ReviewedCall};
use super::record::UnfinishedReview;
use crate::message::{ToolCall, ToolResult};
use crate::update::Update;

impl Toolbox {
    /// Makes one call outside any run. With nobody to wait for, a call that needs a person is denied.
    pub async fn call(&self, call: &ToolCall) -> ToolResult {
        let cancel = CancellationToken::new();
        let mut pending = PendingCall::new(call.clone());
        loop {
            let reason = match self.answer(pending, &cancel).await {
                Answer::Done(result) => return result,
                Answer::Suspended(request) => request.reason,
                Answer::Deferred(_) | Answer::Paused(_) => String::new(),
            };
            pending = PendingCall::unattended(call.clone(), &reason);
        }
    }

    /// Takes a call along the whole path: [`admit`](Self::admit), and then [`perform`](Self::perform).
    pub async fn answer(&self, pending: PendingCall, cancel: &CancellationToken) -> Answer {
        let unfinished = UnfinishedReview::of(self, &pending.pending);
        let review = self.admit(pending, cancel).await;
        unfinished.dismiss();
        match review {
            Review::Decided(call) => self.perform(call, cancel, drop).await,
            Review::Suspended(request) => Answer::Suspended(request),
            Review::Deferred(id) => Answer::Deferred(id),
        }
    }

    /// [Prepares](Self::prepare) and [reviews](Self::review) a call. No preview is made that nobody would read.
    pub async fn admit(&self, call: PendingCall, cancel: &CancellationToken) -> Review {
        let wants_preview = !self.policies.is_empty()
            || matches!(call.pending.review_state, ReviewState::Approved(_));
        let prepared = self.prepare_for(call, wants_preview, cancel).await;
        self.review(prepared, cancel).await
    }

    /// Takes a reviewed call through the four stages that [`record_start`](Self::record_start) opens.
    pub async fn perform(
        &self,
        call: ReviewedCall,
        cancel: &CancellationToken,
        on_update: impl FnMut(Update),
    ) -> Answer {
        let started = self.record_start(call, cancel).await;
        let executed = started.execute(cancel, on_update).await;
        executed.redact().record_end().await
    }
}
