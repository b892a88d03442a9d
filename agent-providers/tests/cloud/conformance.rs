use agent_core::provider::Finish;
use agent_providers::model::conformance::{self, Subject};

use crate::*;

struct Adapter(Preset);

impl Subject for Adapter {
    fn provider(&self, base_url: &str, key: &str) -> Box<dyn Provider> {
        Box::new(
            Model::builder(self.0)
                .project("p")
                .base_url(base_url)
                .key(key)
                .stream(false)
                .build()
                .unwrap(),
        )
    }

    fn response(&self, reply: &Reply) -> (&'static str, Vec<u8>) {
        let (input, output) = reply
            .usage
            .map(|usage| (usage.input_tokens, usage.output_tokens))
            .unzip();
        let text = [json!({"text": reply.message.text})].into_iter();
        let calls = reply.message.calls.iter();
        let reason = if reply.finish == Finish::CutOff {
            "MAX_TOKENS"
        } else {
            "STOP"
        };
        let body = if self.0 == Preset::BEDROCK {
            let calls = calls.map(|call| json!({"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}}));
            json!({
                "output": {"message": {"content": Value::from_iter(text.chain(calls))}},
                "stopReason": reason,
                "usage": {"inputTokens": input, "outputTokens": output},
            })
        } else {
            let calls = calls.map(|call| json!({"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}}));
            json!({
                "modelVersion": reply.model,
                "candidates": [{"content": {"parts": Value::from_iter(text.chain(calls))}, "finishReason": reason}],
                "usageMetadata": {"promptTokenCount": input, "candidatesTokenCount": output},
            })
        };
        ("application/json", body.to_string().into())
    }
}

#[tokio::test]
async fn every_cloud_conforms() {
    for preset in [Preset::GOOGLE, Preset::VERTEX] {
        assert_eq!(
            conformance::check(&Adapter(preset)).await,
            [],
            "{}",
            preset.name()
        );
    }
    // A reply of Converse does not name its model.
    let failures = conformance::check(&Adapter(Preset::BEDROCK)).await;
    let failed: Vec<_> = failures.iter().map(|failure| failure.check).collect();
    assert_eq!(failed, ["reports_usage_and_the_billed_model"]);
}
