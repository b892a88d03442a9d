//! A result's text, which a long history holds in just one form.

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// A text, and the JSON string that a model is sent for it. Either is made from the other when it is first needed.
///
/// The JSON may begin with more than the text, as that of a failure does.
#[derive(Clone)]
pub(super) enum ResultText {
    Plain {
        text: String,
        json: OnceLock<Box<RawValue>>,
    },
    Escaped {
        json: Box<RawValue>,
        text_bytes: usize,
        text: OnceLock<String>,
    },
}

impl ResultText {
    pub fn len(&self) -> usize {
        match self {
            Self::Plain { text, .. } => text.len(),
            Self::Escaped { text_bytes, .. } => *text_bytes,
        }
    }

    /// The text, which is kept from now on.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Plain { text, .. } => text,
            Self::Escaped { text, .. } => text.get_or_init(|| self.peek().into_owned()),
        }
    }

    /// The text, without keeping a second form.
    pub fn peek(&self) -> Cow<'_, str> {
        match self {
            Self::Plain { text, .. } => text.into(),
            Self::Escaped { json, text, .. } => match text.get() {
                Some(text) => text.into(),
                None => unescaped_end(json, self.len()).into(),
            },
        }
    }

    /// The JSON string of `model_text`, which must end with this text.
    pub fn json<'a>(&'a self, model_text: impl FnOnce() -> Cow<'a, str>) -> &'a RawValue {
        match self {
            Self::Plain { json, .. } => json.get_or_init(|| {
                serde_json::value::to_raw_value(&model_text()).expect("a string always encodes")
            }),
            Self::Escaped { json, .. } => json,
        }
    }

    /// Whether [`keep_only_json`](Self::keep_only_json) would free anything.
    pub fn has_spare_form(&self) -> bool {
        matches!(self, Self::Plain { json, .. } if json.get().is_some())
    }

    /// Frees the plain text if the JSON has been made. It does so only once, so a provider that reads both forms in
    /// every turn does not decode the history each time.
    pub fn keep_only_json(&mut self) {
        if let Self::Plain { text, json } = self
            && let Some(json) = json.take()
        {
            *self = Self::Escaped {
                json,
                text_bytes: text.len(),
                text: OnceLock::new(),
            };
        }
    }
}

/// The last `bytes` of the string that `json` spells.
fn unescaped_end(json: &RawValue, bytes: usize) -> String {
    let mut text = String::deserialize(json).expect("it was made from a string");
    text.drain(..text.len() - bytes);
    text
}

impl From<String> for ResultText {
    fn from(text: String) -> Self {
        Self::Plain {
            text,
            json: OnceLock::new(),
        }
    }
}

impl PartialEq for ResultText {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.peek() == other.peek()
    }
}

impl fmt::Debug for ResultText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.peek().fmt(f)
    }
}

impl Serialize for ResultText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.peek())
    }
}

impl<'de> Deserialize<'de> for ResultText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}
