//! Checks a write against what the model was shown, so that no mask, notice or line number ends up in a file.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use agent_core::text::{MASK, Redactor};
use agent_core::tool::ToolError;
use agent_jail::diff::common_start;

use super::call::Call;
use super::change::Change;
use super::encoding::lossy_text;
use super::error::Result;
use super::plural::count;
use crate::stand_ins::{StandIn, note_masks};

const OVERRIDE: &str = "If you do mean exactly this text, repeat the call with verbatim=true.";

/// Remembers what `read_file` put into a `page`, and returns the `notices` with one for masks.
pub(super) fn record_page(
    call: &Call,
    path: &Path,
    page: &str,
    has_masked: bool,
    mut notices: String,
) -> String {
    if has_masked {
        let lines = page.lines().filter_map(numbered);
        notices += &note_masks(&call.cx, lines.map(|(_, text)| text));
    }
    for notice in notices.lines().skip(1) {
        StandIn::Notice(notice).record(&call.cx);
    }
    let has_text = |line: &&str| numbered(line).is_some_and(|(_, text)| !text.trim().is_empty());
    let mut lines = page.lines().filter(has_text);
    for line in [lines.next(), lines.next_back()].into_iter().flatten() {
        StandIn::Numbered(line, extension(path)).record(&call.cx);
    }
    notices
}

/// Refuses a mask, a notice or line numbers in place of a file's text. With `verbatim`, only the loss of a secret
/// is refused.
pub(super) fn refuse_placeholders(call: &Call, change: &Change, verbatim: bool) -> Result<()> {
    let path = change.slot.path();
    let redactor = call.cx.redactor();
    let [old, new] = texts(change);
    let old_lines = LazyCell::new(|| HashSet::<&str>::from_iter(old.lines()));
    let added = |test: fn(&str) -> bool| {
        let lines = new.lines().filter(|line| test(line));
        Vec::from_iter(lines.filter(|line| !old_lines.contains(line)))
    };

    let masked = added(|line| line.contains(MASK));
    let secrets = match masked.is_empty() {
        true => HashMap::new(),
        false => secrets_in(redactor, &old),
    };
    if !secrets.is_empty() {
        let kept = secrets_in(redactor, &new);
        if secrets.iter().any(|(it, times)| kept.get(it) < Some(times)) {
            return Err(placeholder_error(path, MASK, ""));
        }
    }
    if verbatim {
        return Ok(());
    }
    let is_copied = |line: &&str| {
        StandIn::Masked(line).was_shown(&call.cx) || !secrets.is_empty() && assigns_mask(line)
    };
    if new.matches(MASK).count() > old.matches(MASK).count() && masked.iter().any(is_copied) {
        return Err(placeholder_error(path, MASK, OVERRIDE));
    }

    // The toolbox and the loop also truncate results. Their markers are not recorded, so they are known by form.
    let loses_lines = || new.lines().count() <= old.lines().count();
    let is_notice = |line: &&str| {
        StandIn::Notice(line).was_shown(&call.cx)
            || redactor.introduced_marker("", line) == Some(line) && loses_lines()
    };
    if let Some(notice) = added(|line| line.starts_with('['))
        .into_iter()
        .find(is_notice)
    {
        return Err(placeholder_error(path, notice, OVERRIDE));
    }

    if are_copied_from_a_page(call, path, &old, &added(|line| numbered(line).is_some())) {
        let text = format!(
            "The text has the line numbers that read_file puts before each line. They are not part of a file, so \
             {path:?} was not changed. Leave out each number and its tab. {OVERRIDE}"
        );
        return Err(ToolError::new("placeholder_text", text));
    }
    Ok(())
}

pub(super) fn placeholder_error(path: &Path, marker: &str, advice: &str) -> ToolError {
    let text = format!(
        "`{marker}` stands for text that you were not shown, and is not what {path:?} holds. Nothing was \
         changed. Use edit_file to edit around it. {advice}"
    );
    ToolError::new("placeholder_text", text.trim_end())
}

