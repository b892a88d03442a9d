//! Turns what a loop does into updates and spans.

use std::fmt;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::Update;
use super::draft::Draft;
use crate::event::{Event, Phase};
use crate::message::{AssistantMessage, CallId, ToolResult, UserMessage};
use crate::panic::catch_panic;
use crate::provider::{
    Delta, ErrorKind, Finish, ModelInfo, Provider, ProviderError, Purpose, Reply, Request,
};
use crate::run::{Outcome, Run, Status};
use crate::spans;
use crate::text::Redactor;
use crate::toolbox::{Answer, ApprovalRequest, PendingCall, Review};

/// Makes the [`Update`]s and spans of one run. A host's own loop reports each step to one, and gets the same updates as
/// from [`Agent`](super::Agent). The `own_loop` example shows how.
///
/// With no listener it makes no updates.
pub struct Reporter<'a> {
    redactor: Redactor,
    run: OnceLock<(ModelInfo, Span)>,
    listeners: Mutex<Vec<Listener<'a>>>,
}

type Listener<'a> = Box<dyn FnMut(Update) + Send + 'a>;

impl<'a> Reporter<'a> {
    /// A reporter that masks with the toolbox's redactor.
    pub fn new(redactor: &Redactor) -> Self {
        Self {
            redactor: redactor.clone(),
            run: OnceLock::new(),
            listeners: Mutex::default(),
        }
    }

    /// Adds a listener, which gets each update as it happens and must not block.
    #[must_use]
    pub fn with_listener(self, listener: impl FnMut(Update) + Send + 'a) -> Self {
        self.listeners().push(Box::new(listener));
        self
    }

    /// Reports that `run` starts or resumes, and returns the span to drive it in.
    pub fn started(&self, run: &Run, model: &ModelInfo) -> Span {
        let span = self.continued(run, model);
        if let Some(task) = run.unstarted_task() {
            self.prompted(task);
        }
        self.event(|_| Event::lifecycle(Phase::TurnStart));
        span
    }

    /// Like [`started`](Self::started), but reports nothing, as another reporter has told of the start.
    pub fn continued(&self, run: &Run, model: &ModelInfo) -> Span {
        let (_, span) = self.run.get_or_init(|| {
            let mut model = model.clone();
            self.redactor.mask_registered(&mut model.model);
            let span = spans::invoke_agent(&model, run.session_id());
            (model, span)
        });
        span.clone()
    }

    /// Reports a message that [steers](Run::steer) the run.
    pub fn steered(&self, message: &UserMessage) {
        self.prompted(message);
    }

    fn prompted(&self, message: &UserMessage) {
        let is_only_images = message.text.is_empty() && !message.images.is_empty();
        let text = if is_only_images {
            "[image]"
        } else {
            &message.text
        };
        self.event(|redactor| Event::prompt(redactor, text));
    }

    /// Reports trouble that does not end the run, such as a hook's.
    pub fn warn(&self, trouble: &str) {
        self.event(|redactor| Event::error(redactor, trouble, false));
    }

