use std::path::Path;

use agent_core::Toolbox;
use agent_core::audit::{ChainHead, JsonLinesSink, verify_chain};
use tempfile::NamedTempFile;

use crate::support::{resaved, work};

async fn append(path: &Path, ids: &str) -> ChainHead {
    let sink = JsonLinesSink::open_chained(path).unwrap();
    for id in ids.split(' ') {
        Toolbox::new()
            .with_audit(sink.clone())
            .call(&work("write", id, 0))
            .await;
    }
    sink.head().await.unwrap()
}

async fn log(ids: &str) -> (Vec<String>, ChainHead) {
    let file = NamedTempFile::new().unwrap();
    let head = append(file.path(), ids).await;
    (
        std::fs::read_to_string(file)
            .unwrap()
            .lines()
            .map(|line| format!("{line}\n"))
            .collect(),
        head,
    )
}

fn verdict(text: &str, anchor: Option<&ChainHead>) -> String {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    verify_chain(&file, anchor).map_or_else(
        |fault| fault.to_string(),
        |head| format!("{} whole", head.records),
    )
}

#[tokio::test]
async fn the_verifier_names_the_first_fault() {
    let (lines, head) = log("one two three four").await;
    let pick = |order: &[usize]| {
        order
            .iter()
            .map(|number| lines[number - 1].as_str())
            .collect::<String>()
    };
    let whole = lines.concat();

    assert_eq!(verdict(&whole, Some(&head)), "4 whole");
    assert_eq!(verdict(&resaved(&whole), Some(&head)), "4 whole");
    assert_eq!(
        verdict(&whole.replace("three", "tree"), None),
        "audit record 3 was altered"
    );
    assert_eq!(
        verdict(&whole.replace(r#""number":2"#, r#""number":9"#), None),
        "audit record 2 was altered"
    );
    assert_eq!(
        verdict(&whole.replace(&lines[1], "junk\n"), None),
        "audit record 2 was altered"
    );
    assert_eq!(
        verdict(&whole.replace('\n', "\r"), None),
        "audit record 1 was altered"
    );
    assert_eq!(
        verdict(&pick(&[2, 3, 4]), None),
        "audit record 1 is missing"
    );
    assert_eq!(
        verdict(&pick(&[1, 2, 4]), None),
        "audit record 3 is missing"
    );
    assert_eq!(
        verdict(&pick(&[1, 3, 4, 2]), None),
        "audit record 2 is out of order"
    );
    assert_eq!(
        verdict(&pick(&[1, 2, 1, 3]), None),
        "audit record 1 is out of order"
    );
    assert!(
        verdict(&whole.replace(r#""version":1"#, r#""version":2"#), None).contains("newer release")
    );
    assert_eq!(
        verdict(&(pick(&[2, 3]) + r#"{"version":2}"#), None),
        "audit record 1 is missing"
    );
}

#[tokio::test]
async fn an_anchor_catches_a_shortened_or_recomputed_log() {
    let ((lines, head), (forged, _)) = (log("one two three").await, log("one too three").await);
    assert_eq!(
        verdict(&lines[..2].concat(), Some(&head)),
        "audit record 3 is missing"
    );
    assert_eq!(
        verdict(&forged.concat(), Some(&head)),
        "audit record 3 was altered"
    );
}

#[tokio::test]
async fn a_stored_chain_goes_on_after_a_crash() {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        concat!(
            include_str!("samples/chain-1.jsonl"),
            r#"{"version":1,"num"#
        ),
    )
    .unwrap();
    let before = verify_chain(&file, None).unwrap();

    let after = append(file.path(), "three").await;

    assert_eq!((before.records, after.records), (2, 3));
    assert_eq!(verify_chain(&file, Some(&before)).unwrap(), after);
}

#[test]
fn a_chain_has_one_writer_and_does_not_extend_a_plain_log() {
    let file = NamedTempFile::new().unwrap();
    let first = JsonLinesSink::open_chained(&file).unwrap();
    assert!(
        JsonLinesSink::open_chained(&file)
            .unwrap_err()
            .to_string()
            .contains("another writer")
    );
    drop(first);
    std::fs::write(&file, include_str!("samples/audit-1.jsonl")).unwrap();
    assert!(
        JsonLinesSink::open_chained(&file)
            .unwrap_err()
            .to_string()
            .contains("start a new file")
    );
}
