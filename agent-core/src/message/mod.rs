//! A conversation, in a form that belongs to no vendor.

mod call;
mod image;
mod pairing;
mod result;
mod result_text;

use serde::{Deserialize, Serialize};

pub(crate) use call::fits;
pub use call::{Arguments, CallId, JsonObject, ToolCall};
pub use image::{Image, ImageError};
pub use pairing::paired;
pub(crate) use result::ResultMetadata;
pub use result::{ErrorCode, ToolResult};

/// One entry of a history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// What the host or its user said.
    User(UserMessage),
    /// One turn of the model.
    Assistant(AssistantMessage),
    /// The answer to one call. A turn's results follow it directly, in call order.
    Tool(ToolResult),
}

impl Message {
    /// A user message of plain text.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(UserMessage::new(text))
    }

    /// The images of a user's message or a result.
    pub fn images(&self) -> &[Image] {
        match self {
            Self::User(user) => &user.images,
            Self::Tool(result) => result.images(),
            Self::Assistant(_) => &[],
        }
    }

    /// Takes out each image that `is_left_out`, ends the text with a note that says `why`, and returns whether it did.
    pub fn leave_out_images(
        &mut self,
        why: &str,
        mut is_left_out: impl FnMut(&Image) -> bool,
    ) -> bool {
        let mut kept = Vec::new();
        let mut numbers = Vec::new();
        for (number, image) in (1_usize..).zip(self.images()) {
            match is_left_out(image) {
                true => numbers.push(number.to_string()),
                false => kept.push(image.clone()),
            }
        }
        let which = match (numbers.len(), kept.len()) {
            (0, _) => return false,
            (1, 0) => "image".into(),
            (1, _) => format!("image {}", numbers[0]),
            (count, 0) => format!("{count} images"),
            _ => format!("images {}", numbers.join(", ")),
        };
        let with_note = |text: &str| match text {
            "" => format!("[{which} left out: {why}]"),
            text => format!("{text}\n[{which} left out: {why}]"),
        };
        match self {
            Self::User(user) => {
                user.text = with_note(&user.text);
                user.images = kept;
            }
            Self::Tool(result) => {
                *result = result
                    .with_text(with_note(&result.peek_text()))
                    .with_images(kept);
            }
            Self::Assistant(_) => {}
        }
        true
    }

    /// [Leaves out](Self::leave_out_images) all but the first `count` images.
    pub(crate) fn keep_images(&mut self, count: usize, why: &str) -> bool {
        let mut seen = 0;
        self.leave_out_images(why, |_| {
            seen += 1;
            seen > count
        })
    }

    pub(crate) fn note(text: impl Into<String>) -> Self {
        Self::User(UserMessage {
            is_note: true,
            ..UserMessage::new(text)
        })
    }
}

/// Text and images for the model to read.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UserMessage {
    /// The words.
    pub text: String,
    /// Images shown with them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// The loop wrote it, and not the user: it is a summary, or advice to the model.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_note: bool,
}

impl UserMessage {
    /// A message of plain text.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// Attaches an image.
    #[must_use]
    pub fn with_image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }
}

impl<T: Into<String>> From<T> for UserMessage {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

/// What the model said in one turn.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AssistantMessage {
    /// The visible answer.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// Reasoning, for display.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// The calls that the model asks for, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// What the turn's maker needs to see again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Opaque>,
}

impl AssistantMessage {
    /// A turn of text and calls, either of which may be empty.
    pub fn new(text: impl Into<String>, calls: Vec<ToolCall>) -> Self {
        Self {
            text: text.into(),
            calls,
            ..Self::default()
        }
    }

    /// Whether its arguments and opaque data are at most `levels` deep.
    pub(crate) fn nests_within(&self, levels: usize) -> bool {
        let mut arguments = self
            .calls
            .iter()
            .filter_map(|call| call.arguments.as_object())
            .flatten();
        arguments.all(|(_, value)| fits(value, levels - 1))
            && self.opaque.iter().all(|opaque| fits(&opaque.data, levels))
    }
}

/// Signatures, encrypted reasoning and the like, which go back unchanged to their maker and to nobody else.
///
/// A run may replace a repeated [`CallId`], so the data should refer to calls by position.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Opaque {
    maker: String,
    /// Boxed, or it would make every message of a history half as large again.
    data: Box<serde_json::Value>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    prefix_changed: bool,
}

impl Opaque {
    /// Tags `data` with a name that its maker alone goes by, such as its protocol, server and model.
    pub fn new(maker: impl Into<String>, data: serde_json::Value) -> Self {
        Self {
            maker: maker.into(),
            data: Box::new(data),
            prefix_changed: false,
        }
    }

    /// The data, if `maker` made it.
    pub fn data_for(&self, maker: &str) -> Option<&serde_json::Value> {
        (self.maker == maker).then_some(self.data())
    }

    pub(crate) fn data(&self) -> &serde_json::Value {
        &self.data
    }

    /// Whether an earlier message has been rewritten since this turn, which voids some signatures.
    pub fn prefix_changed(&self) -> bool {
        self.prefix_changed
    }

    /// Records that an earlier message was rewritten. Call it on every later turn when editing a history.
    pub fn mark_prefix_changed(&mut self) {
        self.prefix_changed = true;
    }
}
