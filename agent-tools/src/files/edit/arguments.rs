use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Edit {
    pub path: String,
    /// As in the file, without line numbers.
    pub old_text: String,
    pub new_text: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replace_all: bool,
    /// Left out of the schema, where a model would always set it. A refusal tells the model of it.
    #[schemars(skip)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verbatim: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Batch {
    pub edits: Vec<Edit>,
}
