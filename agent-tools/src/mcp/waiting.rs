//! The requests that wait for an answer, and which of them a broken answer with no id belongs to.

use std::sync::{Arc, Weak};
use std::time::Duration;

use agent_core::text::Progress;
use rmcp::model::{
    ClientRequest, ErrorData, GetExtensions, GetMeta, JsonRpcRequest, ProgressToken, RequestId,
};
use tokio::time::{Instant, sleep_until};

use super::wire::UNREADABLE;

/// How long the other requests have to show that a broken answer was not theirs.
const ATTRIBUTION_TIMEOUT: Duration = Duration::from_secs(5);

/// Marks `request` as one that someone waits for, for as long as the result is kept.
pub(super) fn await_answer(request: &mut ClientRequest, progress: &Progress) -> Arc<Progress> {
    let waiting = Arc::new(progress.clone());
    request.extensions_mut().insert(Arc::downgrade(&waiting));
    waiting
}

#[derive(Default)]
pub(super) struct Waiting {
    requests: Vec<Request>,
    strays: Option<Strays>,
}

struct Request {
    id: RequestId,
    token: Option<ProgressToken>,
    progress: Weak<Progress>,
    /// It was waiting when a stray answer came, and nothing has been heard of it since.
    is_suspect: bool,
}

/// The broken answers that name no request, and have not been given to one.
struct Strays {
    first: ErrorData,
    count: usize,
    deadline: Instant,
}

impl Waiting {
    pub fn add(&mut self, JsonRpcRequest { id, request, .. }: &JsonRpcRequest<ClientRequest>) {
        self.forget_abandoned();
        if let Some(progress) = request.extensions().get::<Weak<Progress>>() {
            self.requests.push(Request {
                id: id.clone(),
                token: request.get_meta().get_progress_token(),
                progress: progress.clone(),
                is_suspect: false,
            });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub fn note_answer(&mut self, id: &RequestId) {
        // Some servers turn a number into a string.
        let id = id.to_string();
        self.requests.retain(|it| it.id.to_string() != id);
    }

    /// Where to report the progress of the request with this `token`.
    pub fn note_progress(&mut self, token: &ProgressToken) -> Option<Arc<Progress>> {
        let mut requests = self.requests.iter_mut();
        let request = requests.find(|it| it.token.as_ref() == Some(token))?;
        request.is_suspect = false;
        request.progress.upgrade()
    }

    pub fn note_stray(&mut self, error: ErrorData) {
        self.forget_abandoned();
        for request in &mut self.requests {
            request.is_suspect = true;
        }
        let strays = self.strays.get_or_insert_with(|| Strays {
            first: error,
            count: 0,
            deadline: Instant::now() + ATTRIBUTION_TIMEOUT,
        });
        strays.count += 1;
    }

    /// Completes when the suspects have run out of time.
    pub async fn overdue(&self) {
        match &self.strays {
            Some(strays) => sleep_until(strays.deadline).await,
            None => std::future::pending().await,
        }
    }

    /// The next request to fail: a suspect, once there is a stray answer for each or their time is up.
    pub fn take_failure(&mut self) -> Option<(RequestId, ErrorData)> {
        let strays = self.strays.as_mut()?;
        let Some(first) = self.requests.iter().position(|it| it.is_suspect) else {
            self.strays = None;
            return None;
        };
        let suspects = self.requests.iter().filter(|it| it.is_suspect).count();
        if suspects > strays.count {
            if Instant::now() < strays.deadline {
                return None;
            }
            let cause = &strays.first.message;
            let text = format!("{cause}, though with no id it may have been for another call");
            strays.first = ErrorData::new(UNREADABLE, text, None);
            strays.count = suspects;
        }
        Some((self.requests.remove(first).id, strays.first.clone()))
    }

    /// An abandoned suspect stays, so that another is not blamed in its place.
    fn forget_abandoned(&mut self) {
        self.requests
            .retain(|it| it.is_suspect || it.progress.strong_count() > 0);
    }
}

#[cfg(test)]
mod tests {
    use rmcp::model::{NumberOrString, PingRequest};

    use super::*;

    fn ask(waiting: &mut Waiting, id: i64) -> Arc<Progress> {
        let mut request = ClientRequest::PingRequest(PingRequest::default());
        request.get_meta_mut().set_progress_token(token(id));
        let caller = await_answer(&mut request, &Progress::default());
        waiting.add(&JsonRpcRequest::new(RequestId::Number(id), request));
        caller
    }

    fn token(id: i64) -> ProgressToken {
        ProgressToken(NumberOrString::Number(id))
    }

    fn failures(waiting: &mut Waiting) -> Vec<String> {
        let failures = std::iter::from_fn(|| waiting.take_failure());
        failures.map(|(id, _)| id.to_string()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_makes_progress_or_came_later_is_spared() {
        let mut waiting = Waiting::default();
        let _earlier = [1, 2, 3].map(|id| ask(&mut waiting, id));
        waiting.note_stray(ErrorData::new(UNREADABLE, "broken", None));
        let _later = ask(&mut waiting, 4);
        waiting.note_progress(&token(2));
        assert!(failures(&mut waiting).is_empty());
        waiting.overdue().await;
        assert_eq!(failures(&mut waiting), ["1", "3"]);
    }
}
