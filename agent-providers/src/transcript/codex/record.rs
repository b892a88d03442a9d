//! The fields of a rollout that matter.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::transcript::context::IMAGE;
use crate::transcript::json::{Field, Json};

#[derive(Deserialize)]
pub(super) struct Record<'a> {
    #[serde(borrow)]
    pub timestamp: Field<'a>,
    pub r#type: Field<'a>,
    pub payload: Field<'a, Item<'a>>,
}

/// A payload of any type, or the item inside one. Raw fields are large, and mostly not needed.
#[derive(Deserialize)]
pub(super) struct Item<'a> {
    #[serde(borrow)]
    pub r#type: Field<'a>,
    pub id: Field<'a>,
    pub session_id: Field<'a>,
    pub cwd: Field<'a>,
    pub turn_id: Field<'a>,
    pub model: Field<'a>,
    pub role: Field<'a>,
    pub message: Field<'a>,
    pub content: Option<&'a RawValue>,
    pub summary: Field<'a, Part<'a>>,
    pub images: Field<'a>,
    pub local_images: Field<'a>,
    pub error: Field<'a, Item<'a>>,
    pub item: Field<'a, Item<'a>>,
    pub call_id: Field<'a>,
    pub name: Field<'a>,
    pub namespace: Field<'a>,
    pub tool: Field<'a>,
    pub invocation: Field<'a, Item<'a>>,
    pub arguments: Json,
    pub query: Json,
    pub input: Json,
    pub action: Json,
    pub revised_prompt: Json,
    pub output: Field<'a, Part<'a>>,
    pub result: Option<&'a RawValue>,
    pub tools: Field<'a, Part<'a>>,
    pub status: Field<'a>,
    pub success: Field<'a>,
    pub is_error: Field<'a>,
    pub exit_code: Field<'a>,
}

impl Item<'_> {
    pub fn call_id(&self) -> &str {
        self.call_id.or(self.id.str())
    }
}

/// A piece of a message or an output, or an object that wraps such pieces.
#[derive(Deserialize)]
pub(super) struct Part<'a> {
    #[serde(borrow)]
    pub r#type: Field<'a>,
    pub text: Field<'a>,
    pub name: Field<'a>,
    pub content: Field<'a, Part<'a>>,
    pub output: Field<'a, Part<'a>>,
    pub success: Field<'a>,
    #[serde(alias = "isError")]
    pub is_error: Field<'a>,
    #[serde(rename = "Ok")]
    pub ok: Field<'a, Part<'a>>,
    #[serde(rename = "Err")]
    pub err: Field<'a, Part<'a>>,
}

impl Part<'_> {
    pub fn is_image(&self) -> bool {
        matches!(self.r#type.str(), "image" | "input_image" | "local_image")
    }

    pub fn as_text(&self) -> &str {
        if self.is_image() {
            IMAGE
        } else {
            self.text.str()
        }
    }
}
