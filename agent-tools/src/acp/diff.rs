//! Turns a preview's unified diff into the old and new texts that an editor wants.

/// What a diff does to one file.
#[derive(Debug, PartialEq)]
pub(super) struct FileChange<'a> {
    /// From the workspace's root.
    pub path: &'a str,
    pub is_new: bool,
    pub hunks: Vec<Hunk>,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Hunk {
    /// How many lines of the old file come before it.
    pub skipped: usize,
    pub old: String,
    pub new: String,
}

type Lines<'a> = std::iter::Peekable<std::str::SplitInclusive<'a, char>>;

/// The changes, unless the diff was cut, quotes a path or holds anything else.
pub(super) fn parse(diff: &str) -> Option<Vec<FileChange<'_>>> {
    let mut lines = diff.split_inclusive('\n').peekable();
    let mut files = Vec::new();
    while let Some(line) = lines.next() {
        let from = label(line, "--- ")?;
        let to = label(lines.next()?, "+++ ")?;
        let mut hunks = Vec::new();
        while let Some(header) = lines.next_if(|line| line.starts_with("@@")) {
            hunks.push(hunk(header, &mut lines)?);
        }
        files.push(FileChange {
            path: to.strip_prefix("b/").or(from.strip_prefix("a/"))?,
            is_new: from == "/dev/null",
            hunks,
        });
    }
    Some(files)
}

fn label<'a>(line: &'a str, marker: &str) -> Option<&'a str> {
    Some(line.strip_prefix(marker)?.trim_end_matches(['\t', '\n']))
}

fn hunk(header: &str, lines: &mut Lines<'_>) -> Option<Hunk> {
    let (old, new) = header
        .strip_prefix("@@ -")?
        .strip_suffix(" @@\n")?
        .split_once(" +")?;
    let (start, mut old_left) = range(old)?;
    let (_, mut new_left) = range(new)?;
    let mut hunk = Hunk {
        // An empty range names the line before it.
        skipped: start.checked_sub(old_left.min(1))?,
        ..Hunk::default()
    };
    while old_left > 0 || new_left > 0 {
        let (sign, mut text) = lines.next()?.split_at_checked(1)?;
        if lines.next_if(|line| line.starts_with('\\')).is_some() {
            text = text.strip_suffix('\n')?;
        }
        let (is_old, is_new) = match sign {
            " " => (true, true),
            "-" => (true, false),
            "+" => (false, true),
            _ => return None,
        };
        if is_old {
            old_left = old_left.checked_sub(1)?;
            hunk.old += text;
        }
        if is_new {
            new_left = new_left.checked_sub(1)?;
            hunk.new += text;
        }
    }
    Some(hunk)
}

/// The first line and the number of lines.
fn range(text: &str) -> Option<(usize, usize)> {
    let (start, count) = text.split_once(',').unwrap_or((text, "1"));
    Some((start.parse().ok()?, count.parse().ok()?))
}

impl FileChange<'_> {
    /// The whole new text, if the hunks were made from `old`.
    pub fn apply(&self, old: &str) -> Option<String> {
        let mut new = String::new();
        let mut rest = old;
        let mut lines_done = 0;
        for hunk in &self.hunks {
            let between = hunk.skipped.checked_sub(lines_done)?;
            let kept = rest.split_inclusive('\n').take(between).map(str::len).sum();
            new += &rest[..kept];
            new += &hunk.new;
            rest = rest[kept..].strip_prefix(&hunk.old)?;
            lines_done = hunk.skipped + hunk.old.split_inclusive('\n').count();
        }
        Some(new + rest)
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Lines that look like a diff's own, among others.
    fn text() -> impl Strategy<Value = String> {
        let lines = [
            "a\n",
            "b\n",
            "é\r\n",
            "\n",
            "-- a/x\n",
            "++ b/x\n",
            "@@ -1 +1 @@\n",
            "\\ No\n",
            "end",
        ];
        let lines = prop::collection::vec(prop::sample::select(lines.to_vec()), 0..30);
        lines.prop_map(|lines| lines.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_previews_diff_gives_back_the_new_text(old in text(), middle in text(), new in text(), cut in 0..400_usize) {
            let same = "same\n".repeat(9);
            let before = format!("{old}{same}{middle}{same}{new}");
            let after = format!("{new}{same}{middle}{same}{old}");
            let deadline = Instant::now() + Duration::from_secs(60);
            let one = agent_jail::diff::of_file("my file".as_ref(), Some(&before), Some(&after), deadline);
            let both = one + &agent_jail::diff::of_file("b/new".as_ref(), None, Some(&new), deadline);

            let files = parse(&both).unwrap();
            prop_assert_eq!(Vec::from_iter(files.iter().map(|it| (it.path, it.is_new))), [("my file", false), ("b/new", true)]);
            prop_assert_eq!(files[0].apply(&before), Some(after));
            prop_assert_eq!(files[1].apply(""), Some(new));
            prop_assert!(files[0].hunks.is_empty() || files[0].apply("other\n").is_none());
            // A diff that was cut must not panic.
            parse(&both[..both.floor_char_boundary(cut)]);
        }
    }
}
