//! The conformance check for audit sinks.

use std::io;

use futures_util::future::try_join_all;
use serde_json::json;

use crate::audit::{AuditRecord, AuditSink};

/// A rule of [`AuditSink`] that a sink broke.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SinkFault {
    /// It kept something else than it was given. This is the rule.
    #[error("the sink breaks this rule: {0}")]
    Broken(&'static str),
    /// It failed where it should have worked.
    #[error("the sink failed: {0}")]
    Failed(#[from] io::Error),
}

/// Checks that `sink` keeps each record once, whole and in order, all but what a crash would show.
///
/// `kept` reads back, oldest first, the records of the run with the id that it is given; it may return other runs' too.
/// The check's runs have new ids that start with `check-`, and their records stay in the sink.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let sink = agent_core::audit::MemorySink::new();
/// agent_core::testing::check_sink(&sink, async |_run| Ok(sink.records())).await.unwrap();
/// # }
/// ```
pub async fn check_sink(
    sink: &dyn AuditSink,
    kept: impl AsyncFn(&str) -> io::Result<Vec<AuditRecord>>,
) -> Result<(), SinkFault> {
    let kept = async |run: &str| {
        let mut records = kept(run).await?;
        records.retain(|record| record.run.as_deref() == Some(run));
        io::Result::Ok(records)
    };
    let new_run = || format!("check-{}", uuid::Uuid::new_v4());

    let run = new_run();
    let records = [awkward(&run)?, plain(&run, 2)?, plain(&run, 1)?];
    for record in &records {
        sink.record(record).await?;
    }
    if kept(&run).await? != records {
        return Err(SinkFault::Broken("records are kept whole, in order"));
    }

    let run = new_run();
    let twins = [plain(&run, 0)?, plain(&run, 0)?];
    for record in &twins {
        sink.record(record).await?;
    }
    if kept(&run).await? != twins {
        return Err(SinkFault::Broken("equal records are each kept"));
    }

    let run = new_run();
    let records = (0..32).map(|number| plain(&run, number));
    let records = records.collect::<io::Result<Vec<_>>>()?;
    try_join_all(records.iter().map(|record| sink.record(record))).await?;
    let mut found = kept(&run).await?;
    found.sort_by_key(|record| record.duration_ms);
    if found != records {
        return Err(SinkFault::Broken(
            "records that come together are each kept once",
        ));
    }
    Ok(())
}

fn plain(run: &str, duration_ms: u64) -> io::Result<AuditRecord> {
    Ok(serde_json::from_value(json!({
        "tool": "check", "arguments": {}, "duration_ms": duration_ms, "truncated": false, "result_bytes": 0, "run": run,
    }))?)
}

/// A record with every field, and with what databases and lines of text tend to change.
fn awkward(run: &str) -> io::Result<AuditRecord> {
    let text = "\0 é 🦀 '; -- \" \\u0000 \r\n";
    Ok(serde_json::from_value(json!({
        "tool": text, "arguments": {text: [text, 0.1, 1e300, u64::MAX, null]}, "duration_ms": u64::MAX,
        "error": "unknown_outcome", "truncated": true, "result_bytes": u64::MAX, "exit_code": -1, "http_status": 599,
        "time": "2001-02-03T04:05:06.789Z", "session": text, "run": run, "call_id": text, "parent_run": text,
        "parent_call_id": text, "tenant": text, "workspace": text, "user": text,
        "decided_by": {"by": "person", "name": text}, "is_start": true,
        "arguments_cut": {"bytes": 1, "sha256": "0".repeat(64)}, "command": "x".repeat(1 << 20),
    }))?)
}
