//! The protocols. Each encodes a [`Call`] into a body, and decodes frames into a [`Turn`].

mod address;
mod anthropic;
mod assembly;
#[cfg(feature = "bedrock")]
mod bedrock;
mod bill;
mod body;
mod call;
mod chat;
mod claude;
mod decoder;
mod ending;
mod error;
#[cfg(feature = "gemini")]
mod gemini;
mod history;
mod images;
mod layout;
mod ollama;
mod prefix;
mod responses;
mod schema;
mod tools;
mod turn;
mod writer;

use agent_core::provider::ProviderError;

pub(super) use bill::Bill;
pub(super) use call::Call;
pub(super) use turn::Turn;

use self::decoder::{Decoder, Progress};
use self::error::unreadable;
use super::http::{Payload, Response};
use super::options::Options;
use super::{BuildError, Protocol};

/// Body fields that the adapters own.
const RESERVED_FIELDS: &[&str] = &[
    "model",
    "stream",
    "messages",
    "contents",
    "input",
    "systemInstruction",
    "system",
    "instructions",
    "tools",
];

/// Checks a host's options, and fills in what the protocol cannot do without.
pub(super) fn complete_options(
    protocol: Protocol,
    options: &mut Options,
) -> Result<(), BuildError> {
    if let Some(name) = RESERVED_FIELDS
        .iter()
        .find(|&&name| options.body.contains_key(name))
    {
        return Err(BuildError::invalid(
            format!("body field `{name}`"),
            "the provider writes that field itself",
        ));
    }
    if protocol == Protocol::Ollama {
        options.context_window = Some(ollama::window(options));
    }
    Ok(())
}

impl Call<'_> {
    pub fn encode(&self) -> Result<Payload, ProviderError> {
        match self.protocol {
            Protocol::Chat => chat::encode(self),
            Protocol::Responses => responses::encode(self),
            Protocol::Anthropic => anthropic::encode(self),
            Protocol::Ollama => ollama::encode(self),
            #[cfg(feature = "gemini")]
            Protocol::Gemini => gemini::encode(self),
            #[cfg(feature = "bedrock")]
            Protocol::Bedrock => bedrock::encode(self),
        }
    }

    pub async fn decode(
        &self,
        response: &mut Response<'_>,
        turn: &mut Turn<'_>,
    ) -> Result<(), ProviderError> {
        let mut decoder: Box<dyn Decoder> = match self.protocol {
            Protocol::Chat => Box::new(chat::Reader::new(self)),
            Protocol::Responses => Box::new(responses::Reader::default()),
            Protocol::Anthropic => Box::new(anthropic::Reader::new(self)),
            Protocol::Ollama => Box::new(ollama::Reader::default()),
            #[cfg(feature = "gemini")]
            Protocol::Gemini => Box::new(gemini::Reader::default()),
            #[cfg(feature = "bedrock")]
            Protocol::Bedrock => Box::new(bedrock::Reader::new(self)),
        };
        let mut seen = false;
        while let Some(frame) = response.next().await? {
            seen = true;
            if decoder.frame(frame, turn)? == Progress::End {
                break;
            }
        }
        match decoder.finish(seen && response.done, turn) {
            true => Ok(()),
            false if seen && response.was_whole() => Err(unreadable("it holds no finished answer")),
            false => Err(response.cut_short()),
        }
    }
}
