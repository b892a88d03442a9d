//! Well-known shapes of credentials.
//!
//! Each is matched by hand because a stream needs a third answer that a regular expression does not
//! give: "it depends on what comes next". The shapes are narrow, so that source code passes untouched.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

/// How many bytes before a prefix decide whether it starts a word.
pub(super) const LOOK_BEHIND: usize = 2;
/// How far a shape may reach past its prefix, which bounds what a stream holds back.
const LOOK_AHEAD: usize = 16 * 1024;

/// What follows a prefix.
#[derive(Clone, Copy)]
enum Shape {
    /// At least this many letters and digits.
    Alphanumeric(usize),
    /// At least this many letters, digits, `-` and `_`, which look random.
    Random(usize),
    AwsKeyId,
    Jwt,
    Bearer,
    UrlPassword,
    PrivateKey,
}

/// The order matters only for speed. The vector search deals prefixes into eight buckets in turn, and stops
/// at any mixture of one bucket's first three bytes, so this order keeps those mixtures rare in code and logs.
const SHAPES: [(&str, Shape); 27] = [
    ("glpat-", Shape::Random(20)),
    ("bearer ", Shape::Bearer),
    ("AKIA", Shape::AwsKeyId),
    ("xoxp-", Shape::Random(20)),
    ("ASIA", Shape::AwsKeyId),
    ("pypi-AgE", Shape::Random(40)),
    ("sk_test_", Shape::Alphanumeric(16)),
    ("://", Shape::UrlPassword),
    ("ghr_", Shape::Alphanumeric(30)),
    ("xoxb-", Shape::Random(20)),
    ("rk_live_", Shape::Alphanumeric(16)),
    ("AIza", Shape::Random(35)),
    ("xapp-", Shape::Random(20)),
    ("gsk_", Shape::Alphanumeric(40)),
    ("sk_live_", Shape::Alphanumeric(16)),
    ("sk-", Shape::Random(20)),
    ("ghu_", Shape::Alphanumeric(30)),
    ("ghp_", Shape::Alphanumeric(30)),
    ("Bearer ", Shape::Bearer),
    ("eyJ", Shape::Jwt),
    ("xai-", Shape::Alphanumeric(40)),
    ("npm_", Shape::Alphanumeric(36)),
    ("github_pat_", Shape::Random(40)),
    ("-----BEGIN ", Shape::PrivateKey),
    ("ghs_", Shape::Alphanumeric(30)),
    ("gho_", Shape::Alphanumeric(30)),
    ("hf_", Shape::Alphanumeric(30)),
];

static PREFIXES: LazyLock<AhoCorasick> = LazyLock::new(|| {
    // The search would stop at every `task_` and `disk_`, so it looks for these prefixes from their second byte.
    let prefixes = SHAPES.map(|(prefix, _)| match prefix.starts_with("sk_") {
        true => &prefix[1..],
        false => prefix,
    });
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .build(prefixes)
        .expect("a few short literals")
});

/// The text ended where more of it could change the answer.
struct Undecided;

/// Adds to `spans` the credentials whose prefix starts at or after `from`.
///
/// If `more` text may follow, stops at the first place that depends on it. Returns where it stopped.
pub(super) fn find(text: &[u8], from: usize, more: bool, spans: &mut Vec<Range<usize>>) -> usize {
    let mut next = from;
    while let Some(hit) = PREFIXES.find(aho_corasick::Input::new(text).range(next..)) {
        next = hit.start() + 1;
        let (prefix, shape) = SHAPES[hit.pattern()];
        // The hit may lack the prefix's first byte.
        let start = hit.end().saturating_sub(prefix.len()).max(from);
        if !shape.may_follow(&text[..start]) || !text[start..].starts_with(prefix.as_bytes()) {
            continue;
        }
        let end = text.len().min(hit.end() + LOOK_AHEAD);
        let mut cursor = Cursor {
            text: &text[..end],
            at: hit.end(),
            more: more && end < hit.end() + LOOK_AHEAD,
        };
        if shape.read(start, &mut cursor, spans).is_err() {
            return start;
        }
    }
    let longest_prefix = PREFIXES.max_pattern_len();
    let begins_prefix = |&at: &usize| {
        let (before, rest) = text.split_at(at);
        SHAPES.iter().any(|(prefix, shape)| {
            prefix.as_bytes()[0] == rest[0]
                && prefix.as_bytes().starts_with(rest)
                && shape.may_follow(before)
        })
    };
    let last_places = from.max(text.len().saturating_sub(longest_prefix))..text.len();
    last_places
        .filter(|_| more)
        .find(begins_prefix)
        .unwrap_or(text.len())
}

impl Shape {
    /// Whether the prefix counts after `before`: the `sk-` of `task-list` does not.
    fn may_follow(self, before: &[u8]) -> bool {
        match (self, before) {
            (Self::UrlPassword | Self::PrivateKey, _)
            | (_, [] | [.., b'\\', b'n' | b'r' | b't']) => true,
            (_, [.., earlier, b'-' | b'_']) => !is_word(*earlier),
            (_, [.., last]) => !last.is_ascii_alphanumeric(),
        }
    }

