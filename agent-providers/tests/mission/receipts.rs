use std::fs;
use std::io::ErrorKind;

use agent_core::provider::Usage;
use agent_jail::process::Guarantee;
use agent_providers::mission::{
    Job, MissionError, MissionStatus, ProviderRegistry, Purpose, Receipts, Runner,
};
use serde_json::{Value, json};

use crate::support::{
    Doing, Place, assert_done, assert_has, change, chmod, document, doing, manifest,
};

const SAMPLE: &str = include_str!("samples/receipt-v1.json");

fn write(job: &Job) {
    job.grant().unwrap().jail().write("new", "text").unwrap();
}

#[tokio::test]
async fn a_receipt_says_who_did_what_at_what_cost() {
    let place = Place::new();
    let registry = doing(|job| {
        write(job);
        job.spend(Usage::new(10, 2), Some(0.25));
        job.spend(Usage::new(5, 1), Some(f64::NAN));
    });
    let finished = place.run(registry, change()).await;
    assert_done(&finished);
    let stored: Vec<_> = place
        .receipts()
        .list()
        .unwrap()
        .map(Result::unwrap)
        .collect();
    assert_eq!(stored, [finished.receipt]);
    let receipt = &stored[0];
    assert_eq!(
        (&*receipt.capability, &*receipt.provider),
        ("code_change", "example")
    );
    assert_eq!(
        (receipt.usage, receipt.cost_usd),
        (Usage::new(15, 3), Some(0.25))
    );
    assert_eq!(
        receipt.manifest_sha256,
        manifest(json!({"executables": null})).sha256()
    );
    assert_ne!(receipt.manifest_sha256, manifest(json!({})).sha256());
    assert!(
        receipt.diff_sha256.is_some()
            && receipt.answer_sha256.is_none()
            && receipt.sandboxes.is_empty()
    );
}

#[test]
fn the_first_format_still_reads_and_a_newer_one_is_refused() {
    let place = Place::new();
    let receipts = place.receipts();
    let store = |name: &str, text: &str| {
        fs::write(place.root.path().join("receipts").join(name), text).unwrap()
    };
    store(
        "a.json",
        &SAMPLE.replace("\"schema_version\": 1", "\"schema_version\": 2"),
    );
    store("b.json", &SAMPLE[..100]);
    store("c.json", SAMPLE);
    let [newer, torn, first] =
        <[_; 3]>::try_from(Vec::from_iter(receipts.list().unwrap())).unwrap();
    assert_has(newer.unwrap_err(), "a.json: its schema_version is 2");
    assert_eq!(torn.unwrap_err().cause.kind(), ErrorKind::InvalidData);

    let first = first.unwrap();
    assert_eq!(
        (first.status, first.sandboxes[0].purpose),
        (MissionStatus::Done, Purpose::Work)
    );
    assert!(first.sandboxes[0].report.enforces(Guarantee::CpuLimit));
    assert_eq!(
        json!(first)["artifacts"],
        serde_json::from_str::<Value>(SAMPLE).unwrap()["artifacts"]
    );
    assert_has(
        receipts.get("../receipts/c").unwrap_err(),
        "not the id of a receipt",
    );
}

#[tokio::test]
async fn a_provider_may_not_hold_its_own_records() {
    let place = Place::new();
    let inside = Runner::new(
        doing(write),
        Receipts::open(place.path("receipts")).unwrap(),
    );
    assert_has(
        inside
            .run(place.mission(change()), "example")
            .await
            .unwrap_err(),
        "receipts is inside the workspace",
    );

    place.write("providers/example.json", document(json!({})).to_string());
    chmod(&place.path("providers"), 0o755);
    chmod(&place.path("providers/example.json"), 0o644);
    let registry = ProviderRegistry::new()
        .with_adapter("example", Doing(write))
        .with_folder(place.path("providers"));
    let other = manifest(json!({"id": "other", "executables": null}));
    let runner = place.runner(registry.unwrap().with_manifest(other).unwrap());
    for id in ["example", "other"] {
        let error = runner.run(place.mission(change()), id).await.unwrap_err();
        assert_has(error, "example.json is inside the workspace");
    }
}

#[tokio::test]
async fn a_store_that_fails_starts_no_work_and_loses_no_result() {
    let place = Place::new();
    let store = place.root.path().join("receipts");
    let runner = place.runner(doing(move |job| {
        write(job);
        fs::remove_dir_all(&store).unwrap();
    }));
    let Err(MissionError::Unrecorded { finished, .. }) =
        runner.run(place.mission(change()), "example").await
    else {
        panic!("the receipt was stored");
    };
    assert_has(&finished.work.diff, "+text");

    fs::remove_file(place.path("new")).unwrap();
    assert!(matches!(
        runner.run(place.mission(change()), "example").await,
        Err(MissionError::Receipt(_))
    ));
    assert!(!place.path("new").exists());
}
