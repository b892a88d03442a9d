//! Turns arguments into something safe to keep: secrets are masked first, and only then is anything cut.

use serde_json::Value;

use super::masks::{is_secret, masked};
use super::shell::simple_commands;
use crate::message::JsonObject;
use crate::text::{Keep, Limit, MASK, Redactor, truncate_with};

const MAX_CHARS: usize = 200;
const MAX_DEPTH: usize = 5;
const ITEMS_AT_EACH_END: usize = 50;
/// Lists within lists could otherwise make a record as large as the arguments.
const MAX_ITEMS_IN_ALL: usize = 1000;
const CUT: &str = "…";

/// Summarises the parts of one record, and remembers whether it left anything out.
pub(super) struct Summariser<'a> {
    redactor: &'a Redactor,
    items_left: usize,
    has_cut: bool,
}

impl<'a> Summariser<'a> {
    pub(super) fn new(redactor: &'a Redactor) -> Self {
        Self {
            redactor,
            items_left: MAX_ITEMS_IN_ALL,
            has_cut: false,
        }
    }

    pub(super) fn has_cut(&self) -> bool {
        self.has_cut
    }

    pub(super) fn arguments(&mut self, arguments: &JsonObject) -> Value {
        self.object(arguments, 1)
    }

    /// The whole of a command line, if the summary of its arguments may have lost one of its commands.
    ///
    /// Each is masked by itself, so that a secret name in one cannot hide the next.
    pub(super) fn command(&self, line: &str) -> Option<String> {
        let line = self.redactor.redact(line);
        let shown: String = simple_commands(&line).into_iter().map(masked).collect();
        (self.has_cut || shown != masked(&line)).then(|| without_padding(&shown))
    }

    pub(super) fn text(&mut self, text: &str) -> String {
        let text = masked(&self.redactor.redact(text));
        if text.chars().nth(MAX_CHARS).is_none() {
            return text;
        }
        self.has_cut = true;
        let text = without_padding(&text);
        truncate_with(&text, Limit::Chars(MAX_CHARS), Keep::Middle, CUT)
            .text
            .into_owned()
    }

    fn value(&mut self, item: &Value, depth: usize) -> Value {
        match item {
            Value::Array(_) | Value::Object(_) if depth > MAX_DEPTH || self.items_left == 0 => {
                self.cut()
            }
            Value::Array(items) => self.list(items, depth),
            Value::Object(fields) => self.object(fields, depth),
            // Models often send an object as a string, and its keys name secrets all the same.
            Value::String(string) => match serde_json::from_str(string) {
                Ok(quoted @ (Value::Array(_) | Value::Object(_))) => {
                    let summary = self.value(&quoted, depth).to_string();
                    self.text(&summary).into()
                }
                _ => self.text(string).into(),
            },
            scalar => {
                let mut scalar = scalar.clone();
                self.redactor.redact_json(&mut scalar);
                scalar
            }
        }
    }

    fn object(&mut self, fields: &JsonObject, depth: usize) -> Value {
        // Headers and variables often come as `{"name": .., "value": ..}`.
        let label = |name: &str| fields.get(name)?.as_str();
        let labels_a_secret =
            label("name").is_some_and(is_secret) || label("key").is_some_and(is_secret);
        let mut summary = JsonObject::new();
        for (index, (name, item)) in fields.iter().enumerate() {
            let (name, item) = match self.place(index, fields.len()) {
                Place::Kept if is_secret(name) || labels_a_secret && name == "value" => {
                    (self.text(name), MASK.into())
                }
                Place::Kept => (self.text(name), self.value(item, depth + 1)),
                Place::FirstCut => (CUT.to_owned(), self.cut()),
                Place::Cut => continue,
            };
            summary.insert(name, item);
        }
        summary.into()
    }

    fn list(&mut self, items: &[Value], depth: usize) -> Value {
        let is_secret_flag =
            |word: &str| word.starts_with('-') && !word.contains('=') && is_secret(word);
        let follows_secret_flag =
            |index: usize| index > 0 && items[index - 1].as_str().is_some_and(is_secret_flag);
        let mut summary = Vec::new();
        for (index, item) in items.iter().enumerate() {
            summary.push(match self.place(index, items.len()) {
                Place::Kept if follows_secret_flag(index) => MASK.into(),
                Place::Kept => self.value(item, depth + 1),
                Place::FirstCut => self.cut(),
                Place::Cut => continue,
            });
        }
        summary.into()
    }

    fn place(&mut self, index: usize, count: usize) -> Place {
        if index < ITEMS_AT_EACH_END || count - index <= ITEMS_AT_EACH_END {
            self.items_left = self.items_left.saturating_sub(1);
            Place::Kept
        } else if index == ITEMS_AT_EACH_END {
            Place::FirstCut
        } else {
            Place::Cut
        }
    }

    fn cut(&mut self) -> Value {
        self.has_cut = true;
        CUT.into()
    }
}

/// What becomes of one item of a list or an object.
enum Place {
    Kept,
    FirstCut,
    Cut,
}

/// `text` with each run of whitespace as one character: a line break if it holds one, and otherwise a space.
fn without_padding(text: &str) -> String {
    let mut short = String::with_capacity(text.len());
    for character in text.chars() {
        if !character.is_whitespace() {
            short.push(character);
        } else if character == '\n' && short.ends_with(' ') {
            short.pop();
            short.push('\n');
        } else if !short.ends_with([' ', '\n']) {
            short.push(if character == '\n' { '\n' } else { ' ' });
        }
    }
    short
}
