//! Puts a reply's calls together, from whole calls or from the pieces of a stream.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use agent_core::message::{Arguments, CallId, JsonObject, Message, ToolCall};
use agent_core::tool::ToolSpec;
use serde::de::IgnoredAny;
use serde_json::Value;

/// A call or a piece of one. Servers disagree on which of these a piece repeats, changes or leaves out.
#[derive(Default)]
pub(super) struct Piece<'a> {
    pub index: Option<i64>,
    pub id: &'a str,
    pub name: &'a str,
    pub arguments: &'a str,
    /// What the server must see again with this call.
    pub extra: Option<Value>,
}

pub(super) struct Assembly<'a> {
    tools: &'a [ToolSpec],
    drafts: Vec<Draft>,
    by_index: HashMap<i64, usize>,
    by_id: HashMap<String, usize>,
    /// The id, name and arguments of each finished call.
    seen: HashSet<String>,
}

#[derive(Default)]
struct Draft {
    id: String,
    name: String,
    /// JSON text, parsed once it is whole.
    arguments: String,
    last_piece_at: usize,
    /// Some piece did not begin with the one before it, so the pieces are no snapshots of the whole.
    is_incremental: bool,
    extra: Value,
}

impl<'a> Assembly<'a> {
    pub fn new(tools: &'a [ToolSpec]) -> Self {
        Self {
            tools,
            drafts: Vec::new(),
            by_index: HashMap::new(),
            by_id: HashMap::new(),
            seen: HashSet::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.drafts.len()
    }

    /// Adds a call that is whole and returns its position, unless the server has sent that very call before.
    pub fn add_whole(&mut self, call: Piece<'_>) -> Option<usize> {
        let mut draft = Draft::default();
        draft.extend(call);
        self.keep(draft)
    }

    /// Adds a piece of a stream. [`end_pieces`](Self::end_pieces) must follow the last.
    pub fn add_piece(&mut self, piece: Piece<'_>) {
        let is_empty = [piece.id, piece.name, piece.arguments] == [""; 3] && piece.extra.is_none();
        let position = match self.continued_by(&piece) {
            Some(position) => position,
            None if is_empty => return,
            None => {
                self.drafts.push(Draft::default());
                self.drafts.len() - 1
            }
        };
        self.by_index
            .extend(piece.index.map(|index| (index, position)));
        if !piece.id.is_empty() {
            self.by_id.insert(piece.id.into(), position);
        }
        self.drafts[position].extend(piece);
    }

    /// Drops the calls that came twice, and returns the `extra` of each other one.
    pub fn end_pieces(&mut self) -> Vec<Value> {
        self.seen.clear();
        for draft in std::mem::take(&mut self.drafts) {
            self.keep(draft);
        }
        self.drafts
            .iter_mut()
            .map(|draft| draft.extra.take())
            .collect()
    }

    /// Parses the arguments, and gives every call an id that no other has.
    pub fn finish(self, may_be_cut: bool, history: &[Message]) -> Vec<ToolCall> {
        let earlier = history.iter().filter_map(|message| match message {
            Message::Assistant(turn) => Some(&turn.calls),
            _ => None,
        });
        // A turn has few calls, so searching for each costs less than hashing every earlier id.
        let is_earlier = |id: &str| earlier.clone().flatten().any(|call| call.id.as_str() == id);
        let mut taken = HashSet::new();
        let calls = self.drafts.iter().enumerate().map(|(position, draft)| {
            let never_began =
                may_be_cut && position + 1 == self.len() && draft.arguments.trim().is_empty();
            let arguments = if never_began {
                Arguments::Malformed(String::new())
            } else {
                draft.parsed()
            };
            let id = if !is_earlier(&draft.id) && taken.insert(&draft.id) {
                draft.id.as_str().into()
            } else {
                CallId::random()
            };
            ToolCall::new(&draft.name, arguments).with_id(id)
        });
        calls.collect()
    }

    /// Without an id, two equal calls may both be meant.
    fn keep(&mut self, draft: Draft) -> Option<usize> {
        let identity = || format!("{} {} {}", draft.id, draft.name, draft.parsed().to_value());
        if !draft.id.is_empty() && !self.seen.insert(identity()) {
            return None;
        }
        self.drafts.push(draft);
        Some(self.drafts.len() - 1)
    }

    /// The call that `piece` belongs to, unless it begins another.
    fn continued_by(&self, piece: &Piece<'_>) -> Option<usize> {
        let by_id = self.by_id.get(piece.id).copied();
        let last = self.drafts.len().checked_sub(1);
        let position = match piece.index.map(|index| self.by_index.get(&index)) {
            Some(Some(&position)) => position,
            None if piece.name.is_empty() => by_id.or(last)?,
            None => by_id?,
            // Some servers count the pieces, and not the calls.
            Some(None) if piece.name.is_empty() && !piece.arguments.is_empty() => {
                let position = if piece.id.is_empty() { last } else { by_id };
                position.filter(|&position| !self.drafts[position].is_whole())?
            }
            Some(None) => return None,
        };
        (!self.begins_another(&self.drafts[position], piece)).then_some(position)
    }

    fn begins_another(&self, held: &Draft, piece: &Piece<'_>) -> bool {
        let has_other_id = !piece.id.is_empty() && !held.id.is_empty() && piece.id != held.id;
        let opens_object = piece.arguments.starts_with('{');
        if piece.name.is_empty() || held.name.is_empty() {
            return has_other_id
                && (held.name.is_empty() || (held.is_whole() && held.arguments != "{}"));
        }
        if has_other_id {
            let goes_on = piece.name == held.name && !piece.arguments.is_empty() && !opens_object;
            return !goes_on;
        }
        if piece.name == held.name {
            let replaces_placeholder = !piece.id.is_empty() && held.arguments == "{}";
            return opens_object && held.is_whole() && !replaces_placeholder;
        }
        // The name is another call's, or the rest of this one's.
        let is_offered = |name: &str| self.tools.iter().any(|tool| tool.name == name);
        held.is_whole() || (is_offered(&held.name) && is_offered(piece.name))
    }
}

impl Draft {
    fn extend(&mut self, piece: Piece<'_>) {
        if self.id.is_empty() {
            self.id = piece.id.into();
        }
        self.name
            .push_str(piece.name.strip_prefix(&self.name).unwrap_or(piece.name));
        if !piece.arguments.is_empty() {
            self.is_incremental |= !piece
                .arguments
                .starts_with(&self.arguments[self.last_piece_at..]);
            self.last_piece_at = self.arguments.len();
            self.arguments.push_str(piece.arguments);
        }
        if let Some(extra) = piece.extra {
            self.extra = extra;
        }
    }

    fn is_whole(&self) -> bool {
        self.arguments.trim_end().ends_with('}')
            && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok()
    }

    fn parsed(&self) -> Arguments {
        match Arguments::parse(&self.arguments) {
            Arguments::Malformed(_) if !self.is_incremental && self.last_piece_at > 0 => {
                Arguments::parse(&self.arguments[self.last_piece_at..])
            }
            Arguments::Malformed(text) => match sole_object(&text) {
                Some(object) => Value::Object(object).into(),
                None => Arguments::Malformed(text),
            },
            whole => whole,
        }
    }
}

/// The one object that `text` holds beside `{}` and copies of itself.
fn sole_object(text: &str) -> Option<JsonObject> {
    let mut sole = JsonObject::new();
    for object in serde_json::Deserializer::from_str(text).into_iter::<JsonObject>() {
        match object.ok()? {
            object if sole.is_empty() => sole = object,
            object if object.is_empty() || object == sole => {}
            _ => return None,
        }
    }
    Some(sole)
}

/// Arguments come as a string of JSON or as the value itself.
pub(super) fn json_text(arguments: &Value) -> Cow<'_, str> {
    match arguments {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        value => value.to_string().into(),
    }
}
