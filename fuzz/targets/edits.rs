//! `edit_file` on a real file. Setting: `replace_all`. Then the old text, the new text and the file, divided by `|`.
#![no_main]

use std::fs;

use agent_core::Toolbox;
use agent_core::message::ToolCall;
use agent_jail::fs::Jail;
use agent_tools::files::FileTools;
use fuzz::{block_on, pick};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [all, rest @ ..] = data else { return };
    let [old, new, before] = Vec::from_iter(rest.splitn(3, |byte| *byte == b'|'))[..] else {
        return;
    };
    let (Ok(old), Ok(new)) = (str::from_utf8(old), str::from_utf8(new)) else {
        return;
    };
    let all = pick(&[false, true], *all);
    check(before, old, new, all);

    // A random text is seldom in the file, so a part of the file is tried too. Any change to the input picks another.
    let sum: usize = data.iter().copied().map(usize::from).sum();
    let rest = &before[sum % (before.len() + 1)..];
    if let Ok(part) = str::from_utf8(&rest[..old.len().min(rest.len())]) {
        check(before, part, new, all);
    }
});

fn check(before: &[u8], old: &str, new: &str, all: bool) {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("file");
    fs::write(&file, before).unwrap();
    let tools = FileTools::new(Jail::open(dir.path()).unwrap());
    let (toolbox, checkpoint) = (
        Toolbox::new().with_tools(tools.all()).unwrap(),
        tools.checkpoint(),
    );

    let arguments = json!({ "path": "file", "old_text": old, "new_text": new, "replace_all": all });
    let result = block_on(toolbox.call(&ToolCall::new("edit_file", arguments)));
    let after = fs::read(&file).unwrap();
    assert_eq!(
        result.error().is_some(),
        after == before,
        "{}",
        result.text()
    );
    if result.error().is_some() {
        let is_there = str::from_utf8(before).is_ok_and(|text| plain(text) && text.contains(old));
        return assert!(
            !is_there
                || result
                    .error()
                    .is_some_and(|code| code.as_str() != "no_match")
        );
    }
    block_on(tools.rollback(&checkpoint)).unwrap();
    assert_eq!(fs::read(&file).unwrap(), before, "the edit is undone");

    // These edits are respelled before they are matched.
    let has_mark = old.starts_with('\u{feff}') || new.starts_with('\u{feff}');
    if has_mark
        || ["own Unicode form", "its real value"]
            .iter()
            .any(|it| result.text().contains(it))
    {
        return;
    }
    let (mark, body) = before.split_at(mark_length(before));
    let [before, after] =
        [body, after.strip_prefix(mark).expect("the mark stays")].map(|body| decode(mark, body));
    if let Ok(text) = str::from_utf8(&before) {
        let edited = str::from_utf8(&after).expect("UTF-8 stays valid");
        if plain(text) && text.contains(old) {
            assert!(all || text.find(old) == text.rfind(old), "it is ambiguous");
            assert_eq!(edited, text.replace(old, new));
        }
        let with_lf = text.replace("\r\n", "\n");
        let is_crlf = text.contains('\n') && text == with_crlf(&with_lf);
        if is_crlf && plain(&with_lf) && plain(new) && with_lf.contains(old) {
            assert_eq!(edited, with_crlf(&with_lf.replace(old, new)));
        }
    }
    assert!(
        all || is_one_replacement(&before, &after, old, new),
        "bytes outside the match changed"
    );
}

fn plain(text: &str) -> bool {
    !text.contains(['\r', '\u{feff}'])
}

fn with_crlf(text: &str) -> String {
    text.replace('\n', "\r\n")
}

fn mark_length(file: &[u8]) -> usize {
    match file {
        [0xEF, 0xBB, 0xBF, ..] => 3,
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => 2,
        _ => 0,
    }
}

fn decode(mark: &[u8], body: &[u8]) -> Vec<u8> {
    let unit = match mark {
        [0xFF, 0xFE] => u16::from_le_bytes,
        [0xFE, 0xFF] => u16::from_be_bytes,
        _ => return body.to_vec(),
    };
    let units: Vec<_> = body
        .chunks(2)
        .map(|pair| unit([pair[0], pair[1]]))
        .collect();
    String::from_utf16(&units)
        .expect("UTF-16 stays valid")
        .into()
}

/// Whether `after` is `before` with one span that reads like `old` replaced by `new`, line endings aside.
fn is_one_replacement(before: &[u8], after: &[u8], old: &str, new: &str) -> bool {
    let without_cr =
        |text: &[u8]| Vec::from_iter(text.iter().copied().filter(|byte| *byte != b'\r'));
    let (bare, old) = (without_cr(new.as_bytes()), loosely(old.as_bytes()));
    let same_head = before.iter().zip(after).take_while(|(a, b)| a == b).count();
    (0..=same_head).rev().any(|head| {
        (bare.len()..=new.len() + 2 * new.matches('\n').count()).any(|length| {
            after[head..]
                .split_at_checked(length)
                .is_some_and(|(put, tail)| {
                    let taken = before[head..].strip_suffix(tail);
                    taken.is_some_and(|taken| without_cr(put) == bare && loosely(taken) == old)
                })
        })
    })
}

/// A text as a model may type it: with plain punctuation, and nothing unseen at the ends of lines.
fn loosely(text: &[u8]) -> Vec<String> {
    let typed = |c| match c {
        '‘'..='‛' => '\'',
        '“'..='‟' => '"',
        '‐'..='―' | '−' => '-',
        c if c.is_whitespace() && !c.is_ascii() => ' ',
        c => c,
    };
    let text: String = String::from_utf8_lossy(text).chars().map(typed).collect();
    text.split('\n')
        .map(|line| line.trim_end_matches([' ', '\t', '\r']).to_owned())
        .collect()
}
