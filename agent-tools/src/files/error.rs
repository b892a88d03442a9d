//! The errors that all file tools share.

use std::io;
use std::path::Path;

use agent_core::tool::ToolError;
use agent_jail::fs::JailError;

pub(super) type Result<T, E = ToolError> = std::result::Result<T, E>;

pub(super) fn refused(error: JailError) -> ToolError {
    ToolError::new(error.code(), error.to_string())
}

pub(super) fn unreadable(path: impl AsRef<Path>) -> impl Fn(io::Error) -> ToolError {
    move |cause| refused(JailError::io(path.as_ref(), cause))
}

pub(super) fn too_large(path: impl AsRef<Path>, limit: usize) -> ToolError {
    let path = path.as_ref();
    let text = format!(
        "{path:?} goes over this tool's limit of {limit} bytes. Split it, or use a command."
    );
    ToolError::new("too_large", text)
}
