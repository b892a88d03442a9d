//! Finds secrets in a text and masks them.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use serde_json::{Map, Value};

use super::forms::Forms;
use super::shapes;

/// What stands in for a secret.
pub const MASK: &str = "[REDACTED]";

/// Shorter values are placeholders such as `ollama` or `EMPTY`, and masking them would mangle prose.
const SHORTEST_SECRET: usize = 7;

/// Replaces secrets with [`MASK`]. Clones share what is registered.
///
/// It masks the values given to [`register`](Self::register), and these shapes unasked:
///
/// - keys of OpenAI, Anthropic, Google, Groq, xAI, Hugging Face, GitHub, GitLab, Slack, Stripe, npm and
///   PyPI, and AWS access key ids;
/// - JSON Web Tokens, `Bearer` tokens, and a URL's password if it has six characters and a digit;
/// - the body of a PEM private key, when its `BEGIN` line is in the same text.
///
/// Line breaks are kept, so line numbers stay true. Redaction guards against accidents: a program that
/// can read a secret can also print it in an encoding that is not recognised.
#[derive(Clone, Default)]
pub struct Redactor {
    /// Scans work on a snapshot, so the lock is never held for long.
    forms: Arc<RwLock<Arc<Forms>>>,
}

pub(crate) struct WeakRedactor(std::sync::Weak<RwLock<Arc<Forms>>>);

impl WeakRedactor {
    pub(crate) fn upgrade(&self) -> Option<Redactor> {
        self.0.upgrade().map(|forms| Redactor { forms })
    }
}

impl Redactor {
    /// A redactor that knows only the well-known shapes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Masks `secret` from now on, in every clone and every open stream. Repeating it changes nothing.
    ///
    /// Surrounding whitespace is ignored. The JSON-escaped form is masked too, and so is each long line
    /// of a multi-line value. Returns `false`, and masks nothing, for a value of six bytes or fewer: such
    /// a value is a placeholder like `ollama`, and occurs in ordinary text.
    pub fn register(&self, secret: &str) -> bool {
        let secret = secret.trim();
        if secret.len() < SHORTEST_SECRET {
            return false;
        }
        let mut forms = self.forms.write().unwrap_or_else(PoisonError::into_inner);
        Forms::add(&mut forms, secret);
        true
    }

    /// `text` with its secrets masked; borrowed if it has none.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        masked(text, 0..text.len(), &self.secrets_in(text))
    }

    /// The bytes of `text` that [`redact`](Self::redact) would mask, in order.
    pub fn secrets_in(&self, text: &str) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        self.find(text, 0, false, &mut spans);
        spans
    }

    /// Whether a registered secret occurs in `bytes`. What only has the shape of one does not count.
    pub fn holds_registered(&self, bytes: &[u8]) -> bool {
        self.forms().occur_in(bytes)
    }

    pub(crate) fn holds_registered_in_json(&self, value: &Value) -> bool {
        self.forms().occur_in_json(value)
    }

    /// Masks the secrets in every string of `value`, object keys included.
    pub fn redact_json(&self, value: &mut Value) {
        mask_strings(value, |text| self.redact(text));
    }

    /// A handle that does not keep it alive.
    pub(crate) fn downgrade(&self) -> WeakRedactor {
        WeakRedactor(Arc::downgrade(&self.forms))
    }

    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.forms, &other.forms)
    }

    /// How many forms of secrets are registered. It only grows.
    pub(crate) fn registered(&self) -> usize {
        self.forms().len()
    }

    /// Masks the registered secrets alone, and returns whether there were any.
    ///
    /// This is for the words of a user or a model, where what only looks like a key may be meant as it stands.
    pub(crate) fn mask_registered(&self, text: &mut String) -> bool {
        let Cow::Owned(masked) = self.without_registered(text) else {
            return false;
        };
        *text = masked;
        true
    }

    pub(crate) fn mask_registered_in_each<'a>(
        &self,
        texts: impl IntoIterator<Item = &'a mut String>,
    ) -> bool {
        let mut found = false;
        for text in texts {
            found |= self.mask_registered(text);
        }
        found
    }

    pub(crate) fn mask_registered_in_json(&self, value: &mut Value) -> bool {
        mask_strings(value, |text| self.without_registered(text))
    }

    pub(crate) fn mask_registered_in_object(&self, fields: &mut Map<String, Value>) -> bool {
        let mut value = Value::Object(std::mem::take(fields));
        let found = self.mask_registered_in_json(&mut value);
        if let Value::Object(masked) = value {
            *fields = masked;
        }
        found
    }

    /// Masks the registered secrets alone, and leaves what only looks like a key.
    pub fn without_registered<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut spans = Vec::new();
        self.forms().find_distinctive(text.as_bytes(), &mut spans);
        merge(&mut spans);
        masked(text, 0..text.len(), &spans)
    }

    /// Adds the secrets that start at or after `from` to `spans`, leaving those sorted and disjoint.
    ///
    /// Returns the first place where a secret might start if `more` text follows, or else the end.
    pub(super) fn find(
        &self,
        text: &str,
        from: usize,
        more: bool,
        spans: &mut Vec<Range<usize>>,
    ) -> usize {
        let text = text.as_bytes();
        let open_shape = shapes::find(text, from, more, spans);
        let open_value = self.forms().find(text, from, more, spans);
        merge(spans);
        open_shape.min(open_value)
    }

    fn forms(&self) -> Arc<Forms> {
        Arc::clone(&self.forms.read().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Sorts `spans`, and joins those that overlap.
fn merge(spans: &mut Vec<Range<usize>>) {
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|later, earlier| {
        let overlaps = later.start < earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
}

/// Puts every string and key of `value` through `mask`, and returns whether that changed any.
fn mask_strings(value: &mut Value, mask: impl Fn(&str) -> Cow<'_, str>) -> bool {
    let mut is_changed = false;
    let mut waiting = vec![value];
    while let Some(value) = waiting.pop() {
        match value {
            Value::String(text) => {
                if let Cow::Owned(masked) = mask(text) {
                    *text = masked;
                    is_changed = true;
                }
            }
            Value::Number(number) => {
                if let Cow::Owned(masked) = mask(&number.to_string()) {
                    *value = masked.into();
                    is_changed = true;
                }
            }
            Value::Array(items) => waiting.extend(items),
            Value::Object(fields) => {
                if fields.keys().any(|key| mask(key) != key.as_str()) {
                    let mask_key = |(key, value): (String, _)| (mask(&key).into_owned(), value);
                    *fields = std::mem::take(fields).into_iter().map(mask_key).collect();
                    is_changed = true;
                }
                waiting.extend(fields.values_mut());
            }
            _ => {}
        }
    }
    is_changed
}

/// `text[part]`, with a mask where a span begins and only the line breaks of what it covers.
pub(super) fn masked<'a>(
    text: &'a str,
    part: Range<usize>,
    spans: &[Range<usize>],
) -> Cow<'a, str> {
    if spans.is_empty() {
        return Cow::Borrowed(&text[part]);
    }
    let mut out = String::with_capacity(part.len());
    let mut at = part.start;
    for span in spans.iter().take_while(|span| span.start < part.end) {
        if span.start >= at {
            out.push_str(&text[at..span.start]);
            out.push_str(MASK);
            at = span.start;
        }
        let end = span.end.min(part.end);
        out.extend(text[at..end].matches('\n'));
        at = end;
    }
    Cow::Owned(out + &text[at..part.end])
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}
