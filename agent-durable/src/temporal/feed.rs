//! Writes a step's updates to the store, where any host can follow them.

use std::time::Duration;

use agent_core::Update;
use agent_core::event::EventKind;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep, timeout};

use super::fault::is_outage;
use super::fence::PAUSE_IN_OUTAGE;
use super::side_log::SideLog;

/// Updates are gathered for this long, so that a stream of tokens is not a write for each.
const GATHERING: Duration = Duration::from_millis(100);
const MAX_AT_ONCE: usize = 1000;

/// Writes until the step drops its senders, and returns the log's length.
pub(super) async fn write(
    log: &SideLog,
    mut position: u64,
    mut updates: UnboundedReceiver<Update>,
) -> u64 {
    // Whoever reads of a question will look for it in the stored run, which has it only when the step is over.
    let mut questions = Vec::new();
    while let Some(first) = updates.recv().await {
        let mut batch = vec![first];
        let gather = async {
            while batch.len() < MAX_AT_ONCE
                && let Some(update) = updates.recv().await
            {
                add(&mut batch, update);
            }
        };
        let _ = timeout(GATHERING, gather).await;
        questions.extend(batch.extract_if(.., |update| is_question(update)));
        position = append(log, position, &batch).await;
    }
    append(log, position, &questions).await
}

fn add(batch: &mut Vec<Update>, update: Update) {
    match (batch.last_mut(), update) {
        (Some(Update::Text(text)), Update::Text(more))
        | (Some(Update::Reasoning(text)), Update::Reasoning(more)) => text.push_str(&more),
        (_, update) => batch.push(update),
    }
}

fn is_question(update: &Update) -> bool {
    matches!(update, Update::Event(event) if matches!(event.kind(), EventKind::ApprovalRequest { .. }))
}

/// The run goes on without updates that the store refuses.
async fn append(log: &SideLog, position: u64, batch: &[Update]) -> u64 {
    if batch.is_empty() {
        return position;
    }
    loop {
        match log.append(position, &batch).await {
            Ok(length) => return length,
            Err(error) if is_outage(&error) => sleep(PAUSE_IN_OUTAGE).await,
            Err(error) => {
                tracing::warn!(%error, "the store refused a run's updates");
                return position;
            }
        }
    }
}
