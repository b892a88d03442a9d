//! Reads envelopes from bytes that anyone may have sent.

use std::borrow::Cow;

use super::Envelope;

/// The largest envelope that [`Envelope::parse`] reads: 16 MiB. JSON may nest 128 deep.
pub const MAX_ENVELOPE_BYTES: usize = 16 << 20;

/// Why some bytes are not an envelope.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EnvelopeError {
    /// There are more than [`MAX_ENVELOPE_BYTES`].
    #[error("an envelope of {0} bytes is over the limit of {MAX_ENVELOPE_BYTES}")]
    TooLarge(usize),
    /// They are not UTF-8.
    #[error("an envelope must be UTF-8: {0}")]
    NotUtf8(#[from] std::str::Utf8Error),
    /// They are not JSON, or the JSON lacks something that an envelope needs.
    #[error("not a session envelope: {0}")]
    Malformed(#[from] serde_json::Error),
}

impl Envelope {
    /// Reads one envelope of either version. It never panics.
    ///
    /// A v2 envelope needs a session id, an `id`, a whole `seq`, a `kind` and a `payload`. Other fields may
    /// be missing, but not of the wrong type. A missing or invalid time becomes the present time.
    pub fn parse(body: &[u8]) -> Result<Self, EnvelopeError> {
        if body.len() > MAX_ENVELOPE_BYTES {
            return Err(EnvelopeError::TooLarge(body.len()));
        }
        let json = std::str::from_utf8(body)?.trim_start_matches('\u{feff}');
        Ok(serde_json::from_str(&mend_surrogates(json))?)
    }

    /// Reads one envelope from each line that is not blank. `.flatten()` drops the malformed ones.
    pub fn parse_lines(body: &[u8]) -> impl Iterator<Item = Result<Self, EnvelopeError>> {
        body.split(|byte| *byte == b'\n')
            .filter(|line| !line.trim_ascii().is_empty())
            .map(Self::parse)
    }
}

/// Replaces each `\u` escape in a JSON text that is half a surrogate pair with that of U+FFFD.
///
/// JavaScript programs write these when they cut a string inside an emoji, and `serde_json` refuses them.
pub fn mend_surrogates(json: &str) -> Cow<'_, str> {
    const ESCAPE: usize = r"\u0000".len();
    let unit_at =
        |at: usize| u16::from_str_radix(json.get(at..at + ESCAPE)?.strip_prefix(r"\u")?, 16).ok();
    let mut mended = Cow::Borrowed(json);
    let mut paired_until = 0;
    for at in memchr::memmem::find_iter(json.as_bytes(), br"\u") {
        let Some(unit @ 0xD800..=0xDFFF) = unit_at(at) else {
            continue;
        };
        let is_escaped = json[..at]
            .bytes()
            .rev()
            .take_while(|byte| *byte == b'\\')
            .count()
            % 2
            == 1;
        if is_escaped || at < paired_until {
            continue;
        }
        if unit < 0xDC00 && matches!(unit_at(at + ESCAPE), Some(0xDC00..=0xDFFF)) {
            paired_until = at + 2 * ESCAPE;
        } else {
            mended.to_mut().replace_range(at..at + ESCAPE, r"\ufffd");
        }
    }
    mended
}
