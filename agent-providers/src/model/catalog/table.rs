//! Limits and standard-tier prices of December 2026, from LiteLLM 1.115.1 and genai-prices 0.4.1.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Higher rates for a whole request whose input is `above` this many tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LongPrompt {
    pub above: u64,
    pub input_factor: f64,
    pub output_factor: f64,
}

const ABOVE_272K: Option<LongPrompt> = Some(LongPrompt {
    above: 272_000,
    input_factor: 2.0,
    output_factor: 1.5,
});
const ABOVE_100K: Option<LongPrompt> = Some(LongPrompt {
    above: 100_000,
    input_factor: 5.0,
    output_factor: 5.0,
});
const ABOVE_200K: Option<LongPrompt> = Some(LongPrompt {
    above: 200_000,
    input_factor: 2.0,
    output_factor: 1.5,
});
const DOUBLE_ABOVE_200K: Option<LongPrompt> = Some(LongPrompt {
    above: 200_000,
    input_factor: 2.0,
    output_factor: 2.0,
});

/// These cost half of their row until 2027.
const INTRODUCED: [&str; 3] = ["gemini-3.6-flash", "gemini-3.7-flash", "gemini-3.8-flash"];
const END_OF_INTRODUCTION: Timestamp = Timestamp::constant(1_798_761_600, 0);

/// What the rates of the row `name` are multiplied by today.
pub(super) fn discount(name: &str) -> f64 {
    let is_introductory = INTRODUCED.contains(&name) && Timestamp::now() < END_OF_INTRODUCTION;
    if is_introductory { 0.5 } else { 1.0 }
}

/// The most tokens that one image is billed as, where that is far above the usual. gpt-4o-mini counts 2,833, plus
/// 5,667 for each of up to eight tiles.
pub(super) fn image_tokens(model: &str) -> Option<u64> {
    names(model)
        .any(|name| name == "gpt-4o-mini")
        .then_some(2_833 + 8 * 5_667)
}

pub(super) struct Row {
    pub name: &'static str,
    pub context_window: u64,
    pub max_output_tokens: u32,
    /// US dollars for a million tokens of input, cached input, cache writes and output.
    pub rates: [f64; 4],
    pub long_prompt: Option<LongPrompt>,
}

const fn row(
    name: &'static str,
    context_window: u64,
    max_output_tokens: u32,
    rates: [f64; 4],
    long_prompt: Option<LongPrompt>,
) -> Row {
    Row {
        name,
        context_window,
        max_output_tokens,
        rates,
        long_prompt,
    }
}

/// The row of exactly this model, or of the one that it is a dated snapshot of.
pub(super) fn find(model: &str) -> Option<&'static Row> {
    names(model).find_map(|name| MODELS.iter().find(|row| row.name == name))
}

/// The name, then the name without its date. Never a mere prefix: `o3-pro` costs ten times `o3`.
pub(super) fn names(model: &str) -> impl Iterator<Item = &str> {
    let undated = ["-0000-00-00", "-00000000"].into_iter().find_map(|shape| {
        let (name, date) = model.split_at_checked(model.len().checked_sub(shape.len())?)?;
        let masked = date
            .bytes()
            .map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
        masked.eq(shape.bytes()).then_some(name)
    });
    std::iter::once(model).chain(undated)
}