    /// Reads on from the end of the prefix that began at `start`, and adds what is secret to `spans`.
    fn read(
        self,
        start: usize,
        cursor: &mut Cursor,
        spans: &mut Vec<Range<usize>>,
    ) -> Result<(), Undecided> {
        let body = cursor.at;
        let secret_from = match self {
            Self::Alphanumeric(least) => {
                (cursor.run(|b| b.is_ascii_alphanumeric())?.len() >= least).then_some(start)
            }
            Self::Random(least) => looks_random(cursor.run(is_word)?, least).then_some(start),
            Self::AwsKeyId => {
                let id = cursor.run(|b| b.is_ascii_alphanumeric())?;
                (id.len() == 16 && !id.iter().any(u8::is_ascii_lowercase)).then_some(start)
            }
            Self::Jwt => {
                let mut part = |end| Ok(cursor.run(is_word)?.len() >= 8 && cursor.skip(end)?);
                (part(".eyJ")? && part(".")? && part("")?).then_some(start)
            }
            Self::Bearer => looks_random(cursor.run(|b| is_word(b) || b".~+/=".contains(&b))?, 20)
                .then_some(body),
            Self::UrlPassword => return url_password(cursor).map(|found| spans.extend(found)),
            Self::PrivateKey => return private_key(cursor).map(|found| spans.extend(found)),
        };
        spans.extend(secret_from.map(|from| from..cursor.at));
        Ok(())
    }
}

/// The password in `user:password@`, unless it is a template (`{pw}`, `$PW`, `%s`) or a plain word.
fn url_password(cursor: &mut Cursor) -> Result<Option<Range<usize>>, Undecided> {
    let is_plain = |b| is_word(b) || b".~%+=!*^".contains(&b);
    cursor.run(is_plain)?;
    if !cursor.skip(":")? {
        return Ok(None);
    }
    let start = cursor.at;
    let password = cursor.run(is_plain)?;
    let real = password.len() >= 6 && password.iter().any(u8::is_ascii_digit);
    Ok((real && cursor.skip("@")?).then_some(start..start + password.len()))
}

/// The base64 lines of a PEM private key, whatever surrounds them: line numbers, quotes or `\n` escapes.
fn private_key(cursor: &mut Cursor) -> Result<Vec<Range<usize>>, Undecided> {
    const FULL_LINE: usize = 40;
    const LONGEST_GAP: usize = 200;

    let mut lines = Vec::new();
    let label = cursor.run(|b| b.is_ascii_uppercase() || b == b' ')?;
    if memchr::memmem::find(label, b"PRIVATE KEY").is_none() || !cursor.skip("-----")? {
        return Ok(lines);
    }
    // The last line is short, so only its place tells it from a word: just before the closing dashes.
    let mut short_line = None;
    let mut gap_start = cursor.at;
    while cursor.at - gap_start < LONGEST_GAP && cursor.at <= cursor.text.len() {
        if cursor.skip("-----")? {
            lines.extend(short_line.filter(|_| !lines.is_empty()));
            break;
        }
        if cursor.skip("\\n")? || cursor.skip("\\r")? {
            continue;
        }
        let start = cursor.at;
        match cursor.run(|b| b.is_ascii_alphanumeric() || b"+/=".contains(&b))? {
            [] => cursor.at += 1,
            run if run.len() >= FULL_LINE => {
                lines.push(start..cursor.at);
                short_line = None;
                gap_start = cursor.at;
            }
            run if run.len() >= 4 && !run.iter().all(u8::is_ascii_digit) => {
                short_line = Some(start..cursor.at)
            }
            _ => {}
        }
    }
    Ok(lines)
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_'
}

/// Tells a key from a name such as `sk-fading-circle-2-bounce`: its parts are not all short plain words.
fn looks_random(body: &[u8], least: usize) -> bool {
    let is_noise = |part: &[u8]| {
        let capitals = part.iter().filter(|b| b.is_ascii_uppercase()).count();
        let jumbled_case = capitals * 3 >= part.len() && capitals < part.len();
        part.len() >= 10 && (jumbled_case || part.iter().any(u8::is_ascii_digit))
            || part.len() >= 32
    };
    body.len() >= least && body.split(|b| b"-_.".contains(b)).any(is_noise)
}

struct Cursor<'a> {
    text: &'a [u8],
    at: usize,
    more: bool,
}

impl<'a> Cursor<'a> {
    /// Takes bytes for as long as they are `allowed`.
    fn run(&mut self, allowed: impl Fn(u8) -> bool) -> Result<&'a [u8], Undecided> {
        let rest = &self.text[self.at..];
        let length = rest.iter().position(|&b| !allowed(b));
        let length = length
            .or((!self.more).then_some(rest.len()))
            .ok_or(Undecided)?;
        self.at += length;
        Ok(&rest[..length])
    }

    /// Takes `literal` if it comes next.
    fn skip(&mut self, literal: &str) -> Result<bool, Undecided> {
        let rest = &self.text[self.at..];
        if rest.starts_with(literal.as_bytes()) {
            self.at += literal.len();
            return Ok(true);
        }
        if self.more && literal.as_bytes().starts_with(rest) {
            Err(Undecided)
        } else {
            Ok(false)
        }
    }
}
