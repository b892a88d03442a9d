//! Reads a stored run of any version.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::calls::CallState;
use super::history::History;
use super::sub_agent_state::SubAgentEntries;
use super::tracked::Tracked;
use super::{Progress, Run, Setup};
use crate::message::CallId;
use crate::stored::version::RunVersion;
use crate::toolbox::{ApprovalRequest, Granted};

/// The fields of a [`Run`] that are stored.
#[derive(Default, Deserialize)]
pub(super) struct Stored {
    #[serde(rename = "version")]
    _version: RunVersion,
    pub setup: Setup,
    pub history: History,
    pub progress: Progress,
    #[serde(default)]
    pub calls: Tracked<CallId, CallState>,
    #[serde(default)]
    pub tool_state: Tracked<String, Value>,
    #[serde(default)]
    pub sub_agent_entries: SubAgentEntries,
}

/// Version 1 kept these among the run's progress.
pub(super) type CallsInVersion1 = BTreeMap<CallId, CallInVersion1>;

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CallInVersion1 {
    Started,
    Waiting(String),
    Approved,
    Denied(String),
}

impl From<Stored> for Run {
    fn from(
        Stored {
            setup,
            history,
            progress,
            calls,
            tool_state,
            sub_agent_entries,
            ..
        }: Stored,
    ) -> Self {
        let mut run = Self {
            version: RunVersion::default(),
            setup,
            history,
            progress,
            calls,
            tool_state,
            sub_agent_entries,
            outgoing: Default::default(),
            secrets: Default::default(),
        };
        run.upgrade_from_version_1();
        run
    }
}

impl Run {
    fn upgrade_from_version_1(&mut self) {
        if self.setup.id.is_empty() {
            self.setup.id = self.setup.session_id.clone();
        }
        let mut states = std::mem::take(&mut self.progress.calls_in_version_1);
        for call in self.open_calls().cloned().collect::<Vec<_>>() {
            let id = call.id.clone();
            let state = match states.remove(&id) {
                None => continue,
                Some(CallInVersion1::Started) => CallState::Started(Box::default()),
                Some(CallInVersion1::Waiting(reason)) => {
                    CallState::Waiting(Box::new(ApprovalRequest::bare(call, reason)))
                }
                Some(CallInVersion1::Approved) => {
                    let request = ApprovalRequest::bare(call, String::new());
                    CallState::Approved(Box::new(Granted {
                        request,
                        person: None,
                    }))
                }
                Some(CallInVersion1::Denied(reason)) => CallState::Denied {
                    reason,
                    person: None,
                },
            };
            self.calls.set(id, Some(state));
        }
    }
}
