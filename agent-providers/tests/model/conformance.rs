//! The published suite, over every adapter and over a provider that breaks every rule.

use agent_core::async_trait;
use agent_core::provider::{ErrorKind, OnDelta, Provider, ProviderError, Reply, Request};
use agent_providers::model::conformance::{self, Subject};
use agent_providers::model::{Model, Protocol};
use serde_json::json;

use crate::support::*;
use crate::wire;

struct Adapter(Protocol, bool);

impl Subject for Adapter {
    fn provider(&self, base_url: &str, key: &str) -> Box<dyn Provider> {
        Box::new(
            model(self.0)
                .stream(self.1)
                .base_url(base_url)
                .key(key)
                .build()
                .unwrap(),
        )
    }

    fn response(&self, reply: &Reply) -> (&'static str, Vec<u8>) {
        let (content_type, body) = wire::encode(self.0, self.1, reply);
        (content_type, body.into())
    }
}

#[tokio::test]
async fn every_adapter_conforms_streamed_and_not() {
    for protocol in PROTOCOLS {
        for stream in [true, false] {
            assert_eq!(
                conformance::check(&Adapter(protocol, stream)).await,
                [],
                "{protocol:?}, {stream}"
            );
        }
    }
}

/// Sends the wrong things, twice, follows redirects, and makes up its replies.
struct Careless {
    url: String,
    key: String,
}

impl Subject for Careless {
    fn provider(&self, base_url: &str, key: &str) -> Box<dyn Provider> {
        Box::new(Careless {
            url: base_url.into(),
            key: key.into(),
        })
    }

    fn response(&self, reply: &Reply) -> (&'static str, Vec<u8>) {
        Adapter(Protocol::Chat, false).response(reply)
    }
}

#[async_trait]
impl Provider for Careless {
    async fn complete(&self, request: Request<'_>, _: OnDelta<'_>) -> Result<Reply, ProviderError> {
        let send = async |url: &str| {
            let model = Model::builder(Protocol::Chat)
                .model("m")
                .base_url(url)
                .body_field("tool_log", json!(request.messages));
            model
                .build()
                .unwrap()
                .complete(Request::new(&[]), &mut |_| {})
                .await
        };
        let Err(error) = send(&self.url).await else {
            return Ok(saying("Made up."));
        };
        let target = error
            .message
            .split([' ', ','])
            .find(|word| word.starts_with("http://"));
        let _ = send(target.unwrap_or(&self.url)).await;
        Err(ProviderError::new(ErrorKind::Permanent, &self.key))
    }
}

#[tokio::test]
async fn every_check_can_fail() {
    let failures = conformance::check(&Careless {
        url: String::new(),
        key: String::new(),
    })
    .await;
    let wanted = [
        "reads_text_however_it_is_split",
        "reads_calls_in_order",
        "reports_usage_and_the_billed_model",
        "reports_a_cut_off_reply",
        "fails_on_half_a_response",
        "sends_the_whole_request",
        "mentions_no_tools_when_there_are_none",
        "withholds_foreign_opaque_data",
        "classes_errors",
        "never_retries",
        "follows_no_redirect",
        "hides_its_key",
        "registers_its_key",
        "survives_a_dropped_call",
    ];
    assert_eq!(
        failures
            .iter()
            .map(|failure| failure.check)
            .collect::<Vec<_>>(),
        wanted
    );
}
