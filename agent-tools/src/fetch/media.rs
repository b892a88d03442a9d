//! Which content types are text, and in which charset.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use mime::Mime;

use super::html;

const TEXT_FORMATS: [&str; 9] = [
    "json",
    "xml",
    "yaml",
    "x-yaml",
    "x-ndjson",
    "toml",
    "javascript",
    "x-javascript",
    "x-sh",
];

/// A content type that can be read as text.
pub(super) struct Media {
    pub(super) name: String,
    charset: Option<&'static Encoding>,
}

impl Media {
    pub(super) fn parse(content_type: &str) -> Option<Self> {
        // Malformed parameters are common, and are no reason to refuse a page.
        let mut parts = content_type.split(';').map(str::trim);
        let mime: Mime = parts.next()?.parse().ok()?;
        let format = mime.suffix().unwrap_or(mime.subtype());
        let is_text = mime.type_() == mime::TEXT
            || mime.type_() == mime::APPLICATION && TEXT_FORMATS.contains(&format.as_str());
        let charset = parts
            .filter_map(|parameter| parameter.split_once('='))
            .find(|(name, _)| name.eq_ignore_ascii_case("charset"))
            .and_then(|(_, label)| Encoding::for_label(label.trim_matches('"').as_bytes()));
        is_text.then(|| Self {
            name: format!("{:.80}", mime.essence_str()),
            charset,
        })
    }

    pub(super) fn is_html(&self) -> bool {
        matches!(&*self.name, "text/html" | "application/xhtml+xml")
    }

    /// Decodes by the byte order mark, else the header, else `<meta>`, else as UTF-8. Also returns the
    /// charset used, and whether any bytes were invalid in it.
    pub(super) fn decode<'a>(&self, bytes: &'a [u8]) -> (Cow<'a, str>, &'static Encoding, bool) {
        let declared = || {
            self.is_html()
                .then(|| html::declared_charset(bytes))
                .flatten()
        };
        self.charset
            .or_else(declared)
            .unwrap_or(UTF_8)
            .decode(bytes)
    }
}
