//! Tells a model when the sandbox is the likely cause of a failure, so that it stops trying.
//!
//! The kernel does not say what it denied, so this is guessed from the output.

use std::path::Path;

use agent_jail::process::{Exit, Guarantee, Limit, Sandbox, Tier, WorkspaceMode};

use super::result::shell_code;

const DENIED: &[&str] = &[
    "read-only file system",
    "permission denied",
    "operation not permitted",
    "resource busy",
];
const OFFLINE: &[&str] = &[
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "getaddrinfo",
    "failed to lookup address",
    "network is unreachable",
    "enetunreach",
    "failed to connect",
    "couldn't connect",
    "connection refused",
    "econnrefused",
    "offline mode",
];
/// Each limit, the guarantee that it holds, its unit, and the signs that a command ran into it.
const LIMITS: [(Limit, Guarantee, &str, &[&str]); 4] = [
    (
        Limit::MemoryMb,
        Guarantee::MemoryLimit,
        "MiB of memory a process",
        &[
            "cannot allocate",
            "out of memory",
            "memoryerror",
            "memory allocation",
            "memory exhausted",
            "bad_alloc",
        ],
    ),
    (
        Limit::CpuSeconds,
        Guarantee::CpuLimit,
        "s of CPU a process",
        &["time limit exceeded", "killed"],
    ),
    (
        Limit::FileSizeMb,
        Guarantee::FileSizeLimit,
        "MiB a file",
        &["size limit exceeded", "file too large"],
    ),
    (
        Limit::Processes,
        Guarantee::ProcessLimit,
        "processes and threads",
        &[
            "temporarily unavailable",
            "cannot fork",
            "can't start new thread",
        ],
    ),
];
/// Folders whose missing files are missing on the host too, or are the command's own.
const VISIBLE: [&str; 9] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/etc",
    "/dev",
    "/proc",
    "/tmp",
    "/.sandbox",
];

/// `was_refused` says that the proxy refused a connection, which needs no guess.
pub(super) fn explain<'a>(
    sandbox: &Sandbox,
    exit: &Exit,
    was_refused: bool,
    output: impl Iterator<Item = &'a str>,
) -> Vec<String> {
    let mut hints = Vec::new();
    if !exit.success() && sandbox.report().tier() != Tier::Unconfined {
        let signal = Some(signal_message(exit)).filter(|_| !exit.stopped);
        let lines = output
            .chain(signal)
            .map(|line| (line, line.to_ascii_lowercase()))
            .collect();
        let evidence = Evidence {
            sandbox,
            lines,
            could_not_execute: exit.code == Some(126),
        };
        hints.extend(evidence.git().or_else(|| evidence.files()));
        hints.extend(evidence.network().filter(|_| !was_refused));
        hints.extend(evidence.limits());
    }
    hints
}

/// What a shell prints for the signals that enforce limits, as there may be no shell to print it.
fn signal_message(exit: &Exit) -> &'static str {
    match shell_code(exit) - 128 {
        9 => "Killed",
        24 => "CPU time limit exceeded",
        25 => "File size limit exceeded",
        _ => "",
    }
}

struct Evidence<'a> {
    sandbox: &'a Sandbox,
    /// As printed, and in lower case.
    lines: Vec<(&'a str, String)>,
    /// The shell's status for a program that it found and could not start.
    could_not_execute: bool,
}

