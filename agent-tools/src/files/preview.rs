//! What a call would touch and change, for policies and people to judge.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

use agent_core::tool::{Effect, Preparation, Preview};
use agent_jail::diff;

use super::call::Call;
use super::change::Change;
use super::encoding::{is_binary, lossy_text};
use super::error::Result;
use super::names::{Spelled, needs_a_shell};
use super::reviewed;

/// Gives `path` its canonical spelling, and returns what reading it touches.
pub(super) fn resolve_read(call: &Call, path: &mut String) -> Effect {
    let jail = &call.workspace.jail;
    let found = |path: &Path| jail.entry(path).ok().map(|entry| entry.path().to_owned());
    Effect::Read(resolve(call, path, |path| {
        found(path).or_else(|| slot_path(call, path))
    }))
}

/// Gives each path its canonical spelling, and returns what writing them touches.
pub(super) fn resolve_writes(call: &Call, paths: Vec<&mut String>) -> Result<Vec<Effect>> {
    let mut seen = HashSet::new();
    let mut effects = Vec::new();
    for path in paths {
        call.check_cancelled()?;
        let effect = Effect::Write(resolve(call, path, |path| slot_path(call, path)));
        if seen.insert(effect.clone()) {
            effects.push(effect);
        }
    }
    Ok(effects)
}

fn slot_path(call: &Call, path: &Path) -> Option<PathBuf> {
    Some(call.workspace.jail.slot(path).ok()?.path().to_owned())
}

/// A path that leads nowhere stays as typed, and the call will fail on it.
fn resolve(call: &Call, typed: &mut String, find: impl Fn(&Path) -> Option<PathBuf>) -> String {
    let Ok(spelled) = Spelled::new(&call.workspace.jail, typed) else {
        return typed.clone();
    };
    let Some(found) = find(&spelled.path) else {
        return typed.clone();
    };
    let name = reviewed::name_of(&found);
    // A look-alike stays too, so that the result can say which name was used.
    if spelled.note.is_empty() && found.to_str().is_some() && !needs_a_shell(&name) {
        *typed = name.clone();
    }
    name
}

pub(super) fn of_read(call: &Call, preparation: Preparation, effect: Effect) -> Preparation {
    preparation
        .with_effects([effect])
        .with_basis(reviewed::basis(call, []))
}

/// A call that would fail is still reviewed, because its error could reveal what a policy hides from the model.
pub(super) fn of_changes(
    call: &Call,
    preparation: Preparation,
    plan: Result<Vec<Change>>,
    describe: fn(&Call, &[Change]) -> String,
) -> Preparation {
    match plan {
        Ok(changes) => {
            let basis = reviewed::basis(call, changes.iter().map(Change::source));
            preparation
                .with_preview(Preview::Diff(describe(call, &changes)))
                .with_basis(basis)
        }
        Err(error) => {
            let text = format!("As things stand this would fail: {}", error.output.text);
            preparation
                .with_preview(Preview::Text(text))
                .with_basis(reviewed::basis(call, []))
        }
    }
}

pub(super) fn diffs(call: &Call, changes: &[Change]) -> String {
    let deadline = Instant::now() + diff::TIME_LIMIT;
    let diffs = changes.iter().map(|change| diff_of(call, change, deadline));
    diffs.collect()
}

/// Whole files are redacted, since a secret that crosses a hunk's edge is only seen from outside it.
fn diff_of(call: &Call, change: &Change, deadline: Instant) -> String {
    let redacted = |content: &[u8]| call.cx.redactor().redact(&lossy_text(content)).into_owned();
    let old = change
        .before
        .as_deref()
        .map(|content| match is_binary(content) {
            true => format!("[binary, {} bytes]\n", content.len()),
            false => redacted(content),
        });
    diff::of_file(
        change.slot.path(),
        old.as_deref(),
        change.after.as_deref().map(redacted).as_deref(),
        deadline,
    )
}
