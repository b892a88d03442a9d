//! Requests that wait for room.
//!
//! They are kept so that reading can go on: what makes room may be a cancellation or an approval behind them.

use std::collections::VecDeque;

use rmcp::model::{ClientRequest, JsonRpcRequest, RequestId};

pub(super) type Request = JsonRpcRequest<ClientRequest>;

const MAX_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Backlog {
    requests: VecDeque<(Request, usize)>,
    bytes: usize,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES
    }

    pub fn first_id(&self) -> Option<&RequestId> {
        self.requests.front().map(|(request, _)| &request.id)
    }

    pub fn push(&mut self, request: Request) {
        let bytes = serde_json::to_vec(&request).map_or(MAX_BYTES, |json| json.len());
        self.bytes += bytes;
        self.requests.push_back((request, bytes));
    }

    /// Takes out the earliest request with this id.
    pub fn remove(&mut self, id: &RequestId) -> Option<Request> {
        let index = self.requests.iter().position(|(it, _)| it.id == *id)?;
        let (request, bytes) = self.requests.remove(index)?;
        self.bytes -= bytes;
        Some(request)
    }
}
