//! The quirks of servers that speak the same protocol.

use super::OutputCap;
use super::cloud::Cloud;

/// How one server departs from the plain form of its protocol.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Dialect {
    /// As OpenTelemetry's `gen_ai.provider.name` spells it.
    pub vendor: &'static str,
    /// The header for a bare key, in place of a bearer token.
    pub key_header: Option<&'static str>,
    pub cloud: Option<Cloud>,
    pub output_cap: OutputCap,
    pub billing: Billing,
    pub echo: Echo,
    pub schemas: Schemas,
    pub call_ids: CallIds,
    /// Its gpt-5.4 and later take no tools while they reason over Chat Completions.
    pub serves_gpt: bool,
    /// It takes at most 128 tools over Chat Completions.
    pub limits_tools: bool,
    /// It is Google's, and checks thought signatures.
    pub signs_calls: bool,
    /// It refuses the ids of Responses items that it has not stored.
    pub refuses_item_ids: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Billing {
    ByTable,
    /// The price is known only from the reply, which states the cost or names the model behind a deployment.
    ByReply,
    Free,
}

/// Which reasoning text is sent back to a Chat Completions server.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Echo {
    Never,
    /// Only `reasoning_content`, which some servers need. None needs `reasoning`, and some refuse it.
    IfNeeded,
    AsReceived,
    /// Every assistant turn must have `reasoning_content`, whoever made it.
    Always,
}

/// When a Chat Completions reply can be held to a schema.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Schemas {
    Never,
    /// The constraint would also rule out calls.
    WithoutTools,
    Always,
}

/// Which call ids a server takes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum CallIds {
    Any,
    /// Letters, digits, `_` and `-`, up to this many.
    Plain(usize),
    NineAlphanumerics,
}

pub(super) const PLAIN: Dialect = Dialect {
    vendor: "openai",
    key_header: None,
    cloud: None,
    output_cap: OutputCap::MaxTokens,
    billing: Billing::ByTable,
    echo: Echo::IfNeeded,
    schemas: Schemas::WithoutTools,
    call_ids: CallIds::Any,
    serves_gpt: false,
    limits_tools: false,
    signs_calls: false,
    refuses_item_ids: false,
};

pub(super) const GPT: Dialect = Dialect {
    output_cap: OutputCap::MaxCompletionTokens,
    schemas: Schemas::Always,
    call_ids: CallIds::Plain(40),
    serves_gpt: true,
    limits_tools: true,
    ..PLAIN
};
