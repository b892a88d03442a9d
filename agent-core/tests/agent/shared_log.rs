//! One audit log with several writers, and its rotation.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use agent_core::Toolbox;
use agent_core::audit::{ChainHead, JsonLinesSink, verify_chain, verify_rotated_chain};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::work;

const WRITERS: usize = 4;
const RECORDS_EACH: usize = 60;
const WRITER: &str = "AGENT_TEST_AUDIT_WRITER";

async fn record(sink: &JsonLinesSink, id: &str) {
    let result = Toolbox::new()
        .with_audit(sink.clone())
        .call(&work("any", "a", 0).with_id(id))
        .await;
    assert_eq!(result.audit_failure(), None);
}

fn open(path: &Path) -> JsonLinesSink {
    match path.ends_with("chained") {
        true => JsonLinesSink::open_chained_shared(path).unwrap(),
        false => JsonLinesSink::open(path).unwrap(),
    }
}

fn ids_in(files: &[PathBuf]) -> Vec<String> {
    let id = |line: &str| {
        let line: Value = serde_json::from_str(line).unwrap();
        line.get("record").unwrap_or(&line)["call_id"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    files
        .iter()
        .flat_map(|file| {
            fs::read_to_string(file)
                .unwrap()
                .lines()
                .map(id)
                .collect::<Vec<_>>()
        })
        .collect()
}

#[tokio::test]
async fn processes_share_a_log_that_is_rotated_under_them_and_lose_nothing() {
    if let Some(path) = std::env::var_os(WRITER) {
        // This process is one of the writers that the test below started.
        let sink = open(path.as_ref());
        for number in 0..RECORDS_EACH {
            record(&sink, &format!("{}-{number}", std::process::id())).await;
        }
        return;
    }
    for name in ["plain", "chained"] {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join(name);
        let sink = open(&path);
        let start = |_| {
            let test =
                "shared_log::processes_share_a_log_that_is_rotated_under_them_and_lose_nothing";
            let mut writer = Command::new(std::env::current_exe().unwrap());
            writer
                .args(["--exact", test])
                .env(WRITER, &path)
                .stdout(Stdio::null())
                .spawn()
                .unwrap()
        };
        let mut writers: Vec<_> = (0..WRITERS).map(start).collect();
        let mut files = Vec::new();
        while writers
            .iter_mut()
            .any(|writer| writer.try_wait().unwrap().is_none())
        {
            if fs::metadata(&path).is_ok_and(|file| file.len() > 0) {
                let old = folder.path().join(files.len().to_string());
                match files.len() % 2 {
                    0 => drop(sink.rotate(&old).await.unwrap()),
                    _ => fs::rename(&path, &old).unwrap(),
                }
                files.push(old);
            }
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        assert!(
            writers
                .iter_mut()
                .all(|writer| writer.wait().unwrap().success())
        );
        record(&sink, "last").await;
        files.push(path);

        let ids = ids_in(&files);
        let all = WRITERS * RECORDS_EACH + 1;
        assert_eq!((ids.len(), BTreeSet::from_iter(&ids).len()), (all, all));
        if let Some(head) = sink.head().await {
            assert_eq!(
                verify_rotated_chain(&ChainHead::default(), &files, Some(&head))
                    .unwrap()
                    .records,
                all as u64
            );
        }
    }
}

#[tokio::test]
async fn a_chain_goes_on_through_rotations_and_restarts() {
    let openers: [fn(PathBuf) -> std::io::Result<_>; 2] = [
        JsonLinesSink::open_chained,
        JsonLinesSink::open_chained_shared,
    ];
    for open in openers {
        let folder = TempDir::new().unwrap();
        let [first, second, current] =
            ["first", "second", "current"].map(|name| folder.path().join(name));
        let sink = open(current.clone()).unwrap();
        record(&sink, "a").await;
        let after_first = sink.rotate(&first).await.unwrap().unwrap();
        record(&sink, "b").await;
        assert!(
            sink.rotate(&first)
                .await
                .unwrap_err()
                .to_string()
                .contains("exists already")
        );
        fs::rename(&current, &second).unwrap();
        drop(sink);
        record(&open(current.clone()).unwrap(), "c").await;

        let verdict = |start: &ChainHead, files: &[&PathBuf]| match verify_rotated_chain(
            start, files, None,
        ) {
            Ok(head) => format!("{} whole", head.records),
            Err(fault) => fault.to_string(),
        };
        let none = ChainHead::default();
        assert_eq!(verdict(&none, &[&first, &second, &current]), "3 whole");
        assert_eq!(verdict(&after_first, &[&second, &current]), "3 whole");
        assert_eq!(
            verdict(&none, &[&first, &current]),
            "audit record 2 is missing"
        );
        assert_eq!(
            verdict(&none, &[&first, &current, &second]),
            "audit record 2 is out of order"
        );
        assert_eq!(
            verify_chain(&current, None).unwrap_err().to_string(),
            "audit record 1 is missing"
        );
    }
}

#[tokio::test]
async fn records_that_are_cut_from_a_shared_chain_stay_missing() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("chained");
    let sink = open(&path);
    record(&sink, "a").await;
    let shortened = fs::read(&path).unwrap();
    record(&sink, "b").await;
    fs::write(&path, shortened).unwrap();
    record(&sink, "c").await;
    assert_eq!(
        verify_chain(&path, None).unwrap_err().to_string(),
        "audit record 2 is missing"
    );
}

#[tokio::test]
async fn a_released_chain_can_be_shared_even_after_a_torn_write() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("chained");
    fs::write(
        &path,
        format!(
            "{}{}",
            include_str!("samples/chain-1.jsonl"),
            r#"{"version":1,"num"#
        ),
    )
    .unwrap();
    record(&open(&path), "a").await;
    assert_eq!(verify_chain(&path, None).unwrap().records, 3);
}
