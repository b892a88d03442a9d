//! What is written down of one call.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::summary::Summariser;
use crate::message::{Arguments, CallId, ErrorCode, ToolCall};
use crate::stored::sha256;
use crate::text::Redactor;
use crate::time;
use crate::tool::{Preparation, Preview};

/// What is known of one call. No field can hold the tool's output.
///
/// From [`time`](Self::time) on, a field is left out of the JSON when it has nothing to say, and so need not be there
/// on reading.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AuditRecord {
    /// The tool's name, as the model wrote it.
    pub tool: String,
    /// A summary of the arguments that the tool got, or would have got.
    ///
    /// Secrets are masked first. Then a string keeps 100 characters at each end, a list or an object keeps 50 items
    /// at each end, and nesting stops at 5.
    pub arguments: serde_json::Value,
    /// How long the call took, in milliseconds.
    pub duration_ms: u64,
    /// The failure's code, or `None` for a success.
    pub error: Option<ErrorCode>,
    /// Whether part of the result was left out.
    pub truncated: bool,
    /// The size of the result that the model got.
    pub result_bytes: u64,
    /// The exit code of a program that the tool ran.
    pub exit_code: Option<i32>,
    /// The status of an HTTP response that the tool read.
    pub http_status: Option<u16>,
    /// When the call began. It is written in RFC 3339, in UTC, to the millisecond.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        with = "time::optional"
    )]
    pub time: Option<SystemTime>,
    /// The session's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The run's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// The call's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// For a sub-agent's call, the id of the run that started the sub-agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_run: Option<String>,
    /// For a sub-agent's call, the id of the call that it is nested under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_call_id: Option<String>,
    /// The tenant of the toolbox's [`TenantScope`](crate::TenantScope).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    /// The workspace of the toolbox's [`TenantScope`](crate::TenantScope).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<String>,
    /// The [user](crate::Toolbox::with_user) whom it ran for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// What allowed or denied it, unless it failed before review.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decided_by: Option<Decider>,
    /// The call is about to run, and a second record will say how it ended. Only
    /// [required audit](crate::Toolbox::with_required_audit) makes these.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_start: bool,
    /// What the arguments were, if the summary leaves some of them out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments_cut: Option<ArgumentsDigest>,
    /// The whole command line, masked, if the call runs one and a cut or a mask may have hidden a part of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

/// Who or what allowed or denied a call. It serializes as `{"by": "policy", "name": "vendor"}`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "by", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decider {
    /// No policy had an opinion, so it was allowed; or it needed a person and there was none, so it was denied.
    Default,
    /// A policy.
    Policy {
        /// The name that the host gave it. The [`ApprovalPolicy`](crate::toolbox::ApprovalPolicy) is `approval`.
        name: String,
    },
    /// A person.
    Person {
        /// Who, if the host said.
        name: Option<String>,
    },
}

/// Identifies arguments by their JSON without blanks, with keys in the order given, before any mask or cut.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ArgumentsDigest {
    /// The size.
    pub bytes: u64,
    /// The SHA-256, in hex.
    pub sha256: String,
}

impl ArgumentsDigest {
    fn of(json: &[u8]) -> Self {
        Self {
            bytes: json.len() as u64,
            sha256: sha256(json),
        }
    }
}

impl AuditRecord {
    /// The record of a call that begins now, as it should read if the call never ends.
    pub(crate) fn interrupted(
        call: &ToolCall,
        parent_call_id: Option<&CallId>,
        preparation: Option<&Preparation>,
        redactor: &Redactor,
    ) -> Self {
        let mut summariser = Summariser::new(redactor);
        let (arguments, arguments_cut) = match (preparation, &call.arguments) {
            (Some(Preparation { arguments, .. }), _) | (None, Arguments::Object(arguments)) => {
                let summary = summariser.arguments(arguments);
                let json = || serde_json::to_vec(arguments).unwrap_or_default();
                (
                    summary,
                    summariser.has_cut().then(|| ArgumentsDigest::of(&json())),
                )
            }
            // With no structure to go by, a secret could be anywhere in it.
            (None, Arguments::Malformed(text)) => {
                let summary = format!("[malformed, {} bytes]", text.len());
                (summary.into(), Some(ArgumentsDigest::of(text.as_bytes())))
            }
        };
        let command = match preparation.and_then(|preparation| preparation.preview.as_ref()) {
            Some(Preview::Command(line)) => summariser.command(line),
            _ => None,
        };
        Self {
            tool: summariser.text(&call.name),
            arguments,
            duration_ms: 0,
            error: Some(ErrorCode::CANCELLED),
            truncated: false,
            result_bytes: 0,
            exit_code: None,
            http_status: None,
            time: Some(time::now_to_the_millisecond()),
            session: None,
            run: None,
            call_id: Some(summariser.text(call.id.as_str())),
            parent_run: None,
            parent_call_id: parent_call_id.map(|id| summariser.text(id.as_str())),
            tenant: None,
            workspace: None,
            user: None,
            decided_by: None,
            is_start: false,
            arguments_cut,
            command,
        }
    }
}
