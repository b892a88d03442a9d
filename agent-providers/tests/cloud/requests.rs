use agent_providers::model::{Effort, Protocol};

use crate::*;

#[tokio::test]
async fn the_address_names_the_model_and_the_key_goes_in_the_vendors_header() {
    let vertex = "projects/p/locations/global/publishers";
    for (preset, model, path, header) in [
        (
            Preset::GOOGLE,
            "models/g?x",
            "/v1beta/models/g%3Fx:streamGenerateContent?alt=sse".into(),
            "x-goog-api-key",
        ),
        (
            Preset::VERTEX,
            "g",
            format!("/v1beta1/{vertex}/google/models/g:streamGenerateContent?alt=sse"),
            "authorization",
        ),
        (
            Preset::VERTEX,
            "claude-x@1",
            format!("/v1/{vertex}/anthropic/models/claude-x@1:streamRawPredict"),
            "authorization",
        ),
        (
            Preset::BEDROCK,
            "arn:aws/../x",
            "/model/arn%3Aaws%2F..%2Fx/converse-stream".into(),
            "authorization",
        ),
    ] {
        let server = Server::start(signed_call);
        ask(&builder(preset, model, &server)
            .key("the-key")
            .build()
            .unwrap())
        .await
        .unwrap();
        let request = &server.requests()[0];
        assert_eq!(request.path, path);
        assert!(
            request.header(header).unwrap().ends_with("the-key")
                && request.json().get("model").is_none()
        );
    }
}

/// It only builds, so nothing is sent to these addresses.
#[test]
fn a_region_gives_the_clouds_own_host_and_no_other() {
    let url = |preset, region| {
        let model = Model::builder(preset)
            .project("p")
            .region(region)
            .key("the-key")
            .build();
        model.ok().map(|model| model.url().to_owned())
    };
    assert_eq!(
        url(Preset::VERTEX, "eu").unwrap(),
        "https://aiplatform.eu.rep.googleapis.com/"
    );
    assert_eq!(
        url(Preset::VERTEX, "us-east5").unwrap(),
        "https://us-east5-aiplatform.googleapis.com/"
    );
    assert_eq!(
        url(Preset::BEDROCK, "eu-west-1").unwrap(),
        "https://bedrock-runtime.eu-west-1.amazonaws.com/model"
    );
    assert_eq!(
        [
            url(Preset::VERTEX, "example.com/"),
            url(Preset::BEDROCK, "s3-us-west-2")
        ],
        [None, None]
    );
    assert_says(
        Model::builder(Preset::BEDROCK).build().unwrap_err(),
        "AWS_REGION",
    );
    assert_says(
        Model::builder(Preset::VERTEX).build().unwrap_err(),
        "GOOGLE_CLOUD_PROJECT",
    );
}

#[tokio::test]
async fn gemini_gets_each_signature_back_on_its_own_part() {
    let call = |dir| json!({"functionCall": {"name": "list", "args": {"dir": dir}}});
    let signed = [
        json!({"text": "", "thoughtSignature": "AAAA"}),
        json!({"functionCall": {"name": "list", "args": {}, "id": "own"}, "thoughtSignature": "BBBB"}),
        call("b"),
    ];
    let parts = [
        &[
            json!({"text": "hm", "thought": true}),
            json!({"text": "On "}),
            json!({"text": "it."}),
        ],
        &signed[..],
    ]
    .concat();
    let server = Server::start(move |_| gemini(&parts, "STOP"));
    let model = builder(Preset::GOOGLE, "g", &server).build().unwrap();
    let mut history = vec![Message::user("Go.")];
    take_turn(&model, &mut history).await;
    take_turn(&model, &mut history).await;

    let body = server.requests()[1].json();
    assert_eq!(
        body["contents"][1]["parts"],
        json!([&[json!({"text": "On it."})], &signed[..]].concat())
    );
    let responses = json!([
        {"functionResponse": {"name": "list", "response": {"output": "a.rs"}, "id": "own"}},
        {"functionResponse": {"name": "list", "response": {"output": "a.rs"}}},
    ]);
    assert_eq!(
        body["contents"][2],
        json!({"role": "user", "parts": responses})
    );
    let schema = &body["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"];
    assert_eq!(
        schema,
        &json!({"type": "object", "properties": {"dir": {"enum": ["src"]}}})
    );
}

#[tokio::test]
async fn a_history_moves_between_protocols_and_each_sees_only_its_own_signatures() {
    let server = Server::start(signed_call);
    let models = [
        (Preset::GOOGLE, "gemini-3.5-flash", "R0VNSU5J"),
        (Preset::BEDROCK, CLAUDE, "QkVEUk9D"),
        (Preset::VERTEX, "claude-haiku-4-5", "Q0xBVURF"),
        (Protocol::Chat.into(), "m", "call 1"),
    ];
    let mut history = vec![Message::user("Go.")];
    for (preset, model, _) in models.iter().cycle().take(8) {
        take_turn(
            &builder(*preset, model, &server).build().unwrap(),
            &mut history,
        )
        .await;
    }
    for (position, request) in server.requests()[4..].iter().enumerate() {
        let body = request.json().to_string();
        assert_eq!(
            models.map(|(.., mark)| body.contains(mark)),
            [0, 1, 2, 3].map(|other| other == position),
            "{body}"
        );
    }
    assert_says(
        &server.requests()[4].json()["contents"][3]["parts"][0]["thoughtSignature"],
        "c2tpcF90aG91Z2h0",
    );
}

#[tokio::test]
async fn bedrock_gets_only_what_the_model_takes() {
    let server = Server::start(signed_call);
    let mut history = vec![Message::user("Go.")];
    let llama = builder(Preset::BEDROCK, "meta.llama4", &server)
        .build()
        .unwrap();
    take_turn(&llama, &mut history).await;
    history.push(Message::user("And?"));
    take_turn(&llama, &mut history).await;
    let claude = builder(Preset::BEDROCK, CLAUDE, &server)
        .reasoning_effort(Effort::Low)
        .build()
        .unwrap();
    claude
        .complete(Request::new(&history), &mut |_| {})
        .await
        .unwrap();

    let [llama, claude] = [1, 2].map(|position| server.requests()[position].json());
    let roles: Vec<_> = llama["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|message| &message["role"])
        .collect();
    assert_eq!(roles, ["user", "assistant", "user", "assistant", "user"]);
    assert!(!llama.to_string().contains("cachePoint") && claude.to_string().contains("cachePoint"));
    assert!(
        !claude.to_string().contains("tool"),
        "with no tools on offer, calls are told in words: {claude}"
    );
    assert_eq!(
        claude["additionalModelRequestFields"]["thinking"]["budget_tokens"],
        2048
    );
}
