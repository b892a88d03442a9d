//! Unified diffs.

use std::time::{Duration, Instant};

use similar::TextDiff;

/// After this long the diff is still right, but no longer the shortest.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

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