#[rustfmt::skip]
const MODELS: &[Row] = &[
    row("gpt-4.1", 1_047_576, 32_768, [2.0, 0.5, 2.0, 8.0], None),
    row("gpt-4.1-mini", 1_047_576, 32_768, [0.4, 0.1, 0.4, 1.6], None),
    row("gpt-4.1-nano", 1_047_576, 32_768, [0.1, 0.025, 0.1, 0.4], None),
    row("gpt-4o", 128_000, 16_384, [2.5, 1.25, 2.5, 10.0], None),
    row("gpt-4o-2024-05-13", 128_000, 4_096, [5.0, 5.0, 5.0, 15.0], None),
    row("gpt-4o-mini", 128_000, 16_384, [0.15, 0.075, 0.15, 0.6], None),
    row("gpt-5", 272_000, 128_000, [1.25, 0.125, 1.25, 10.0], None),
    row("gpt-5-codex", 272_000, 128_000, [1.25, 0.125, 1.25, 10.0], None),
    row("gpt-5-mini", 272_000, 128_000, [0.25, 0.025, 0.25, 2.0], None),
    row("gpt-5-nano", 272_000, 128_000, [0.05, 0.005, 0.05, 0.4], None),
    row("gpt-5-pro", 272_000, 272_000, [15.0, 15.0, 15.0, 120.0], None),
    row("gpt-5.1", 272_000, 128_000, [1.25, 0.125, 1.25, 10.0], None),
    row("gpt-5.1-codex", 272_000, 128_000, [1.25, 0.125, 1.25, 10.0], None),
    row("gpt-5.1-codex-max", 272_000, 128_000, [1.25, 0.125, 1.25, 10.0], None),
    row("gpt-5.1-codex-mini", 272_000, 128_000, [0.25, 0.025, 0.25, 2.0], None),
    row("gpt-5.2", 272_000, 128_000, [1.75, 0.175, 1.75, 14.0], None),
    row("gpt-5.2-codex", 272_000, 128_000, [1.75, 0.175, 1.75, 14.0], None),
    row("gpt-5.2-pro", 272_000, 128_000, [21.0, 21.0, 21.0, 168.0], None),
    row("gpt-5.3-codex", 272_000, 128_000, [1.75, 0.175, 1.75, 14.0], None),
    row("gpt-5.4", 922_000, 128_000, [2.5, 0.25, 2.5, 15.0], ABOVE_272K),
    row("gpt-5.4-mini", 272_000, 128_000, [0.75, 0.075, 0.75, 4.5], None),
    row("gpt-5.4-nano", 272_000, 128_000, [0.2, 0.02, 0.2, 1.25], None),
    row("gpt-5.4-pro", 922_000, 128_000, [30.0, 30.0, 30.0, 180.0], ABOVE_272K),
    row("gpt-5.5", 922_000, 128_000, [5.0, 0.5, 5.0, 30.0], ABOVE_272K),
    row("gpt-5.5-pro", 922_000, 128_000, [30.0, 30.0, 30.0, 180.0], ABOVE_272K),
    row("gpt-5.6", 922_000, 128_000, [5.0, 0.5, 6.25, 30.0], ABOVE_272K),
    row("gpt-5.6-cyber", 272_000, 128_000, [12.5, 1.25, 15.625, 75.0], ABOVE_272K),
    row("gpt-5.6-luna", 922_000, 128_000, [0.2, 0.02, 0.25, 1.2], ABOVE_272K),
    row("gpt-5.6-sol", 922_000, 128_000, [5.0, 0.5, 6.25, 30.0], ABOVE_272K),
    row("gpt-5.6-terra", 922_000, 128_000, [2.0, 0.2, 2.5, 12.0], ABOVE_272K),
    row("gpt-6-astra", 922_000, 128_000, [10.0, 1.0, 12.5, 50.0], ABOVE_272K),
    row("gpt-6-cyber", 922_000, 128_000, [20.0, 2.0, 25.0, 100.0], ABOVE_272K),
    row("gpt-6-luna", 922_000, 128_000, [0.1, 0.01, 0.125, 0.5], ABOVE_272K),
    row("gpt-6-sol", 922_000, 128_000, [2.0, 0.2, 2.5, 10.0], ABOVE_272K),
    row("gpt-6.1-sol", 922_000, 128_000, [2.0, 0.1, 2.5, 10.0], ABOVE_272K),
    row("gpt-6.1-terra", 922_000, 128_000, [1.0, 0.05, 1.25, 5.0], ABOVE_272K),
    row("gpt-6.2-astra", 922_000, 128_000, [8.0, 0.4, 10.0, 40.0], ABOVE_272K),
    row("gpt-6.2-sol", 922_000, 128_000, [2.0, 0.1, 2.5, 10.0], ABOVE_272K),
    row("gpt-6.3-astra", 922_000, 128_000, [8.0, 0.4, 10.0, 40.0], ABOVE_272K),
    row("o1", 200_000, 100_000, [15.0, 7.5, 15.0, 60.0], None),
    row("o1-pro", 200_000, 100_000, [150.0, 150.0, 150.0, 600.0], None),
    row("o3", 200_000, 100_000, [2.0, 0.5, 2.0, 8.0], None),
    row("o3-mini", 200_000, 100_000, [1.1, 0.55, 1.1, 4.4], None),
    row("o3-pro", 200_000, 100_000, [20.0, 20.0, 20.0, 80.0], None),
    row("o4-mini", 200_000, 100_000, [1.1, 0.275, 1.1, 4.4], None),
    row("claude-fable-5", 1_000_000, 128_000, [10.0, 1.0, 12.5, 50.0], None),
    row("claude-fable-5-1", 1_000_000, 128_000, [10.0, 0.25, 12.5, 50.0], None),
    row("claude-fable-5-2", 1_000_000, 128_000, [8.0, 0.2, 10.0, 40.0], None),
    row("claude-haiku-4-5", 200_000, 64_000, [1.0, 0.1, 1.25, 5.0], None),
    row("claude-haiku-5-5", 1_000_000, 128_000, [0.1, 0.01, 0.125, 0.5], ABOVE_100K),
    row("claude-mythos-5", 1_000_000, 128_000, [10.0, 1.0, 12.5, 50.0], None),
    row("claude-mythos-5-1", 1_000_000, 128_000, [10.0, 0.25, 12.5, 50.0], None),
    row("claude-mythos-5-2", 1_000_000, 128_000, [8.0, 0.2, 10.0, 40.0], None),
    row("claude-opus-4-5", 200_000, 64_000, [5.0, 0.5, 6.25, 25.0], None),
    row("claude-opus-4-6", 1_000_000, 128_000, [5.0, 0.5, 6.25, 25.0], None),
    row("claude-opus-4-7", 1_000_000, 128_000, [5.0, 0.5, 6.25, 25.0], None),
    row("claude-opus-4-8", 1_000_000, 128_000, [5.0, 0.5, 6.25, 25.0], None),
    row("claude-opus-5", 1_000_000, 128_000, [5.0, 0.5, 6.25, 25.0], None),
    row("claude-opus-5-5", 1_000_000, 128_000, [4.0, 0.2, 5.0, 20.0], None),
    row("claude-opus-5-6", 1_000_000, 128_000, [4.0, 0.2, 5.0, 20.0], None),
    row("claude-sonnet-4-5", 200_000, 64_000, [3.0, 0.3, 3.75, 15.0], None),
    row("claude-sonnet-4-6", 1_000_000, 128_000, [3.0, 0.3, 3.75, 15.0], None),
    row("claude-sonnet-5", 1_000_000, 128_000, [2.0, 0.2, 2.5, 10.0], None),
    row("claude-sonnet-5-5", 1_000_000, 128_000, [2.0, 0.1, 2.5, 10.0], None),
    row("claude-sonnet-5-6", 1_000_000, 128_000, [2.0, 0.1, 2.5, 10.0], None),
    row("gemini-2.5-flash", 1_048_576, 65_536, [0.3, 0.03, 0.3, 2.5], None),
    row("gemini-2.5-flash-lite", 1_048_576, 65_536, [0.1, 0.01, 0.1, 0.4], None),
    row("gemini-2.5-pro", 1_048_576, 65_536, [1.25, 0.125, 1.25, 10.0], ABOVE_200K),
    row("gemini-3-flash-preview", 1_048_576, 65_536, [0.5, 0.05, 0.5, 3.0], None),
    row("gemini-3.1-flash-lite", 1_048_576, 65_536, [0.25, 0.025, 0.25, 1.5], None),
    row("gemini-3.1-pro-preview", 1_048_576, 65_536, [2.0, 0.2, 2.0, 12.0], ABOVE_200K),
    row("gemini-3.5-flash", 1_048_576, 65_536, [1.5, 0.15, 1.5, 9.0], None),
    row("gemini-3.5-flash-lite", 1_048_576, 65_536, [0.3, 0.03, 0.3, 2.5], None),
    row("gemini-3.6-flash", 1_048_576, 65_536, [1.5, 0.15, 1.5, 7.5], None),
    row("gemini-3.7-flash", 1_048_576, 65_536, [1.5, 0.15, 1.5, 7.5], None),
    row("gemini-3.8-flash", 1_048_576, 65_536, [1.5, 0.15, 1.5, 7.5], None),
    row("gemini-4-argon", 1_048_576, 65_536, [4.0, 0.2, 4.0, 20.0], None),
    row("gemini-4-carbon", 1_048_576, 65_536, [4.0, 0.2, 4.0, 20.0], None),
    row("gemini-4-hydrogen", 1_048_576, 65_536, [1.5, 0.075, 1.5, 7.5], None),
    row("gemini-4-neon", 1_048_576, 65_536, [3.0, 0.15, 3.0, 15.0], None),
    row("nova-2-lite", 1_000_000, 64_000, [0.33, 0.0825, 0.33, 2.75], None),
    row("nova-lite", 300_000, 10_000, [0.06, 0.015, 0.06, 0.24], None),
    row("nova-micro", 128_000, 10_000, [0.035, 0.00875, 0.035, 0.14], None),
    row("nova-pro", 300_000, 10_000, [0.8, 0.2, 0.8, 3.2], None),
    row("grok-4.3", 1_000_000, 1_000_000, [1.25, 0.2, 1.25, 2.5], DOUBLE_ABOVE_200K),
    row("grok-4.5", 500_000, 500_000, [2.0, 0.3, 2.0, 6.0], DOUBLE_ABOVE_200K),
    row("grok-4.6", 500_000, 500_000, [2.0, 0.5, 2.0, 6.0], DOUBLE_ABOVE_200K),
    row("grok-4.7", 500_000, 500_000, [2.0, 0.5, 2.0, 6.0], DOUBLE_ABOVE_200K),
    row("deepseek-v4-flash", 1_000_000, 393_216, [0.3, 0.006, 0.3, 1.2], None),
    row("deepseek-v4-pro", 1_000_000, 393_216, [1.32, 0.044, 1.32, 3.96], None),
];