/// Refuses a write that mistakes the part of a file that was read for all of it. For any other write, returns a note
/// on the unseen text that it replaces.
pub(super) fn check_unseen_lines(call: &Call, change: &Change, verbatim: bool) -> Result<String> {
    let (path, Some(before @ [_, ..])) = change.source() else {
        return Ok(String::new());
    };
    let size = count(before.len(), "byte");
    let seen = call.workspace.seen.recall(&call.cx, path);
    let Some(parts) = seen.map(|it| it.parts).filter(|it| !it.is_empty()) else {
        return Ok(format!(
            "\n[replaced a file of {size} that you had not read]"
        ));
    };
    let [old, new] = texts(change);
    let mut unmatched = HashMap::<&str, usize>::new();
    for line in new.lines() {
        *unmatched.entry(line.trim()).or_default() += 1;
    }
    let mut is_kept = |line: &str| match unmatched.get_mut(line.trim()) {
        Some(left) if *left > 0 => {
            *left -= 1;
            true
        }
        _ => false,
    };
    let lines = (1..).zip(old.lines());
    let (shown, unseen): (Vec<_>, Vec<_>) = lines
        .filter(|(_, line)| !line.trim().is_empty())
        .partition(|(number, _)| parts.has_line(*number));
    let kept = shown.iter().filter(|(_, line)| is_kept(line)).count();
    let dropped = Vec::from_iter(unseen.iter().filter(|(_, line)| !is_kept(line)));
    let Some((first, _)) = dropped.first() else {
        return Ok(String::new());
    };
    let dropped = count(dropped.len(), "line");
    if verbatim || 2 * kept < shown.len() {
        return Ok(format!(
            "\n[replaced a file of {size}, and dropped {dropped} that you had not seen]"
        ));
    }
    let text = format!(
        "You have seen only a part of {path:?}, and this would drop {dropped} that you were not shown whole, from \
         line {first} on. Nothing was changed. Use edit_file, or read the rest first. {OVERRIDE}"
    );
    Err(ToolError::new("unseen_lines", text))
}

fn texts(change: &Change) -> [std::borrow::Cow<'_, str>; 2] {
    [&change.before, &change.after].map(|it| lossy_text(it.as_deref().unwrap_or_default()))
}

/// Each secret, and how often it occurs.
fn secrets_in<'a>(redactor: &Redactor, text: &'a str) -> HashMap<&'a str, usize> {
    let mut secrets = HashMap::new();
    for span in redactor.secrets_in(text) {
        *secrets.entry(&text[span]).or_default() += 1;
    }
    secrets
}

/// Whether the line is a setting whose whole value is the mask.
fn assigns_mask(line: &str) -> bool {
    line.split_once(['=', ':']).is_some_and(|(name, value)| {
        !name.trim().contains(' ') && value.trim_matches([' ', '"', '\'', ',']) == MASK
    })
}

fn numbered(line: &str) -> Option<(usize, &str)> {
    let (number, text) = line.trim_start_matches(' ').split_once('\t')?;
    Some((number.parse().ok()?, text))
}

fn extension(path: &Path) -> &str {
    let extension = path.extension().and_then(|it| it.to_str());
    extension.unwrap_or_default()
}

/// Whether numbered `lines` are a page of this file, or of another of its type, and not rows that begin with an id.
fn are_copied_from_a_page(call: &Call, path: &Path, old: &str, lines: &[&str]) -> bool {
    let rows = lines.iter().filter_map(|line| numbered(line));
    let rows = Vec::from_iter(rows.filter(|(_, text)| !text.trim().is_empty()));
    if rows.is_empty() {
        return false;
    }
    let shown = call.cx.redactor().redact(old);
    let shown = Vec::from_iter(shown.lines());
    let anywhere = HashSet::<&str>::from_iter(shown.iter().copied());
    let is_from_here = |(number, text): &&(usize, &str)| {
        let there = shown.get(number.wrapping_sub(1));
        let there = there.filter(|line| !line.is_empty() && numbered(line).is_none());
        anywhere.contains(text) || there.is_some_and(|it| 2 * common_start(it, text) >= it.len())
    };
    let was_shown = |line: &&str| StandIn::Numbered(line, extension(path)).was_shown(&call.cx);
    let seen = call.workspace.seen.recall(&call.cx, path);
    let was_read = seen.is_some_and(|seen| !seen.parts.is_empty());
    was_read && 2 * rows.iter().filter(is_from_here).count() >= rows.len()
        || lines.iter().any(was_shown)
}
