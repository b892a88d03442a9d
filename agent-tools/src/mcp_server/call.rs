//! One `tools/call`, from its request to its result.

use std::sync::Arc;

use agent_core::message::{ErrorCode, ToolCall, ToolResult};
use agent_core::toolbox::{Answer, PendingCall, Review};
use agent_core::{CancellationToken, Toolbox, Update};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ClientResult, ElicitResult, ProgressNotificationParam,
};
use rmcp::service::{PeerRequestOptions, RequestContext};
use rmcp::{ErrorData, RoleServer};
use serde_json::Value;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::approval::Question;
use super::session::Session;
use super::tools;

/// The most pieces of progress that are joined into one notification.
const MAX_PIECES: usize = 1_024;

pub(super) async fn answer(
    session: &Session,
    params: CallToolRequestParams,
    request: &RequestContext<RoleServer>,
) -> Result<CallToolResponse, ErrorData> {
    let _permit = session.admit_call(&request.ct).await?;
    let toolbox = session.toolbox().await?;
    let exchange = Exchange {
        session,
        request,
        toolbox,
    };
    let call = ToolCall::new(params.name, Value::from(params.arguments));
    let person = session.client.user();
    let answers = params.input_responses.unwrap_or_default();
    let mut pending = match &params.request_state {
        Some(key) => session.questions.settle(key, call, &answers, person)?,
        None => PendingCall::new(call),
    };
    loop {
        let question = match exchange.attempt(pending).await? {
            Outcome::Done(result) => return respond(&result),
            Outcome::Waits(question) => *question,
        };
        let answer = match exchange.way_to_ask() {
            WayToAsk::ByResult => return Ok(session.questions.put(question).into()),
            WayToAsk::ByRequest => exchange.ask(&question).await,
            WayToAsk::None => None,
        };
        pending = question.settle(answer, person);
    }
}

/// The protocol makes an error of an unknown tool, and a result of every other failure.
fn respond(result: &ToolResult) -> Result<CallToolResponse, ErrorData> {
    if result.error() == Some(&ErrorCode::UNKNOWN_TOOL) {
        return Err(ErrorData::invalid_params(result.text().to_owned(), None));
    }
    Ok(tools::present(result).into())
}

enum Outcome {
    Done(ToolResult),
    Waits(Box<Question>),
}

enum WayToAsk {
    None,
    ByRequest,
    ByResult,
}

struct Exchange<'a> {
    session: &'a Session,
    request: &'a RequestContext<RoleServer>,
    toolbox: Arc<Toolbox>,
}

impl Exchange<'_> {
    /// Takes the call along its path on the host's runtime, once its turn has come.
    async fn attempt(&self, pending: PendingCall) -> Result<Outcome, ErrorData> {
        let turn = self
            .session
            .turns
            .wait(self.only_reads(pending.call()))
            .await;
        let cancel = self.request.ct.child_token();
        let _cancel_if_dropped = cancel.clone().drop_guard();
        let (progress, pieces) = mpsc::unbounded_channel();
        // The future is large, and each spawn would copy it several times.
        let work = Box::pin(perform(self.toolbox.clone(), pending, cancel, progress));
        let work = turn.run(self.session.host.spawn(work));
        let (outcome, ()) = tokio::join!(work, self.relay_progress(pieces));
        let lost = || ErrorData::internal_error("The server stopped during this call.", None);
        outcome.ok().flatten().ok_or_else(lost)
    }

    fn only_reads(&self, call: &ToolCall) -> bool {
        let specs = self.toolbox.all_specs();
        specs
            .iter()
            .any(|spec| spec.read_only && spec.name == call.name)
    }

    /// The queue is bounded by the 1 MiB that a call may report.
    async fn relay_progress(&self, mut queue: UnboundedReceiver<String>) {
        let Some(token) = self.request.meta.get_progress_token() else {
            return;
        };
        let mut pieces = Vec::new();
        let mut bytes = 0;
        while queue.recv_many(&mut pieces, MAX_PIECES).await > 0 {
            let text: String = pieces.drain(..).collect();
            bytes += text.len();
            let notification =
                ProgressNotificationParam::new(token.clone(), bytes as f64).with_message(text);
            let sent = self.request.peer.notify_progress(notification);
            if !matches!(
                self.request.ct.run_until_cancelled(sent).await,
                Some(Ok(()))
            ) {
                return;
            }
        }
    }

    fn way_to_ask(&self) -> WayToAsk {
        let offer = self
            .request
            .client_capabilities()
            .and_then(|it| it.elicitation);
        let has_forms = offer.is_some_and(|offer| offer.supports_form());
        match self.request.protocol_version() {
            _ if !self.session.server.takes_client_approvals || !has_forms => WayToAsk::None,
            Some(version) if !version.has_initialize() => WayToAsk::ByResult,
            _ => WayToAsk::ByRequest,
        }
    }

    async fn ask(&self, question: &Question) -> Option<ElicitResult> {
        let form = question.form().into();
        let options = PeerRequestOptions::no_options();
        let sent = self.request.peer.send_cancellable_request(form, options);
        let mut asked = sent.await.ok()?;
        tokio::select! {
            biased;
            reply = &mut asked.rx => match reply {
                Ok(Ok(ClientResult::ElicitResult(answer))) => Some(answer),
                _ => None,
            },
            () = self.session.input_ended.cancelled() => None,
            () = self.request.ct.cancelled() => {
                // Or the client would go on showing the question.
                let withdrawal = asked.cancel(Some("The call was cancelled.".into()));
                self.session.ended.run_until_cancelled(withdrawal).await;
                None
            }
        }
    }
}

/// Gives `None` only for what happens to a call within a run.
async fn perform(
    toolbox: Arc<Toolbox>,
    pending: PendingCall,
    cancel: CancellationToken,
    progress: UnboundedSender<String>,
) -> Option<Outcome> {
    let call = pending.call().clone();
    let reviewed = match toolbox.admit(pending, &cancel).await {
        Review::Decided(reviewed) => reviewed,
        Review::Suspended(request) => {
            return Some(Outcome::Waits(Box::new(Question { call, request })));
        }
        _ => return None,
    };
    let report = |update| {
        if let Update::Progress { text, .. } = update {
            let _unwatched = progress.send(text);
        }
    };
    match toolbox.perform(reviewed, &cancel, report).await {
        Answer::Done(result) => Some(Outcome::Done(result)),
        _ => None,
    }
}
