use agent_core::message::{Arguments, JsonObject, ToolCall};
use agent_core::tool::FnTool;
use agent_core::{ToolExecutor, Toolbox};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::seeded;

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Args {
    /// Where.
    #[serde(alias = "file_path")]
    path: String,
    line: Option<u32>,
    #[serde(default)]
    edits: Vec<Edit>,
}

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Edit {
    all: bool,
}

fn echo() -> FnTool {
    FnTool::new("echo", "Echoes.", |args: Args, _| async move {
        Ok(json!(args).to_string())
    })
}

async fn call(arguments: Value) -> String {
    Toolbox::new()
        .with_tool(echo())
        .unwrap()
        .call(&ToolCall::new("echo", arguments))
        .await
        .text()
        .to_owned()
}

#[test]
fn a_schema_is_inlined_terse_and_in_field_order() {
    let edit =
        json!({"type": "object", "properties": {"all": {"type": "boolean"}}, "required": ["all"]});
    let properties = json!({
        "path": {"type": "string", "description": "Where."},
        "line": {"type": "integer", "minimum": 0},
        "edits": {"type": "array", "items": edit, "default": []},
    });
    let schema = echo().spec().parameters;
    assert_eq!(
        schema,
        json!({"type": "object", "properties": properties, "required": ["path"]})
    );
    assert!(
        schema["properties"]
            .as_object()
            .unwrap()
            .keys()
            .eq(["path", "line", "edits"])
    );

    let no_arguments = FnTool::new("now", "", |_: JsonObject, _| async { Ok("") });
    assert_eq!(no_arguments.spec().parameters["properties"], json!({}));
}

#[tokio::test]
async fn loose_types_and_aliases_are_accepted_and_text_stays_text() {
    let expected = r#"{"path":"12","line":3,"edits":[{"all":true}]}"#;
    assert_eq!(
        call(json!({"file_path": "12", "line": "3", "edits": [{"all": "true"}]})).await,
        expected
    );
    assert_eq!(
        call(json!({"path": "12", "line": 3.0, "edits": "[{\"all\": true}]"})).await,
        expected
    );
    assert_eq!(
        call(json!({"path": "", "edits": null})).await,
        r#"{"path":"","line":null,"edits":[]}"#
    );
}

#[tokio::test]
async fn a_wrong_argument_is_named_beside_the_right_ones() {
    for (arguments, cause) in [
        (json!({"path": "a", "lines": 1}), "unknown argument `lines`"),
        (
            json!({"path": "a", "edits": [{"al": true}]}),
            "in `edits`: unknown argument `al`",
        ),
        (json!({"path": "a", "line": -1}), "in `line`: invalid value"),
        (json!({"path": "a", "line": 1.5}), "in `line`: invalid type"),
        (json!({"path": null}), "missing field `path`"),
        (
            json!({"path": "a", "file_path": "b"}),
            "duplicate field `path`",
        ),
    ] {
        let text = call(arguments).await;
        assert!(
            text.starts_with(cause) && text.ends_with("echo takes {path, line?, edits?: [{all}]}."),
            "{text}"
        );
    }
}

#[test]
fn nothing_and_null_mean_no_arguments_but_a_list_is_malformed() {
    for none in ["", " ", "null", "{}"] {
        assert_eq!(Arguments::parse(none), Arguments::Object(JsonObject::new()));
    }
    assert_eq!(
        Arguments::from(json!([1])),
        Arguments::Malformed("[1]".into())
    );
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn no_part_of_an_object_passes_for_the_whole(path in ".*", content in ".*") {
        let json = json!({"path": path, "content": content}).to_string();
        for (cut, _) in json.char_indices().skip(1) {
            prop_assert_eq!(Arguments::parse(&json[..cut]), Arguments::Malformed(json[..cut].into()));
        }
    }
}
