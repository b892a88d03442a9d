//! The variables that every command starts with.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::{env, fmt};

use super::egress::PROXY_PORT;
use super::layout::Layout;
use super::toolchains::Toolchains;
use super::{SandboxError, SandboxSpec, Tier};

const SYSTEM_PATH: [&str; 6] = [
    "/usr/local/bin",
    "/usr/bin",
    "/bin",
    "/usr/local/sbin",
    "/usr/sbin",
    "/sbin",
];
/// Nobody is there to answer a prompt, close an editor or page on.
const UNATTENDED: [(&str, &str); 8] = [
    ("LANG", "C.UTF-8"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("EDITOR", "false"),
    ("GIT_EDITOR", "false"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

/// Environment variables. Values may be credentials, so `Debug` shows only the names.
#[derive(Clone, Default)]
pub(super) struct Environment(pub BTreeMap<OsString, OsString>);

impl Environment {
    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    fn inherit_from_env<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        self.0
            .extend(names.filter_map(|name| Some((name.into(), env::var_os(name)?))));
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

pub(super) fn check_variable(name: &OsStr, value: &OsStr) -> Result<(), SandboxError> {
    let name = name.to_string_lossy();
    if name.is_empty() || name.contains(['=', '\0']) || value.as_encoded_bytes().contains(&0) {
        // What follows an `=` is probably the value.
        return Err(SandboxError::Invalid(format!(
            "the variable {:?} needs a name without `=` or NUL, and a value without NUL",
            name.split('=').next().unwrap_or_default()
        )));
    }
    Ok(())
}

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
    layout: &Layout,
    spec: &SandboxSpec,
    tier: Tier,
    search_path: &[PathBuf],
    mut env: Environment,
) -> Environment {
    let folders: Vec<_> = search_path
        .iter()
        .map(|folder| folder.as_os_str())
        .collect();
    env.set("PATH", folders.join(OsStr::new(":")));
    env.set("HOME", layout.home(tier));
    env.set("TMPDIR", layout.tmp(tier));
    // Zsh keeps here-documents here, whatever `TMPDIR` says.
    env.set("TMPPREFIX", layout.tmp(tier).join("zsh"));
    UNATTENDED
        .into_iter()
        .for_each(|(name, value)| env.set(name, value));
    env.inherit_from_env(spec.inherited_env());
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
