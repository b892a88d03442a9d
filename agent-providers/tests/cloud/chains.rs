//! The clouds' own chains, in a process whose whole environment leads to a loopback token server.

use std::process::Command;

use agent_providers::model::{AwsCredentials, GoogleCredentials};

use crate::*;

const MODEL_URL: &str = "AGENT_TEST_MODEL_URL";

#[tokio::test]
#[ignore = "needs openssl, to make a service account's key"]
async fn each_chain_finds_its_credentials() {
    if let Ok(url) = std::env::var(MODEL_URL) {
        let vertex = Model::builder(Preset::VERTEX)
            .project("p")
            .credentials(GoogleCredentials::from_env());
        let bedrock = Model::builder(Preset::BEDROCK)
            .region("us-east-1")
            .credentials(AwsCredentials::from_env("us-east-1"));
        for model in [vertex, bedrock] {
            ask(&model.model("m").base_url(&url).build().unwrap())
                .await
                .unwrap();
        }
        return;
    }
    let tokens = Server::start(|request| match &*request.path {
        "/google" => Response::json(&json!({"access_token": "google-token", "expires_in": 3600})),
        _ => Response::json(&json!({
            "AccessKeyId": "KEYID", "SecretAccessKey": "made-up", "Token": "aws-token", "Expiration": "2099-01-01T00:00:00Z",
        })),
    });
    let server = Server::start(signed_call);
    let home = tempfile::tempdir().unwrap();
    let key = Command::new("openssl")
        .args(["genpkey", "-algorithm", "RSA"])
        .output()
        .unwrap()
        .stdout;
    let account = json!({"private_key": String::from_utf8(key).unwrap(), "client_email": "a@p.example", "token_uri": tokens.url("/google")});
    std::fs::write(home.path().join("account.json"), account.to_string()).unwrap();

    let output = Command::new(std::env::current_exe().unwrap())
        .args([
            "--ignored",
            "--exact",
            "chains::each_chain_finds_its_credentials",
        ])
        .env_clear()
        .env(MODEL_URL, server.url(""))
        .env("HOME", home.path())
        .env(
            "GOOGLE_APPLICATION_CREDENTIALS",
            home.path().join("account.json"),
        )
        .env("AWS_CONTAINER_CREDENTIALS_FULL_URI", tokens.url("/aws"))
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .output()
        .unwrap();

    assert!(output.status.success(), "{output:?}");
    let requests = server.requests();
    assert_eq!(
        requests[0].header("authorization"),
        Some("Bearer google-token")
    );
    assert_eq!(
        requests[1].header("x-amz-security-token"),
        Some("aws-token")
    );
    assert_says(
        requests[1].header("authorization").unwrap(),
        "AWS4-HMAC-SHA256 Credential=KEYID/",
    );
}
