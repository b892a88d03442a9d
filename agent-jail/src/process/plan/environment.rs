//! The variables that every command starts with.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::toolchains::Toolchains;
use crate::process::spec::SandboxSpec;
use crate::process::variables::Variables;

/// On the command's private loopback, so it is always free. It lies below the ephemeral range.
pub(in crate::process) const PROXY_PORT: u16 = 31280;
const SYSTEM_PATH: [&str; 6] = [
    "/usr/local/bin",
    "/usr/bin",
    "/bin",
    "/usr/local/sbin",
    "/usr/sbin",
    "/sbin",
];
/// Nobody is there to answer a prompt, close an editor or page on.
const UNATTENDED: [(&str, &str); 9] = [
    ("LANG", "C.UTF-8"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("EDITOR", "false"),
    ("GIT_EDITOR", "false"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    // What Python still holds in its buffer is lost if it is stopped.
    ("PYTHONUNBUFFERED", "1"),
];

/// Where programs are looked for. The host's own `PATH` plays no part.
pub(super) fn search_path(toolchains: &Toolchains) -> Vec<PathBuf> {
    toolchains
        .search_path
        .iter()
        .cloned()
        .chain(SYSTEM_PATH.map(PathBuf::from))
        .collect()
}

pub(super) fn for_commands(
    spec: &SandboxSpec,
    search_path: &[PathBuf],
    mut env: Variables,
) -> Variables {
    let folders: Vec<_> = search_path
        .iter()
        .map(|folder| folder.as_os_str())
        .collect();
    env.set("PATH", folders.join(OsStr::new(":")));
    UNATTENDED
        .into_iter()
        .for_each(|(name, value)| env.set(name, value));
    for name in spec.inherited_env() {
        if let Some(value) = env::var_os(name) {
            env.set(name, value);
        }
    }
    if !spec.network().hosts().is_empty() {
        let proxy = format!("http://127.0.0.1:{PROXY_PORT}");
        // Loopback is the command's own, where it may run a test server.
        let routes = [
            ("http_proxy", &*proxy),
            ("https_proxy", &proxy),
            ("no_proxy", "localhost,127.0.0.1,::1"),
        ];
        for (name, value) in routes {
            env.set(name, value);
            env.set(name.to_uppercase(), value);
        }
        env.set("NODE_USE_ENV_PROXY", "1");
    }
    env
}

/// A `.profile` that puts the toolchains back, since `/etc/profile` gives a login shell a new `PATH`.
pub(super) fn profile(toolchains: &Toolchains) -> Vec<u8> {
    let mut script = Vec::new();
    for folder in toolchains.search_path.iter().rev() {
        let pieces: Vec<_> = folder
            .as_os_str()
            .as_bytes()
            .split(|byte| *byte == b'\'')
            .collect();
        script.extend(b"PATH='");
        script.extend(pieces.join(&br"'\''"[..]));
        script.extend(b"':$PATH\n");
    }
    script
}
