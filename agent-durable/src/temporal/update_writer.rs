//! Writes a step's updates to the store, where any host can follow them.

use std::time::Duration;

use agent_core::Update;
use agent_core::event::EventKind;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep, timeout};

use super::side_log::SideLog;
use super::step_error::{PAUSE_IN_OUTAGE, is_outage};

/// Updates are batched for this long, so that a stream of tokens is not a write for each.
const BATCH_TIME: Duration = Duration::from_millis(100);
const MAX_BATCH: usize = 1000;

/// Writes until the step drops its senders, and returns the log's length.
pub(super) async fn write_updates(
    log: SideLog,
    mut position: u64,
    mut updates: UnboundedReceiver<Update>,
) -> u64 {
    // These go last. A host that reads one will look for it in the stored run, which has it only when the step is over.
    let mut approval_requests = Vec::new();
    while let Some(mut batch) = next_batch(&mut updates).await {
        approval_requests.extend(batch.extract_if(.., |update| is_approval_request(update)));
        position = append(&log, position, &batch).await;
    }
    append(&log, position, &approval_requests).await
}

async fn next_batch(updates: &mut UnboundedReceiver<Update>) -> Option<Vec<Update>> {
    let mut batch = vec![updates.recv().await?];
    let fill = async {
        while batch.len() < MAX_BATCH
            && let Some(update) = updates.recv().await
        {
            push_or_merge(&mut batch, update);
        }
    };
    let _ = timeout(BATCH_TIME, fill).await;
    Some(batch)
}

fn push_or_merge(batch: &mut Vec<Update>, update: Update) {
    match (batch.last_mut(), update) {
        (Some(Update::Text(text)), Update::Text(more))
        | (Some(Update::Reasoning(text)), Update::Reasoning(more)) => text.push_str(&more),
        (_, update) => batch.push(update),
    }
}

fn is_approval_request(update: &Update) -> bool {
    matches!(update, Update::Event(event) if matches!(event.kind(), EventKind::ApprovalRequest { .. }))
}

/// Returns the log's length. The run goes on without updates that the store refuses.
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
