//! Checks that the files which a call has opened are the ones that were reviewed.

use std::path::Path;

use agent_core::message::ErrorCode;
use agent_core::tool::{Effect, Preparation, ToolError};
use sha2::{Digest, Sha256};

use super::call::Call;
use super::error::Result;
use super::fingerprint::fingerprint;
use crate::place::place;

/// Tells our own preparations from those of a host's tool that wraps ours.
const OURS: &str = "files:";

/// A file's path, and its content if it exists.
pub(super) type Source<'a> = (&'a Path, Option<&'a [u8]>);

/// A hash of the workspace and of the files that a change was made from.
pub(super) fn basis<'a>(call: &Call, sources: impl IntoIterator<Item = Source<'a>>) -> String {
    let mut hash = Sha256::new_with_prefix(fingerprint(
        place(&call.cx, &call.workspace.jail).as_bytes(),
    ));
    for (path, content) in sources {
        hash.update(fingerprint(path.as_os_str().as_encoded_bytes()));
        hash.update(content.map(fingerprint).unwrap_or_default());
    }
    format!("{OURS}{}", hex::encode(hash.finalize()))
}

/// Whether one of the file tools made `preparation`.
pub(crate) fn is_of_file_tool(preparation: &Preparation) -> bool {
    preparation
        .basis
        .as_ref()
        .is_some_and(|basis| basis.starts_with(OURS))
}

/// A path from the root, as an [`Effect`] holds it.
pub(crate) fn name_of(path: &Path) -> String {
    match path.to_string_lossy() {
        name if name.is_empty() => ".".into(),
        name => name.into_owned(),
    }
}

pub(super) fn check_read(call: &Call, path: &Path) -> Result<()> {
    check(call, |reviewed| {
        reviewed.effects.contains(&Effect::Read(name_of(path)))
    })
}

pub(super) fn check_sources<'a>(
    call: &Call,
    sources: impl IntoIterator<Item = Source<'a>>,
) -> Result<()> {
    check(call, |reviewed| {
        reviewed.basis == Some(basis(call, sources))
    })
}

fn check(call: &Call, holds: impl FnOnce(&Preparation) -> bool) -> Result<()> {
    if call
        .cx
        .reviewed()
        .filter(|it| is_of_file_tool(it))
        .is_none_or(holds)
    {
        return Ok(());
    }
    let text = "A file changed after this call was reviewed, so nothing was done. Look again, and then repeat the \
                call if it is still right.";
    Err(ToolError::new(ErrorCode::STALE_APPROVAL, text))
}
