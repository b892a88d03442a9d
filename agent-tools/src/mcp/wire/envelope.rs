//! Finds out what a message was, and whose, when it is too large or too broken to parse.

use rmcp::model::RequestId;

/// A longer member is not an id.
const MAX_MEMBER_BYTES: usize = 256;

/// Reads the top-level members of a JSON object as it streams by, in constant space.
#[derive(Default)]
pub(super) struct Envelope {
    pub id: Option<RequestId>,
    pub has_method: bool,
    /// A program's log may be JSON too, with an `id` or an `error` of its own.
    pub is_protocol: bool,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// The text of the current member, without what is nested in it.
    member: Vec<u8>,
}

impl Envelope {
    pub fn push(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|byte| self.step(*byte));
    }

    pub fn finish(mut self) -> Self {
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
        match key.trim() {
            r#""id""# => self.id = serde_json::from_str(value).ok(),
            r#""method""# => self.has_method = true,
            r#""jsonrpc""# | r#""result""# => self.is_protocol = true,
            _ => {}
        }
    }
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
            prop_assert_eq!(envelope.id, Some(RequestId::Number(id.into())));
            prop_assert!(envelope.is_protocol && !envelope.has_method);
        }
    }
}