    /// Sends `request`, and reports the reply as it comes. A panic in the provider becomes its error.
    ///
    /// If `cancel` fires first, the reply is [`Finish::Interrupted`] with the text so far, or `None` if there was none.
    pub async fn ask(
        &self,
        provider: &dyn Provider,
        request: Request<'_>,
        cancel: &CancellationToken,
    ) -> Option<Result<Reply, ProviderError>> {
        let span = match self.run.get() {
            Some((model, _)) => spans::chat(model, request.settings),
            None => Span::none(),
        };
        let is_for_the_user = request.purpose == Purpose::Turn;
        if !is_for_the_user {
            self.event(|_| Event::lifecycle(Phase::Compact));
        }
        let is_shown = is_for_the_user && self.has_listeners();
        let mut draft = Draft::new(&self.redactor, |update| self.send(|| update));
        let mut text = String::new();
        let mut on_delta = |delta: Delta<'_>| {
            match delta {
                Delta::Text(more) => text.push_str(more),
                Delta::Discard => text.clear(),
                _ => {}
            }
            if is_shown {
                draft.add(delta);
            }
        };
        let asking = catch_panic(async { provider.complete(request, &mut on_delta).await });
        let answer = cancel
            .run_until_cancelled(asking.instrument(span.clone()))
            .await;
        let answer = match answer {
            Some(answer) => Some(self.masked(answer)),
            None => self.interrupted(text).map(Ok),
        };
        match &answer {
            Some(Ok(reply)) => spans::record_reply(&span, reply),
            Some(Err(error)) => spans::record_error(&span, Some(&error.kind.to_string())),
            None => {}
        }
        match &answer {
            Some(Ok(reply)) if is_shown => {
                draft.finish(reply);
                self.replied(reply);
            }
            _ => draft.discard(),
        }
        answer
    }

    fn interrupted(&self, text: String) -> Option<Reply> {
        let model = self.run.get().map_or("", |(model, _)| &model.model);
        let message = (!text.trim().is_empty()).then(|| AssistantMessage::new(text, Vec::new()))?;
        Some(Reply::new(model, message).with_finish(Finish::Interrupted))
    }

    fn masked(
        &self,
        answer: Result<Result<Reply, ProviderError>, String>,
    ) -> Result<Reply, ProviderError> {
        let crashed = |panic| {
            Err(ProviderError::new(
                ErrorKind::Permanent,
                format!("a panic: {panic}"),
            ))
        };
        let mut answer = answer.unwrap_or_else(crashed);
        match &mut answer {
            Ok(reply) => reply.model = self.redactor.redact(&reply.model).into_owned(),
            Err(error) => error.message = self.redactor.redact(&error.message).into_owned(),
        }
        answer
    }

    fn replied(&self, reply: &Reply) {
        let reasoning = &reply.message.reasoning;
        let text = &reply.message.text;
        if !reasoning.is_empty() {
            self.event(|redactor| Event::thinking(redactor, reasoning).with_model(&reply.model));
        }
        if !text.is_empty() {
            self.event(|redactor| Event::message(redactor, text).with_model(&reply.model));
        }
    }

    /// Reports a call that the run has handed out, unless it is only to be reviewed ahead of its turn.
    pub fn calling(&self, pending: &PendingCall) {
        if !pending.pending.is_ahead() {
            let call = pending.call();
            let id = call.id.as_str();
            self.event(|redactor| {
                Event::tool_call(redactor, id, &call.name, call.arguments.to_value())
            });
        }
    }

    /// Reports a review, if it leaves the call to a person.
    pub fn reviewed(&self, review: &Review) {
        if let Review::Suspended(request) = review {
            self.waiting(request);
        }
    }

    /// Passes on what [`Toolbox::perform`](crate::Toolbox::perform) reports of a running call.
    pub fn pass_on(&self, update: Update) {
        self.send(|| update);
    }

    /// Reports what became of a call.
    pub fn answered(&self, answer: &Answer) {
        match answer {
            Answer::Done(result) => self.done(result),
            Answer::Suspended(request) => self.waiting(request),
            Answer::Paused(call) => call.waiting().iter().for_each(|it| self.waiting(it)),
            Answer::Deferred(_) => {}
        }
    }

    fn done(&self, result: &ToolResult) {
        let id = result.call_id();
        // To whoever watches, a command that failed is a failure, as in other agents' transcripts.
        let ok = result.error().is_none() && result.exit_code().is_none_or(|code| code == 0);
        self.event(|redactor| {
            Event::tool_result(
                redactor,
                id.as_str(),
                ok,
                result.exit_code(),
                &result.model_text(),
            )
        });
        if let Some(cause) = result.audit_failure() {
            self.send(|| Update::AuditFailure {
                call_id: id.clone(),
                cause: cause.to_owned(),
            });
            self.event(|redactor| {
                Event::error(
                    redactor,
                    &format!("an audit sink lost a record: {cause}"),
                    false,
                )
            });
        }
    }

    fn waiting(&self, request: &ApprovalRequest) {
        let ApprovalRequest {
            call,
            reason,
            nested_under,
            ..
        } = request;
        self.event(|redactor| {
            let display = format!("{} {}", call.name, call.arguments.to_value());
            Event::approval_request(
                redactor,
                Some(call.id.as_str()),
                &call.name,
                &display,
                Some(reason),
            )
            .with_parent_call_id(nested_under.first().map_or("", CallId::as_str))
        });
    }

    /// Reports how the run ended.
    pub fn ended(&self, Outcome { status, usage, .. }: &Outcome) {
        if let Some((_, span)) = self.run.get() {
            spans::record_usage(span, usage);
            spans::record_error(span, (!status.is_ok()).then(|| status.name()));
        }
        match status {
            // The approval request stays the last event, so that the session shows as waiting.
            Status::Suspended => return,
            Status::Ok | Status::Cancelled => {}
            failure => self.event(|redactor| Event::error(redactor, &failure.to_string(), true)),
        }
        self.event(|_| Event::lifecycle(Phase::TurnEnd));
    }

    fn event(&self, make: impl FnOnce(&Redactor) -> Event) {
        self.send(|| Update::Event(make(&self.redactor).with_time(SystemTime::now())));
    }

    fn send(&self, make: impl FnOnce() -> Update) {
        if let Some((last, others)) = self.listeners().split_last_mut() {
            let update = make();
            others
                .iter_mut()
                .for_each(|listener| listener(update.clone()));
            last(update);
        }
    }

    fn has_listeners(&self) -> bool {
        !self.listeners().is_empty()
    }

    fn listeners(&self) -> MutexGuard<'_, Vec<Listener<'a>>> {
        self.listeners
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Reporter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reporter").finish_non_exhaustive()
    }
}
