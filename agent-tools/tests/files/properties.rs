use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::{Project, edit, page_through};

fn text(pieces: usize) -> impl Strategy<Value = String> {
    const PIECES: [&str; 13] = [
        "a", "b", " ", "\t", "\n", "\n", "\r\n", "\r", "é", "🙂", "“", "\"", "—",
    ];
    vec(select(&PIECES[..]), 0..pieces).prop_map(|pieces| pieces.concat())
}

fn run<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap()
        .block_on(future)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn pages_add_up_to_the_file(text in text(40), chars in 1..12usize, lines in 1..4usize) {
        let project = Project::with_limits(|limits| (limits.read_chars, limits.read_lines) = (chars, lines));
        project.put("a", &text);
        prop_assert_eq!(run(page_through(&project, "a")), text.lines().collect::<Vec<_>>().join("\n"));
    }

    /// The old text is given as a model would type it: with LF, plain punctuation and no trailing blanks.
    #[test]
    fn an_edit_changes_no_byte_outside_its_match(head in text(12), inner in text(8), tail in text(12), new in text(8)) {
        let project = Project::new();
        let inner = inner.replace('\r', "").replace('\n', " \r\n");
        project.put("a", format!("{head}<{inner}>{tail}"));
        let typed = format!("<{inner}>").replace(" \r\n", "\n").replace('“', "\"").replace('—', "-");
        let new = format!("({})", new.replace('\r', ""));
        run(project.ok("edit_file", edit("a", &typed, &new)));

        let after = project.text("a");
        let middle = after.strip_prefix(&head).and_then(|rest| rest.strip_suffix(&tail));
        prop_assert_eq!(middle.map(|middle| middle.replace("\r\n", "\n")), Some(new));
    }

    /// Whatever lines the two texts share, the result reads as the new text does, punctuation and blanks aside.
    #[test]
    fn a_fuzzy_edit_puts_the_new_text_in_place(head in text(6), old in text(4), new in text(4), tail in text(6)) {
        let project = Project::new();
        let typed = |text: String| text.replace('\r', "").replace('“', "\"").replace('—', "-");
        let [old, new] = [old, new].map(|middle| typed(format!("<\"{head}{middle}{tail}>")));
        prop_assume!(old != new);
        project.put("a", old.replace('"', "“").replace('\n', " \r\n"));
        run(project.call("edit_file", edit("a", &old, &new)));
        let lines = |text: String| Vec::from_iter(typed(text).lines().map(|line| line.trim_end().to_owned()));
        prop_assert_eq!(lines(project.text("a")), lines(new));
    }

    #[test]
    fn an_exact_edit_is_a_plain_replacement_endings_aside(text in text(30), at: Index, new in text(6)) {
        let project = Project::new();
        let text = text.replace('\r', "").replace(" \n", "\r\n") + "a";
let new = new.replace('\r', "");
        project.put("a", &text);
        let plain = text.replace("\r\n", "\n");
        let old: String = plain.chars().skip(at.index(plain.chars().count())).take(4).collect();
        run(project.call("edit_file", json!({"path": "a", "old_text": old, "new_text": new, "replace_all": true})));
        prop_assert_eq!(project.text("a").replace("\r\n", "\n"), plain.replace(&old, &new));
    }

    #[test]
    fn any_edit_of_any_bytes_is_undone_whole(head in vec(any::<u8>(), 0..4), text in text(20), old in text(4), new in text(4)) {
        let project = Project::new();
        let before = [head, text.into()].concat();
        project.put("a", &before);
        let checkpoint = project.files.checkpoint();
        let result = run(project.call("edit_file", edit("a", &old, &new)));
        prop_assert_ne!(result.error().map(|code| code.as_str()), Some("tool_exception"));
        prop_assert_eq!(result.error().is_some(), project.bytes("a") == before);
        run(project.files.rollback(&checkpoint)).unwrap();
        prop_assert_eq!(project.bytes("a"), before);
    }
}
