//! A request as hashes, so that a recording holds no prompt and no file's content.

use serde::{Deserialize, Serialize};

use crate::message::{ErrorCode, Image, Message, ToolResult};
use crate::provider::{Purpose, Request};
use crate::stored::sha256_of_parts;

const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// Call ids and tool descriptions are left out: the first are random, and the second get reworded.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    system: String,
    tools: String,
    /// The texts of all messages, results among them.
    messages: String,
    /// Their images, if they have any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    images: Option<String>,
    /// Absent in version 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    lasting: Option<Lasting>,
}

/// What a later release can still compare.
#[derive(Debug, Serialize, Deserialize)]
struct Lasting {
    /// The release that made the recording.
    release: String,
    /// What the user and the model said, and of each result only its tool and its error code.
    outline: String,
}

impl Fingerprint {
    pub(super) fn of(request: Request<'_>) -> Self {
        let images = || request.messages.iter().flat_map(Message::images);
        Self {
            system: sha256_of_parts(request.system),
            tools: sha256_of_parts(request.tools.iter().map(|tool| &tool.name)),
            messages: sha256_of_parts(request.messages.iter().map(text_of)),
            images: images()
                .next()
                .map(|_| sha256_of_parts(images().map(Image::base64))),
            lasting: Some(Lasting {
                release: RELEASE.into(),
                outline: outline_of(request),
            }),
        }
    }

    /// The part in which `request` is known to differ from the recorded one.
    pub(super) fn first_difference(&self, request: Request<'_>) -> Option<&'static str> {
        let now = Self::of(request);
        let is_result = |message: &Message| matches!(message, Message::Tool(_));
        let holds_results =
            request.purpose == Purpose::Summary || request.messages.iter().any(is_result);
        let has_same_messages = match &self.lasting {
            Some(lasting) if lasting.release != RELEASE => lasting.outline == outline_of(request),
            Some(_) => self.messages == now.messages && self.images == now.images,
            // Version 1 cannot tell a reworded result from any other change.
            None => holds_results || self.messages == now.messages,
        };
        let parts = [
            ("system prompt", self.system == now.system),
            ("tools", self.tools == now.tools),
            ("messages", has_same_messages),
        ];
        parts
            .into_iter()
            .find(|(_, is_same)| !is_same)
            .map(|(part, _)| part)
    }
}

fn text_of(message: &Message) -> &str {
    match message {
        Message::User(user) => &user.text,
        Message::Assistant(turn) => &turn.text,
        Message::Tool(result) => result.text(),
    }
}

fn outline_of(request: Request<'_>) -> String {
    // The request for a summary quotes results.
    let messages = if request.purpose == Purpose::Summary {
        &[]
    } else {
        request.messages
    };
    let code = |result: &ToolResult| result.error().map_or("", ErrorCode::as_str).to_owned();
    sha256_of_parts(messages.iter().map(|message| match message {
        Message::Tool(result) => format!("{} {}", result.name(), code(result)),
        said => text_of(said).to_owned(),
    }))
}
