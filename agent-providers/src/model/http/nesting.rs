//! Lets a reply be read although a call in it nests deeper than a JSON parser goes.

/// This is above the nesting limit of arguments, so a pruned call is still refused and the model is told why.
const KEPT_LEVELS: usize = 90;

/// `json` with `null` for each value below the kept levels.
pub(super) fn pruned(json: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    let mut depth = 0_usize;
    let mut is_in_string = false;
    let mut is_escaped = false;
    for &byte in json {
        let was_below = depth > KEPT_LEVELS;
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' if is_in_string => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b'[' | b'{' if !is_in_string => depth += 1,
            b']' | b'}' if !is_in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        match (was_below, depth > KEPT_LEVELS) {
            (false, false) => kept.push(byte),
            (false, true) => kept.extend(b"null"),
            (true, _) => {}
        }
    }
    kept
}
