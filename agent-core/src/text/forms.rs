//! The forms in which registered secrets can appear, and the search for them.

use std::ops::Range;
use std::sync::Arc;

use aho_corasick::packed::Searcher;
use memchr::memmem::Finder;
use serde_json::Value;

/// A line of a multi-line secret must be this long to count as a secret by itself.
const SHORTEST_SECRET_LINE: usize = 16;
/// From this many forms on, one search for all is quicker than one for each.
const MANY_FORMS: usize = 3;

#[derive(Clone, Default)]
pub(super) struct Forms {
    all: Vec<Form>,
    /// Finds the first of any form in one pass. The library declines past 64 forms, or without vector instructions.
    any: Option<Searcher>,
}

/// One way in which a registered secret can appear.
#[derive(Clone)]
struct Form {
    finder: Finder<'static>,
    /// It is an ordinary line of a multi-line secret, such as `"type": "service_account",`. Output masks it, but it
    /// does not show that a text holds the secret.
    is_commonplace: bool,
}

impl Forms {
    /// Adds the forms of `secret` that are new. Scans that are under way keep the forms that they began with.
    pub(super) fn add(self: &mut Arc<Self>, secret: &str) {
        let quoted = Value::from(secret).to_string();
        let wholes = [secret, &quoted[1..quoted.len() - 1]].map(|form| (form, false));
        let lines = secret
            .lines()
            .map(str::trim)
            .filter(|line| line.len() >= SHORTEST_SECRET_LINE)
            .map(|line| (line, !looks_random(line)));
        for (text, is_commonplace) in wholes.into_iter().chain(lines) {
            // A distinctive form does all that a commonplace one does.
            let is_known = |known: &Form| {
                known.bytes() == text.as_bytes() && (is_commonplace || !known.is_commonplace)
            };
            if !self.all.iter().any(is_known) {
                Arc::make_mut(self).push(Form {
                    finder: Finder::new(text).into_owned(),
                    is_commonplace,
                });
            }
        }
    }

    fn push(&mut self, form: Form) {
        // A form is large, and most redactors have one or two.
        self.all.reserve_exact(1);
        self.all.push(form);
        if self.all.len() >= MANY_FORMS {
            self.any = Searcher::new(self.all.iter().map(Form::bytes));
        }
    }

    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    /// Whether `text` holds a form that is not commonplace.
    pub(super) fn occur_in(&self, text: &[u8]) -> bool {
        self.distinctive()
            .any(|form| form.finder.find(text).is_some())
    }

    /// Like [`occur_in`](Self::occur_in), for the strings, keys and numbers of `value`.
    pub(super) fn occur_in_json(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.occur_in(text.as_bytes()),
            Value::Array(items) => items.iter().any(|item| self.occur_in_json(item)),
            Value::Object(fields) => fields
                .iter()
                .any(|(name, item)| self.occur_in(name.as_bytes()) || self.occur_in_json(item)),
            Value::Number(number) => self.occur_in(number.to_string().as_bytes()),
            Value::Bool(_) | Value::Null => false,
        }
    }

    /// Adds to `spans`, in no order, the forms that are not commonplace.
    pub(super) fn find_distinctive(&self, text: &[u8], spans: &mut Vec<Range<usize>>) {
        for form in self.distinctive() {
            form.find(text, 0, spans);
        }
    }

    /// Adds to `spans`, in no order, the forms that start at or after `from`.
    ///
    /// Returns the first place where one might start if `more` text follows, or else the end.
    pub(super) fn find(
        &self,
        text: &[u8],
        from: usize,
        more: bool,
        spans: &mut Vec<Range<usize>>,
    ) -> usize {
        let first = match &self.any {
            Some(any) => any
                .find(&text[from..])
                .map_or(text.len(), |hit| from + hit.start()),
            None => from,
        };
        for form in &self.all {
            form.find(text, first, spans);
        }
        let unfinished = self
            .all
            .iter()
            .filter(|_| more)
            .filter_map(|form| form.unfinished(text, from));
        unfinished.min().unwrap_or(text.len())
    }

    fn distinctive(&self) -> impl Iterator<Item = &Form> {
        self.all.iter().filter(|form| !form.is_commonplace)
    }
}

impl Form {
    fn bytes(&self) -> &[u8] {
        self.finder.needle()
    }

    fn find(&self, text: &[u8], mut from: usize, spans: &mut Vec<Range<usize>>) {
        while let Some(offset) = self.finder.find(&text[from..]) {
            let start = from + offset;
            spans.push(start..start + self.bytes().len());
            // Occurrences may overlap, so the search resumes inside each.
            from = start + 1;
        }
    }

    /// The first place, at or after `from`, from which the rest of `text` is only the beginning of this form.
    fn unfinished(&self, text: &[u8], from: usize) -> Option<usize> {
        let form = self.bytes();
        let near_end = from.max(text.len().saturating_sub(form.len() - 1));
        memchr::memchr_iter(form[0], &text[near_end..])
            .map(|offset| near_end + offset)
            .find(|&at| form.starts_with(&text[at..]))
    }
}

fn looks_random(line: &str) -> bool {
    let mut words = line.split(|c: char| !c.is_ascii_alphanumeric());
    words.any(|word| word.len() >= SHORTEST_SECRET_LINE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_searched_for_once() {
        let mut forms = Arc::new(Forms::default());
        for (secret, count) in [
            ("a-secret-of-one-line", 1),
            ("a-secret-of-one-line", 1),
            // The whole, its escaped form, and its long line.
            ("the first long line\nend", 4),
            ("the first long line\nend", 4),
        ] {
            forms.add(secret);
            assert_eq!(forms.len(), count, "{secret}");
        }
    }
}
