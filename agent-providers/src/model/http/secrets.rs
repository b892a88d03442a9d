//! Masks credentials in text from a server, before it reaches an error or a log.

use agent_core::text::{Keep, Limit, MASK, Redactor, Secrecy, Secret, truncate, truncate_with};

const EXCERPT_CHARS: usize = 1000;
/// A word that shares this many bytes in a row with a key quotes it.
const QUOTED_BYTES: usize = 8;
/// Servers show this many bytes of either end of a key.
const END_BYTES: usize = 4;

#[derive(Default)]
pub(in crate::model) struct Secrets {
    values: Vec<Secret>,
    redactor: Redactor,
}

impl Secrets {
    pub fn add(&mut self, value: &str) {
        self.redactor.register(value);
        self.values.push(value.into());
    }

    /// Adds the value of a header or query parameter whose name says that it is a credential.
    pub fn add_if_credential(&mut self, name: &str, value: &str) {
        if Secrecy::of(name) == Secrecy::Unlikely {
            return;
        }
        for word in value.split_whitespace() {
            let is_scheme =
                word.eq_ignore_ascii_case("bearer") || word.eq_ignore_ascii_case("basic");
            if !is_scheme {
                self.add(word);
            }
        }
    }

    pub fn register(&self, redactor: &Redactor) {
        for value in &self.values {
            redactor.register(value.expose());
        }
    }

    /// The start of `text`, without any credential or part of one.
    pub fn excerpt(&self, text: &str) -> String {
        // This cut only bounds the work: a key that it halves is masked below, like any other part.
        let head = truncate_with(text, Limit::Chars(8 * EXCERPT_CHARS), Keep::Head, "").text;
        let is_break = |c: char| !c.is_alphanumeric() && !"-_*.…".contains(c);
        let mut masked = String::new();
        for piece in self.redactor.redact(&head).split_inclusive(is_break) {
            let word = piece.trim_end_matches(is_break).trim_end_matches('.');
            let quotes = self.values.iter().any(|key| quotes(word, key.expose()));
            masked.extend([if quotes { MASK } else { word }, &piece[word.len()..]]);
        }
        masked = masked.replace(char::is_control, " ");
        truncate(&masked, Limit::Chars(EXCERPT_CHARS), Keep::Head)
            .text
            .into_owned()
    }
}

/// Whether `word` is a stretch of `key`, its last characters, or a form like `sk-ab***wxyz`.
fn quotes(word: &str, key: &str) -> bool {
    // Anything shorter is a placeholder such as `ollama`, which is also an ordinary word.
    if key.len() < QUOTED_BYTES {
        return false;
    }
    let shares = |stretch: &[u8]| memchr::memmem::find(key.as_bytes(), stretch).is_some();
    let mut shown = word
        .split(['*', '.', '…'])
        .filter(|part| part.len() >= END_BYTES);
    word.as_bytes().windows(QUOTED_BYTES).any(shares)
        || shown.any(|part| key.ends_with(part) || (part != word && key.starts_with(part)))
}
