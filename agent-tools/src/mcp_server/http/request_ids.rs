//! The ids of a session's running requests.
//!
//! If two had one id, rmcp would cancel one, and give its sender the other's result.

use std::sync::{Arc, Mutex, Weak};

use rmcp::model::RequestId;

use super::rejection::Rejection;
use crate::json_rpc::Refusal;
use crate::lock::lock;

#[derive(Default)]
pub(super) struct RequestIds(Mutex<Vec<Weak<RequestId>>>);

impl RequestIds {
    /// The id is in use for as long as the result is kept.
    pub fn claim(&self, id: &RequestId) -> Result<Arc<RequestId>, Rejection> {
        let mut claims = lock(&self.0);
        claims.retain(|claim| claim.strong_count() > 0);
        if claims.iter().filter_map(Weak::upgrade).any(|it| *it == *id) {
            let message = "A request with this id is still running. Give each request its own.";
            let refusal = Refusal::invalid(id.clone().into_json_value(), message);
            return Err(Rejection::malformed(refusal));
        }
        let claim = Arc::new(id.clone());
        claims.push(Arc::downgrade(&claim));
        Ok(claim)
    }
}
