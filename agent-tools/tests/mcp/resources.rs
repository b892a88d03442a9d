use crate::*;

#[tokio::test]
async fn resources_are_offered_only_when_asked_for_and_present() {
    let mut host = Host::new();
    let unasked = host.start(host.mock("plain")).await;
    let absent = host.start(host.named("other", "current").resources()).await;
    assert_eq!([unasked.tools().len(), absent.tools().len()], [8, 8]);
}

#[tokio::test]
async fn resources_are_listed_across_pages_and_read() {
    let mut host = Host::new();
    let builder = host.mock("plain").secret_env("TOKEN", "open-sesame".into());
    host.start(builder.resources()).await;

    let all = host.call("list_resources", json!({})).await;
    assert_says(
        all.text(),
        &[
            "doc:199 | Note 199\n[there are more",
            "Templates: not listed",
        ],
    );
    let found = host
        .call("list_resources", json!({"query": "note 299"}))
        .await;
    assert!(
        found
            .text()
            .starts_with("Resources:\ndoc:299 | Note 299\n\n")
    );

    assert_eq!(
        host.call("read_resource", json!({"uri": "doc:1"}))
            .await
            .text(),
        "[doc:1]\n[REDACTED]\n[doc:zip left out: only text and images can be shown]"
    );
}
