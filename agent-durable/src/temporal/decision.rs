//! A person's approval or denial, on its way to a run.

use std::io;

use agent_core::message::CallId;
use agent_core::run::Run;
use agent_core::store::BlobId;
use agent_core::toolbox::ApprovalRequest;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) struct Decision {
    call: CallId,
    /// A call may be put to a person again with another preview, which this must not approve.
    request_hash: BlobId,
    person: Option<String>,
    /// The reason, if this is a denial.
    denial: Option<String>,
}

impl Decision {
    pub fn new(
        request: &ApprovalRequest,
        person: Option<String>,
        denial: Option<String>,
    ) -> io::Result<Self> {
        Ok(Self {
            call: request.call.id.clone(),
            request_hash: hash_of(request)?,
            person,
            denial,
        })
    }

    /// Returns whether its request was still waiting.
    pub fn apply(&self, run: &mut Run) -> bool {
        let is_its_own = |request: &ApprovalRequest| {
            hash_of(request).is_ok_and(|hash| hash == self.request_hash)
        };
        if !run.waiting().iter().any(is_its_own) {
            return false;
        }
        let decided = match (&self.denial, &self.person) {
            (None, None) => run.approve(&self.call),
            (None, Some(person)) => run.approve_as(&self.call, person),
            (Some(reason), None) => run.deny(&self.call, reason),
            (Some(reason), Some(person)) => run.deny_as(&self.call, person, reason),
        };
        decided.is_ok()
    }
}

/// The hash of what a person is shown. A host and a worker of different releases must get the same.
fn hash_of(request: &ApprovalRequest) -> io::Result<BlobId> {
    let shown = (&request.call, &request.effects, &request.preview);
    Ok(BlobId::of(&serde_json::to_vec(&shown)?))
}
