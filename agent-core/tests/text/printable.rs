use agent_core::text::printable;
use proptest::prelude::*;

use crate::{glued, pieces, seeded, sizes};

#[test]
fn ordinary_text_is_untouched() {
    let text = "tab\there, é, 日本語, עברית\u{200f}, 👩‍💻\r\nand a back\\slash\n";
    assert_eq!(printable(text), text);
}

#[test]
fn what_a_terminal_would_obey_is_spelled_out() {
    assert_eq!(
        printable("\x1b]52;c;eA==\x07 \u{9b}2J a\rb \x08\x7f \u{202e}txt.exe\u{2066}"),
        r"\u{1b}]52;c;eA==\u{7} \u{9b}2J a\rb \u{8}\u{7f} \u{202e}txt.exe\u{2066}"
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_split_lets_a_control_through(
        text in glued(["\x1b", "[2J", "\r", "\n", "\u{9b}", "\u{202e}", "\0", "é"].map(|part| part.chars().collect()).to_vec()),
        sizes in sizes(),
    ) {
        let pieces = pieces::<char>(&text, &sizes).map(String::from_iter);
        let shown: String = pieces.map(|piece| printable(&piece).into_owned()).collect();
        let is_plain = |c: char| c.is_ascii_graphic() || "é\n".contains(c);
        prop_assert!(shown.replace("\r\n", "\n").chars().all(is_plain), "{shown:?}");
        prop_assert_eq!(printable(&shown), shown.as_str());
    }
}