impl Evidence<'_> {
    fn lines_with(&self, signs: &[&str]) -> impl Iterator<Item = &str> {
        let says = |lower: &str| signs.iter().any(|sign| lower.contains(sign));
        self.lines
            .iter()
            .filter(move |(_, lower)| says(lower))
            .map(|(line, _)| *line)
    }

    fn git(&self) -> Option<String> {
        let spec = self.sandbox.spec();
        let is_protected = self.sandbox.report().enforces(Guarantee::ReadOnlyPaths)
            && spec.workspace_mode() == WorkspaceMode::Write;
        let in_git = |line: &str| paths(line).any(|path| path.iter().any(|name| name == ".git"));
        let rule = match spec.git_commits() {
            true => {
                "The hooks and configuration in .git are read-only. \
                 To set an option, use `git -c name=value`."
            }
            false => {
                ".git is read-only, so git can read but not stage, commit or configure. Only the user can \
                      allow commits."
            }
        };
        (is_protected && self.lines_with(DENIED).any(in_git)).then(|| rule.into())
    }

    fn files(&self) -> Option<String> {
        let is_hidden = self.sandbox.report().tier() != Tier::Baseline
            && self
                .lines_with(&["no such file"])
                .flat_map(paths)
                .any(|path| self.is_outside_the_sandbox(path));
        let access = match self.sandbox.spec().workspace_mode() {
            WorkspaceMode::Write => "write to the working directory, $HOME and $TMPDIR",
            _ => "read the working directory, write only to $HOME and $TMPDIR",
        };
        let sockets = match self.sandbox.report().tier() {
            Tier::Baseline => {
                " That includes /dev/shm. Network sockets are refused, and Unix sockets may be."
            }
            _ => "",
        };
        let is_denied = self
            .lines_with(DENIED)
            .any(|line| !self.is_plain_permission(line));
        (is_hidden || is_denied).then(|| {
            format!(
                "This may be a denial. Commands can {access}, and read the system's folders. Protected files and \
                 other paths are out of reach unless the user grants them.{sockets}"
            )
        })
    }

    /// Whether the line is about running a file of the workspace, which only its own mode can prevent.
    fn is_plain_permission(&self, line: &str) -> bool {
        let root = self.sandbox.jail().root();
        let is_inside = |path: &Path| path.is_relative() || path.starts_with(root);
        let reporter = line.split([':', '[']).next().unwrap_or_default();
        let runs_a_script =
            (reporter.ends_with("sh") || reporter == "make") && line.contains(": ./");
        let could_not_run = self.could_not_execute && paths(line).skip(1).all(is_inside);
        line.ends_with("Permission denied") && (runs_a_script || could_not_run)
    }

    fn is_outside_the_sandbox(&self, path: &Path) -> bool {
        let spec = self.sandbox.spec();
        let granted = spec
            .read_grants()
            .chain(spec.write_grants())
            .chain([self.sandbox.jail().root()]);
        path.is_absolute()
            && !granted
                .chain(VISIBLE.map(Path::new))
                .any(|folder| path.starts_with(folder))
    }

    fn network(&self) -> Option<String> {
        self.lines_with(OFFLINE).next()?;
        let hosts: Vec<_> = self
            .sandbox
            .spec()
            .network()
            .hosts()
            .iter()
            .map(ToString::to_string)
            .collect();
        Some(match self.sandbox.report().tier() {
            Tier::Baseline => "The network is off, loopback included.".into(),
            _ if hosts.is_empty() => {
                "The network is off. Loopback reaches only servers inside the sandbox.".into()
            }
            _ => format!(
                "The only route is the proxy in $HTTPS_PROXY, which admits {}.",
                hosts.join(", ")
            ),
        })
    }

    fn limits(&self) -> impl Iterator<Item = String> {
        LIMITS
            .into_iter()
            .filter_map(|(limit, guarantee, unit, signs)| {
                let value = self
                    .sandbox
                    .spec()
                    .limit(limit)
                    .filter(|_| self.sandbox.report().enforces(guarantee))?;
                self.lines_with(signs)
                    .next()
                    .map(|_| format!("Commands are limited to {value} {unit}."))
            })
    }
}

/// The words of a message, any of which may be a path.
fn paths(line: &str) -> impl Iterator<Item = &Path> {
    line.split(|character: char| character.is_whitespace() || "'\"`‘’:".contains(character))
        .map(Path::new)
}
