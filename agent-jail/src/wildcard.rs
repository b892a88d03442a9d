//! Matches names against patterns in which `*` stands for any run of characters.

use std::borrow::Cow;

/// Spells a name as a case-insensitive file system sees it: there `ſ` is `s`, and HFS+ skips joiners.
#[inline]
pub fn fold(name: &[u8]) -> Cow<'_, [u8]> {
    if name.is_ascii() {
        return Cow::Borrowed(name);
    }
    let invisible = |c: &char| matches!(*c as u32, 0x200C..=0x200F | 0x202A..=0x202E | 0x206A..=0x206F | 0xFEFF);
    let name = String::from_utf8_lossy(name);
    let letters = name
        .chars()
        .filter(|c| !invisible(c))
        .flat_map(char::to_uppercase);
    Cow::Owned(
        letters
            .flat_map(char::to_lowercase)
            .collect::<String>()
            .into_bytes(),
    )
}

/// The case of ASCII letters is ignored.
pub fn matches(pattern: &[u8], name: &[u8]) -> bool {
    let mut pieces = pattern.split(|&byte| byte == b'*');
    let head = pieces.next().unwrap_or_default();
    let Some((_, mut rest)) = name
        .split_at_checked(head.len())
        .filter(|(it, _)| it.eq_ignore_ascii_case(head))
    else {
        return false;
    };
    let Some(tail) = pieces.next_back() else {
        return rest.is_empty();
    };
    for piece in pieces.filter(|piece| !piece.is_empty()) {
        match rest
            .windows(piece.len())
            .position(|window| window.eq_ignore_ascii_case(piece))
        {
            Some(at) => rest = &rest[at + piece.len()..],
            None => return false,
        }
    }
    rest.len()
        .checked_sub(tail.len())
        .is_some_and(|at| rest[at..].eq_ignore_ascii_case(tail))
}
