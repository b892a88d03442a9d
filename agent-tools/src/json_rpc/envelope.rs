//! Finds out what a message was, and whose, when it is too large or too broken to parse.

use std::collections::BTreeSet;

use serde_json::Value;

/// A longer member is not an id.
const MAX_MEMBER_BYTES: usize = 256;
/// The members that say what kind of message it is.
const KEYS: [&str; 4] = ["error", "jsonrpc", "method", "result"];

/// Reads the top-level members of a JSON object as it streams by, in constant space.
#[derive(Default)]
pub(crate) struct Envelope {
    /// A string or a number.
    pub id: Option<Value>,
    keys: BTreeSet<&'static str>,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// The text of the current member, without what is nested in it.
    member: Vec<u8>,
}

impl Envelope {
    pub fn of(message: &[u8]) -> Self {
        let mut envelope = Self::default();
        envelope.push(message);
        envelope.finish()
    }

    /// Whether the message has `key`, which is one of [`KEYS`].
    pub fn has(&self, key: &str) -> bool {
        self.keys.contains(key)
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.step(byte);
        }
    }

    pub(super) fn finish(mut self) -> Self {
        self.end_member();
        self
    }

    fn step(&mut self, byte: u8) {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' => self.is_escaped = self.is_in_string,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => {}
            b'{' | b'[' => return self.depth += 1,
            b'}' | b']' => return self.depth = self.depth.saturating_sub(1),
            b',' if self.depth == 1 => return self.end_member(),
            _ => {}
        }
        if self.depth == 1 && self.member.len() < MAX_MEMBER_BYTES {
            self.member.push(byte);
        }
    }

    fn end_member(&mut self) {
        let member = std::mem::take(&mut self.member);
        let member = String::from_utf8_lossy(&member);
        let Some((key, value)) = member.split_once(':') else {
            return;
        };
        // A key without quotes is from a program's log, such as JavaScript's `{ result: 5 }`.
        let Ok(key) = serde_json::from_str(key) else {
            return;
        };
        match key {
            "id" => self.id = serde_json::from_str(value).ok().filter(is_id),
            key => self.keys.extend(KEYS.iter().find(|known| **known == key)),
        }
    }
}

pub(super) fn is_id(value: &Value) -> bool {
    value.is_string() || value.is_number()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_id_is_found_past_any_result(text in r#"[\\"{}\[\],:idé]{0,400}"#, id: u32, piece in 1..50_usize) {
            let result = json!({"id": 0, "method": text, "list": [{&text: text}]});
            let message = json!({"note": text, "result": result, "id": id}).to_string();
            let mut envelope = Envelope::default();
            message.as_bytes().chunks(piece).for_each(|bytes| envelope.push(bytes));
            let envelope = envelope.finish();
            prop_assert_eq!(&envelope.id, &Some(json!(id)));
            prop_assert!(envelope.has("result") && !envelope.has("method"));
        }
    }
}
