//! Unified diffs.

use std::path::Path;
use std::time::{Duration, Instant};

use similar::TextDiff;

use super::names::shown;

/// After this long the diff is still right, but no longer the shortest.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

/// The diff of one file, with its headers. `None` stands for no file.
pub(super) fn of_file(
    path: &Path,
    old: Option<&str>,
    new: Option<&str>,
    deadline: Instant,
) -> String {
    let (from, to) = (
        label("a", path, old.is_some()),
        label("b", path, new.is_some()),
    );
    // `patch` takes a space for the end of a name unless a tab marks the real one.
    let end = |label: &str| if label.contains(' ') { "\t" } else { "" };
    let hunks = hunks(
        old.unwrap_or_default(),
        new.unwrap_or_default(),
        3,
        deadline,
    );
    format!("--- {from}{}\n+++ {to}{}\n{hunks}", end(&from), end(&to))
}

/// What a header calls one side of a file.
pub(super) fn label(side: &str, path: &Path, exists: bool) -> String {
    if exists {
        shown(&Path::new(side).join(path))
    } else {
        "/dev/null".into()
    }
}

/// The hunks that turn `old` into `new`, without file headers.
pub(super) fn hunks(old: &str, new: &str, context_lines: usize, deadline: Instant) -> String {
    // Split here, because `similar` would also break lines at a lone CR, which `patch` does not.
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure()
        .deadline(deadline)
        .newline_terminated(true)
        .diff_slices(&old, &new);
    diff.unified_diff()
        .context_radius(context_lines)
        .to_string()
}
