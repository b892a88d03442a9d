//! Where an approved call may run.

use agent_core::tool::ToolContext;
use agent_jail::fs::Jail;

/// The part of a call's basis that ties its approval to a workspace.
///
/// A run that has a scope is tied by that, and may resume at another path. Without one, only the path can tell.
pub(crate) fn place(cx: &ToolContext, jail: &Jail) -> String {
    match cx.scope() {
        Some(_) => String::new(),
        None => jail.root().to_string_lossy().into_owned(),
    }
}
