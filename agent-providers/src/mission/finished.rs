//! How a mission ended.

use std::time::Instant;

use agent_core::capability::Work;
use agent_core::text::{Keep, Limit, truncate};

use super::support::sha256;
use super::{MissionStatus, Receipt};

const MAX_REASON_BYTES: usize = 8 << 10;

/// Any end but `Done`, with its reason.
pub(super) struct Ending(pub MissionStatus, pub String);

/// A mission that has ended, well or not.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[must_use = "a mission that failed says so only in its receipt"]
pub struct Finished {
    /// What was stored.
    pub receipt: Receipt,
    /// The answer, the calls and the changes. The text is redacted, so the diff is a record and not a patch to apply.
    pub work: Work,
}

impl Finished {
    /// Completes the receipt.
    pub(super) fn close(&mut self, ending: Result<(), Ending>, started: Instant) {
        let Self { receipt, work } = self;
        match ending {
            Ok(()) => receipt.status = MissionStatus::Done,
            Err(Ending(status, reason)) => {
                let reason = truncate(&reason, Limit::Bytes(MAX_REASON_BYTES), Keep::Head);
                receipt.status = status;
                receipt.reason = Some(reason.text.into_owned());
            }
        }
        let hash = |text: &str| (!text.is_empty()).then(|| sha256(text));
        receipt.answer_sha256 = hash(&work.answer);
        receipt.diff_sha256 = hash(&work.diff);
        receipt.duration_ms = started.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
    }
}
