//! Unified diffs, for the file tools and for missions.

use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops};

/// After this long the diff is still right, but no longer the shortest.
pub const TIME_LIMIT: Duration = Duration::from_secs(1);

/// The diff of one file, with its headers. `None` stands for no file.
pub fn of_file(path: &Path, old: Option<&str>, new: Option<&str>, deadline: Instant) -> String {
    let from = label("a", path, old.is_some());
    let to = label("b", path, new.is_some());
    // `patch` takes a space for the end of a name unless a tab marks the real one.
    let end = |label: &str| if label.contains(' ') { "\t" } else { "" };
    let hunks = hunks(
        old.unwrap_or_default(),
        new.unwrap_or_default(),
        3,
        deadline,
        |line, _| line.into(),
    );
    format!("--- {from}{}\n+++ {to}{}\n{hunks}", end(&from), end(&to))
}

/// What a header calls one side of a file.
pub fn label(side: &str, path: &Path, exists: bool) -> String {
    if exists {
        quoted(&Path::new(side).join(path))
    } else {
        "/dev/null".into()
    }
}

/// A path as git writes it: in quotes and with octal escapes, if it needs any.
pub fn quoted(path: &Path) -> String {
    let is_odd = |c: char| c.is_control() || matches!(c, '"' | '\\');
    if let Some(plain) = path.to_str().filter(|text| !text.contains(is_odd)) {
        return plain.into();
    }
    let escape = |&byte: &u8| match char::from(byte) {
        c if c.is_ascii() && !is_odd(c) => c.to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let bytes = path.as_os_str().as_encoded_bytes();
    format!("\"{}\"", String::from_iter(bytes.iter().map(escape)))
}

/// The hunks that turn `old` into `new`, without file headers.
///
/// `show` is given each line without its LF, and the first byte at which it differs from its counterpart.
pub fn hunks(
    old: &str,
    new: &str,
    context_lines: usize,
    deadline: Instant,
    show: impl Fn(&str, usize) -> String,
) -> String {
    let (old, new, operations) = compare(old, new, deadline);
    let mut text = String::new();
    for hunk in group_diff_ops(operations, context_lines) {
        _ = writeln!(text, "{}", similar::udiff::UnifiedHunkHeader::new(&hunk));
        for (tag, from, to) in hunk.iter().map(DiffOp::as_tag_tuple) {
            let from = &old[from];
            let to = &new[to];
            let sides: &[_] = match tag {
                DiffTag::Equal => &[(' ', from, &[][..])],
                _ => &[('-', from, to), ('+', to, from)],
            };
            for (sign, lines, counterparts) in sides {
                for (index, line) in lines.iter().enumerate() {
                    let other = counterparts.get(index);
                    let differs_at = other.map_or(0, |other| common_start(line, other));
                    let content = line.strip_suffix('\n');
                    _ = writeln!(text, "{sign}{}", show(content.unwrap_or(line), differs_at));
                    if content.is_none() {
                        text += "\\ No newline at end of file\n";
                    }
                }
            }
        }
    }
    text
}

/// For each line of `new`, its number in `old`, if it was there.
pub fn origins(old: &str, new: &str) -> impl Iterator<Item = Option<usize>> + use<> {
    let (_, _, operations) = compare(old, new, Instant::now() + TIME_LIMIT);
    operations.into_iter().flat_map(|operation| {
        let (tag, from, to) = operation.as_tag_tuple();
        (1..=to.len()).map(move |line| (tag == DiffTag::Equal).then_some(from.start + line))
    })
}

/// How many bytes two texts begin with alike.
pub fn common_start(one: &str, other: &str) -> usize {
    let pairs = one.bytes().zip(other.bytes());
    pairs.take_while(|(a, b)| a == b).count()
}

/// Only LF ends a line, as for `patch`.
fn compare<'a>(
    old: &'a str,
    new: &'a str,
    deadline: Instant,
) -> (Vec<&'a str>, Vec<&'a str>, Vec<DiffOp>) {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let operations = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
    (old, new, operations)
}
