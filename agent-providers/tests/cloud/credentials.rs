use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use agent_core::credential::{Credential, CredentialSource};
use agent_core::text::Redactor;

use crate::*;

/// Gives `fresh-token-1`, `fresh-token-2` and so on, each of which lasts for `life`.
#[derive(Clone)]
struct Counter {
    fetches: Arc<AtomicU32>,
    life: Duration,
}

#[agent_core::async_trait]
impl CredentialSource for Counter {
    async fn fetch(&self) -> Result<Credential, ProviderError> {
        tokio::time::sleep(Duration::from_millis(20)).await;
        let number = self.fetches.fetch_add(1, SeqCst) + 1;
        Ok(Credential::bearer(format!("fresh-token-{number}"))
            .expiring_at(SystemTime::now() + self.life))
    }
}

fn model(server: &Server, life: u64) -> (Model, Arc<AtomicU32>) {
    let counter = Counter {
        fetches: Arc::default(),
        life: Duration::from_secs(life),
    };
    (
        builder(Preset::VERTEX, "g", server)
            .credentials(counter.clone())
            .build()
            .unwrap(),
        counter.fetches,
    )
}

#[tokio::test]
async fn concurrent_requests_share_one_fetch_and_one_more_after_a_401() {
    let server = Server::start(|request| match request.header("authorization") {
        Some("Bearer fresh-token-2") => signed_call(request),
        _ => Response::new(401),
    });
    let (model, fetches) = model(&server, 3600);
    let requests = (0..8)
        .map(|_| model.clone())
        .map(|model| async move { ask(&model).await });
    let replies = tokio::task::JoinSet::from_iter(requests).join_all().await;
    assert!(replies.iter().all(Result::is_ok));
    assert_eq!(fetches.load(SeqCst), 2);
    for request in server.requests() {
        assert_says(request.json(), "Go.");
    }
}

#[tokio::test]
async fn an_expired_credential_is_renewed_unasked() {
    let server = Server::start(signed_call);
    let (model, _) = model(&server, 0);
    ask(&model).await.unwrap();
    ask(&model).await.unwrap();
    assert_eq!(
        server.requests()[1].header("authorization"),
        Some("Bearer fresh-token-2")
    );
}

#[tokio::test]
async fn a_second_refusal_is_final_and_no_token_shows() {
    let server = Server::start(|request| {
        Response::text(
            request
                .header("authorization")
                .unwrap()
                .replace("Bearer", "Bad:"),
        )
        .status(401)
    });
    let (model, _) = model(&server, 3600);
    let redactor = Redactor::new();
    model.register_secrets(&redactor);
    assert_eq!(ask(&model).await.unwrap_err().message, "Bad: [REDACTED]");
    assert_eq!(
        (server.request_count(), &*redactor.redact("fresh-token-2")),
        (2, "[REDACTED]")
    );

    let fixed =
        builder(Preset::VERTEX, "g", &server).credentials(Credential::bearer("always-the-same"));
    ask(&fixed.build().unwrap()).await.unwrap_err();
    assert_eq!(server.request_count(), 3);
}
