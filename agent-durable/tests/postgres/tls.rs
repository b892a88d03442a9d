use agent_durable::postgres::PostgresStore;
use test_support::Authority;

use crate::server::Postgres;
use crate::support::{append, entries};

async fn refusal(url: &str) -> String {
    PostgresStore::connect(url).await.unwrap_err().to_string()
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_server_is_trusted_only_with_a_certificate_for_its_name_from_the_authority() {
    let authority = Authority::generate();
    let (certificate, key) = authority.issue(&["127.0.0.1"]);
    let files = [
        ("server.crt", &*certificate.pem()),
        ("server.key", &*key.serialize_pem()),
        ("pg_hba.conf", "hostssl all all 127.0.0.1/32 trust\n"),
    ];
    let server = Postgres::start_with("ssl = on", &files);
    let folder = tempfile::tempdir().unwrap();
    let trusting = |name: &str, authority: &Authority| {
        let root = folder.path().join(name);
        std::fs::write(&root, authority.pem()).unwrap();
        let url = server.url();
        format!("{url}?sslmode=verify-full&sslrootcert={}", root.display())
    };

    let url = trusting("own.pem", &authority);
    let store = PostgresStore::connect(&url).await.unwrap();
    let entry = "x".repeat(1 << 20);
    append(&store, "a", 0, &entry).await.unwrap();
    server.restart();
    assert_eq!(entries(&store, "a").await, [entry]);

    for (url, cause) in [
        (trusting("other.pem", &Authority::generate()), "certificate"),
        (
            format!("{url}&host=other.invalid&hostaddr=127.0.0.1"),
            "not valid for name",
        ),
        (format!("{}?sslmode=disable", server.url()), "no encryption"),
    ] {
        let error = refusal(&url).await;
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn there_is_no_falling_back_to_plain_text() {
    let server = Postgres::start();
    let error = refusal(&format!("{}?sslmode=verify-full", server.url())).await;
    assert!(error.contains("does not support TLS"), "{error}");

    for ignored in ["ssl_mode=verify-full", "ssl=true", "sslpassword=hunter2"] {
        let error = refusal(&format!("{}?{ignored}", server.url())).await;
        assert!(
            error.contains("sslmode") && !error.contains("hunter2"),
            "{error}"
        );
    }
}
