//! Text as the kernel takes it.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;

/// Arguments and variables were checked for NUL. A path with one becomes empty, which names no file.
pub fn c_string(text: impl AsRef<OsStr>) -> CString {
    CString::new(text.as_ref().as_bytes()).unwrap_or_default()
}
