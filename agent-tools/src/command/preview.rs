//! What a command would run, for policies, people and the audit log.

use std::borrow::Cow;

use agent_core::tool::{Effect, Preparation, Preview, ToolContext};
use agent_jail::process::{Program, Sandbox};

use crate::place::place;

/// Adds that the call starts `program`, if it was found, to run `line` in the sandbox's workspace.
pub(super) fn running(
    preparation: Preparation,
    program: Option<&Program>,
    line: String,
    sandbox: &Sandbox,
    cx: &ToolContext,
) -> Preparation {
    let effect = program.map(|program| Effect::Run(program.path().to_string_lossy().into_owned()));
    preparation
        .with_effects(effect)
        .with_preview(Preview::Command(line))
        .with_basis(place(cx, sandbox.jail()))
}

/// That the call runs `line` in `folder`, or else in the root.
pub(super) fn command(folder: Option<&str>, line: &str) -> Effect {
    Effect::Command {
        line: line.into(),
        folder: folder.unwrap_or(".").into(),
    }
}

/// The line that a shell would split into `words`.
pub(crate) fn quoted<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=.,:/@%".contains(c);
    let quote = |word: &'a str| match !word.is_empty() && word.chars().all(is_plain) {
        true => Cow::Borrowed(word),
        false => format!("'{}'", word.replace('\'', r"'\''")).into(),
    };
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}
