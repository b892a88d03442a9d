//! Tool schemas and structured output.

use agent_core::tool::ToolSpec;
use agent_providers::model::Protocol::{Anthropic, Chat, Ollama, Responses};
use agent_providers::model::{Feature, ModelBuilder, Preset};
use serde_json::{Value, json};

use crate::support::*;

async fn sent_tool(model: ModelBuilder, parameters: Value) -> Value {
    Link::new(model, [])
        .body(offering(&[ToolSpec::new("t", "Does it.", parameters)], &[]))
        .await["tools"][0]
        .take()
}

async fn asking_for(model: ModelBuilder, schema: &Value, tools: &[ToolSpec]) -> Value {
    let mut request = offering(tools, &[]);
    request.output_schema = Some(schema);
    Link::new(model, []).body(request).await
}

fn count() -> Value {
    json!({"type": "object", "properties": {"n": {"type": "integer", "minimum": 0}}, "required": ["n"]})
}

#[tokio::test]
async fn a_tool_always_has_properties_and_is_never_made_strict() {
    let schema = json!({"type": "object", "properties": {}});
    let wrapped = json!({"type": "function", "function": {"name": "t", "description": "Does it.", "parameters": schema}});
    let cases = [
        (Chat, wrapped.clone()),
        (Ollama, wrapped),
        (
            Anthropic,
            json!({"name": "t", "description": "Does it.", "input_schema": schema}),
        ),
        (
            Responses,
            json!({"type": "function", "name": "t", "description": "Does it.", "parameters": schema, "strict": false}),
        ),
    ];
    for (protocol, wanted) in cases {
        assert_eq!(sent_tool(model(protocol), json!({})).await, wanted);
    }
}

#[tokio::test]
async fn ollama_gets_references_inlined_and_bounds_in_words() {
    let schema = json!({
        "type": "object",
        "properties": {"maximum": {"$ref": "#/$defs/size", "description": "How many."}, "kind": {"oneOf": [{"const": "a"}]}, "any": true},
        "$defs": {"size": {"type": "integer", "maximum": 9}},
    });
    let wanted = json!({
        "maximum": {"type": "integer", "description": "How many. (maximum: 9)"},
        "kind": {"anyOf": [{"enum": ["a"]}]},
        "any": {},
    });
    assert_eq!(
        sent_tool(model(Ollama), schema).await["function"]["parameters"]["properties"],
        wanted
    );
}

#[tokio::test]
async fn references_that_loop_do_not_grow_without_end() {
    let tree = json!({"type": "object", "properties": {"a": {"$ref": "#"}, "b": {"$ref": "#"}, "c": {"$ref": "#/properties/c"}}});
    assert!(
        sent_tool(model(Ollama), tree.clone())
            .await
            .to_string()
            .len()
            < 50_000
    );
    assert_eq!(
        asking_for(model(Anthropic), &tree, &[])
            .await
            .get("output_config"),
        None
    );
}

#[tokio::test]
async fn a_schema_for_the_answer_is_sent_in_each_protocols_form() {
    let closed = json!({
        "type": "object",
        "properties": {"n": {"type": "integer", "description": "(minimum: 0)"}},
        "required": ["n"],
        "additionalProperties": false,
    });
    let cases = [
        (
            Chat,
            "/response_format",
            json!({"type": "json_schema", "json_schema": {"name": "output", "strict": true, "schema": closed}}),
        ),
        (
            Responses,
            "/text/format",
            json!({"type": "json_schema", "name": "output", "strict": true, "schema": closed}),
        ),
        (
            Anthropic,
            "/output_config/format",
            json!({"type": "json_schema", "schema": closed}),
        ),
        (Ollama, "/format", count()),
    ];
    for (protocol, path, wanted) in cases {
        assert_eq!(
            asking_for(model(protocol), &count(), &[])
                .await
                .pointer(path),
            Some(&wanted)
        );
        assert_eq!(
            asking_for(model(protocol).lacks(Feature::JsonSchema), &count(), &[])
                .await
                .pointer(path),
            None
        );
    }
}

#[tokio::test]
async fn a_schema_that_strict_mode_would_refuse_is_only_a_guide() {
    let optional = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let map = json!({"type": "object", "additionalProperties": {"type": "string"}});
    for schema in [optional, map] {
        let format = &asking_for(model(Responses), &schema, &[]).await["text"]["format"];
        assert_eq!(
            (&format["strict"], &format["schema"]),
            (&json!(false), &schema)
        );
    }
    assert_eq!(
        asking_for(model(Responses), &json!({"type": "array"}), &[])
            .await
            .get("text"),
        None
    );
}

#[tokio::test]
async fn a_schema_is_left_out_where_it_would_rule_out_calls() {
    for (preset, is_sent) in [
        (Preset::OPENAI, true),
        (Preset::LLAMA_CPP, false),
        (Preset::OLLAMA, false),
    ] {
        let body = asking_for(model(preset), &count(), &list_tool()).await;
        assert_eq!(
            body.get("response_format").or(body.get("format")).is_some(),
            is_sent
        );
    }
}
