use agent_core::Toolbox;
use agent_providers::config::{Config, Engines};

use crate::*;

#[tokio::test]
async fn each_cloud_is_a_preset_and_a_bare_protocol_gets_no_key() {
    for (keys, path, has_key) in [
        ("preset = 'google'", "/v1beta/models/m:", true),
        ("preset = 'bedrock'", "/model/m/", true),
        (
            "preset = 'vertex'\nlocation = 'eu'",
            "/v1beta1/projects/from-env/locations/eu/",
            true,
        ),
        ("protocol = 'gemini'", "/v1beta/models/m:", false),
        ("protocol = 'bedrock'", "/model/m/", false),
    ] {
        let server = Server::queue([]);
        let config: Config = toml::from_str(&format!(
            "[engines.a]\nmodel = 'm'\nurl = '{}'\n{keys}",
            server.url("")
        ))
        .unwrap();
        let variable = |name: &str| match name {
            "GOOGLE_CLOUD_PROJECT" => Some("from-env".into()),
            "GEMINI_API_KEY" | "AWS_BEARER_TOKEN_BEDROCK" | "GOOGLE_OAUTH_ACCESS_TOKEN" => {
                Some("the-key".into())
            }
            _ => None,
        };
        let _ = Engines::builder(config)
            .build(variable)
            .unwrap()
            .get("a")
            .unwrap()
            .agent(Toolbox::new())
            .run("Go.")
            .await;
        let request = &server.requests()[0];
        assert!(request.path.starts_with(path), "{}", request.path);
        assert_eq!(
            request
                .headers
                .iter()
                .any(|(_, value)| value.contains("the-key")),
            has_key,
            "{keys}"
        );
    }
}
