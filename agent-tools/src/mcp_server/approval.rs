//! Putting a call to the client's user, as an elicitation.

use std::collections::VecDeque;
use std::sync::Mutex;

use agent_core::message::ToolCall;
use agent_core::text::printable;
use agent_core::toolbox::{ApprovalRequest, PendingCall};
use rmcp::ErrorData;
use rmcp::model::{
    ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema,
    InputRequest, InputRequiredResult, InputResponses,
};
use serde::Deserialize;

use crate::lock::lock;

/// Names both the question and its one field. A client that accepts every empty form approves nothing.
const APPROVE: &str = "approve";

/// A call that waits for a person.
pub(super) struct Question {
    pub call: ToolCall,
    pub request: ApprovalRequest,
}

impl Question {
    pub fn form(&self) -> ElicitRequest {
        let ApprovalRequest { call, reason, .. } = &self.request;
        let details = match &self.request.preview {
            Some(preview) => preview.as_str().to_owned(),
            None => format!("{:#}", call.arguments.to_value()),
        };
        let message = format!("{} needs your approval: {reason}\n\n{details}", call.name);
        let schema = ElicitationSchema::builder()
            .required_bool_with(APPROVE, |field| field.title("Allow this call"))
            .build_unchecked();
        ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
            meta: None,
            message: printable(&message).into_owned(),
            requested_schema: schema,
        })
    }

    /// The call as `person` decided it. Anything but a plain yes denies it.
    pub fn settle(self, answer: Option<ElicitResult>, person: Option<&str>) -> PendingCall {
        let Some(answer) = answer else {
            return PendingCall::unattended(self.call, &self.request.reason);
        };
        let person = person.map(str::to_owned);
        let fields = answer.content.unwrap_or_default();
        if answer.action == ElicitationAction::Accept && fields[APPROVE] == true {
            PendingCall::approved(self.call, self.request, person)
        } else {
            PendingCall::denied(self.call, "The user did not approve this call.", person)
        }
    }
}

/// From protocol 2026-07-28 a question is a result, and its answer comes with a repeat of the call.
///
/// These are the latest such questions. The client holds only a random key, which is good once.
pub(super) struct Questions {
    limit: usize,
    open: Mutex<VecDeque<(String, Question)>>,
}

impl Questions {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            open: Mutex::default(),
        }
    }

    pub fn put(&self, question: Question) -> InputRequiredResult {
        let key = uuid::Uuid::new_v4().to_string();
        let forms = [(APPROVE.into(), InputRequest::Elicitation(question.form()))];
        let mut open = lock(&self.open);
        if open.len() >= self.limit {
            open.pop_front();
        }
        open.push_back((key.clone(), question));
        InputRequiredResult::new(Some(forms.into()), Some(key))
    }

    /// The repeated `call` as it was decided. If it brings no answer, it is a new one.
    pub fn settle(
        &self,
        key: &str,
        call: ToolCall,
        answers: &InputResponses,
        person: Option<&str>,
    ) -> Result<PendingCall, ErrorData> {
        let is_same =
            |it: &Question| it.call.name == call.name && it.call.arguments == call.arguments;
        let question = self.take(key).filter(is_same).ok_or_else(|| {
            let message =
                "That requestState is used up, or is not this call's. Call again without it.";
            ErrorData::invalid_params(message, None)
        })?;
        Ok(match answers.get(APPROVE) {
            Some(answer) => question.settle(ElicitResult::deserialize(answer).ok(), person),
            None => PendingCall::new(call),
        })
    }

    fn take(&self, key: &str) -> Option<Question> {
        let mut open = lock(&self.open);
        let index = open.iter().position(|(known, _)| known == key)?;
        open.remove(index).map(|(_, question)| question)
    }
}
