//! The conformance check for sinks passes the included ones, and finds each kind of fault.

use std::{fs, io};

use agent_core::audit::{AuditRecord, JsonLinesSink, MemorySink};
use agent_core::testing::check_sink;

#[tokio::test]
async fn a_file_conforms() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("audit.jsonl");
    let kept = async |_: &str| -> io::Result<Vec<AuditRecord>> {
        let lines = fs::read_to_string(&path)?;
        let records = lines.lines().map(|line| Ok(serde_json::from_str(line)?));
        records.collect()
    };
    let sink = JsonLinesSink::open(&path).unwrap();
    check_sink(&sink, kept).await.unwrap();
}

#[tokio::test]
async fn each_fault_is_named() {
    type Fault = fn(&mut Vec<AuditRecord>);
    let faults: [(Fault, &str); 4] = [
        (|kept| kept[0].tool.retain(|it| it != '\0'), "kept whole"),
        (|kept| kept.reverse(), "in order"),
        (|kept| kept.dedup(), "equal records"),
        (|kept| kept.truncate(20), "come together"),
    ];
    for (fault, rule) in faults {
        let sink = MemorySink::new();
        let kept = async |_: &str| {
            let mut records = sink.records();
            fault(&mut records);
            Ok(records)
        };
        let found = check_sink(&sink, kept).await.unwrap_err().to_string();
        assert!(found.contains(rule), "{found}");
    }
}
