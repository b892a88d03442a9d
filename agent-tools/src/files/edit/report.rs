//! What an edit says of the files that it changed.

use std::time::Instant;

use agent_core::text::{Keep, Limit, truncate};
use agent_core::tool::ToolOutput;
use agent_jail::diff;

use crate::files::call::Call;
use crate::files::change::Change;
use crate::files::encoding::lossy_text;
use crate::files::error::Result;
use crate::files::plural::count;

/// The diffs of the first changes, as many as fit in half a page of `read_file`.
pub(super) fn diffs(call: &Call, changes: &[Change]) -> Result<Vec<ToolOutput>> {
    let deadline = Instant::now() + diff::TIME_LIMIT;
    let mut diffs = Vec::new();
    let mut bytes = 0;
    for change in changes {
        call.check_cancelled()?;
        let diff = short_diff(call, change, deadline);
        bytes += diff.text.len();
        if bytes > call.workspace.limits.read_chars / 2 && !diffs.is_empty() {
            break;
        }
        diffs.push(diff);
    }
    Ok(diffs)
}

/// Every summary, each with its diff if it has one.
pub(super) fn join(summaries: Vec<String>, diffs: &[ToolOutput]) -> ToolOutput {
    let (with_diffs, rest) = summaries.split_at(diffs.len());
    let pairs = with_diffs.iter().zip(diffs);
    let reports = pairs.map(|(summary, diff)| format!("{summary}\n{}", diff.text));
    let mut reports = Vec::from_iter(reports.map(|it| it.trim_end_matches('\n').to_owned()));
    if !rest.is_empty() {
        let files = count(rest.len(), "file");
        reports.push(format!(
            "{}\n[no room for the diff of {files}]",
            rest.join("\n")
        ));
    }
    let truncated = !rest.is_empty() || diffs.iter().any(|diff| diff.truncated);
    ToolOutput::new(reports.join("\n\n")).with_truncated(truncated)
}

fn short_diff(call: &Call, change: &Change, deadline: Instant) -> ToolOutput {
    let [old, new] = [&change.before, &change.after].map(|content| {
        let text = lossy_text(content.as_deref().unwrap_or_default());
        call.cx.redactor().redact(&text).into_owned()
    });
    let show = |line: &str, differs_at| call.clip_around(line.trim_end_matches('\r'), differs_at);
    let hunks = diff::hunks(&old, &new, 2, deadline, show);
    let limit = Limit::Lines(call.workspace.limits.diff_lines);
    let hunks = truncate(&hunks, limit, Keep::Head);
    ToolOutput::new(hunks.text).with_truncated(hunks.truncated)
}
