//! What an error's codes and words, in lower case, tell beyond its status.
//!
//! These look for stems and not for whole sentences. What they miss is classed by status, and a run then still tries
//! a smaller request if the refused one was large.

/// Parts of codes, without `_`, and the status that each stands for. The first match wins.
const CODE_STATUSES: &[(u64, &[&str])] = &[
    (
        401,
        &[
            "authentication",
            "unauthenticated",
            "unauthorized",
            "apikey",
        ],
    ),
    (403, &["permission", "forbidden", "accessdenied"]),
    (
        429,
        &[
            "ratelimit",
            "toomanyrequests",
            "throttl",
            "slowdown",
            "nocapacity",
            "resourceexhausted",
        ],
    ),
    (409, &["conflict"]),
    (
        400,
        &[
            "invalid",
            "badrequest",
            "validation",
            "notfound",
            "unsupported",
            "content",
            "policy",
            "safety",
        ],
    ),
    (
        500,
        &[
            "apierror",
            "server",
            "internal",
            "unavailable",
            "overload",
            "timeout",
            "capacity",
        ],
    ),
];

fn has_any(words: &str, stems: &[&str]) -> bool {
    stems.iter().any(|stem| words.contains(stem))
}

pub(super) fn status_of(codes: &str) -> Option<u64> {
    let codes = codes.to_ascii_lowercase().replace('_', "");
    CODE_STATUSES
        .iter()
        .find(|(_, stems)| has_any(&codes, stems))
        .map(|&(status, _)| status)
}

/// It means that the credit is spent, even under status 429.
pub(super) fn is_out_of_credit(words: &str) -> bool {
    has_any(
        words,
        &[
            "insufficient_quota",
            "spend_limit_reached",
            "billing_error",
            "credit balance is too low",
        ],
    )
}

pub(super) fn is_invalid_key(words: &str) -> bool {
    has_any(words, &["api key not valid", "api key expired"])
}

/// llama.cpp answers 500 when it was started without a flag, and no retry helps with that.
pub(super) fn is_misconfigured(words: &str) -> bool {
    words.contains("requires --jinja")
}

pub(super) fn is_context_overflow(words: &str) -> bool {
    let words = &words.replace('_', " ");
    let window = [
        "context length",
        "context size",
        "context window",
        "context limit",
        "n ctx",
        "max model len",
    ];
    let excess = [
        "exceed",
        "overflow",
        "too ",
        "than",
        "maximum",
        "only",
        "not enough",
        "reached",
        "fit",
    ];
    let phrases = [
        "prompt is too long",
        "prompt too long",
        "input is too long",
        "input too long",
        "request too large",
        "too many input tokens",
        "exceeds the maximum number of tokens",
        "maximum prompt length",
        "reduce the length of the messages",
    ];
    (has_any(words, &window) && has_any(words, &excess)) || has_any(words, &phrases)
}

/// Whether one request is over what a rate limit allows in its whole period, so that waiting cannot help.
pub(super) fn exceeds_whole_rate_limit(words: &str) -> bool {
    let words = &words.replace(',', "");
    let number_after = |label: &str| {
        words.match_indices(label).find_map(|(at, _)| {
            let rest = words[at + label.len()..].trim_start_matches([' ', ':', '=', '~']);
            rest.split(|c: char| !c.is_ascii_digit())
                .next()?
                .parse::<u64>()
                .ok()
        })
    };
    match number_after("limit").zip(number_after("requested")) {
        Some((limit, requested)) => limit > 0 && requested > limit,
        None => {
            has_any(words, &["too large", "single request", "request alone"]) || {
                words.contains("request exceeds") && words.contains("token")
            }
        }
    }
}

/// Whether the server could not read a call that the model wrote.
pub(super) fn is_invalid_tool_call(words: &str, was_accepted: bool) -> bool {
    let plainly = [
        "tool_use_failed",
        "output_parse_failed",
        "malformed_function_call",
        "parsing tool call",
        "parse tool call",
        "failed to call a function",
        "tool call validation",
        "model produced invalid",
    ];
    // With nothing wrong in the request, the only text left to misread is the model's.
    let of_parsing = [
        "syntax error",
        "invalid character",
        "unexpected end of json",
        "failed to parse",
        "invalid tool call",
    ];
    has_any(words, &plainly) || (was_accepted && has_any(words, &of_parsing))
}
