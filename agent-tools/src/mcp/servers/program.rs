//! How an entry's program is run: in which sandbox, in which folder, and what to say if it fails.

use std::path::{Path, PathBuf};
use std::time::Duration;

use agent_jail::process::{Command, Guarantee, Sandbox, SandboxSpec, Trust};

use super::installation;
use crate::mcp::config::Program;

/// These download what they run, and prefer the packages and settings of the folder that they start in.
const PACKAGE_RUNNERS: [&str; 11] = [
    "bun", "bunx", "deno", "npm", "npx", "pipx", "pnpm", "pnpx", "uv", "uvx", "yarn",
];
/// These take their code, or settings that run code, from the folder that they start in.
const PROJECT_TOOLS: [&str; 20] = [
    "bundle",
    "cargo",
    "composer",
    "dnx",
    "dotnet",
    "go",
    "gradle",
    "hatch",
    "jbang",
    "make",
    "mise",
    "mix",
    "mvn",
    "pdm",
    "pipenv",
    "pixi",
    "poetry",
    "ts-node",
    "tsx",
    "vite-node",
];
/// So do these, given an option such as `python -m`, `node --import` or `ruby -I`. A version may follow the name.
const INTERPRETERS: [&str; 8] = [
    "java", "node", "nodejs", "perl", "php", "pypy", "python", "ruby",
];
/// The options of theirs that are known not to.
const PLAIN_OPTIONS: [&str; 5] = ["-B", "-jar", "-u", "--enable-source-maps", "--no-warnings"];
/// Without a network they would retry until the start timed out.
const OFFLINE: [(&str, &str); 2] = [("npm_config_offline", "true"), ("UV_OFFLINE", "1")];
const TIME_TO_DOWNLOAD: Duration = Duration::from_secs(180);

const INSTALL_FIRST: &str = "Its sandbox has no network, so no package can be downloaded. Install the server beforehand \
                             and give its path, or allow the registry's hosts.";
const NO_NETWORK: &str = "Its sandbox has no network. If it needs a host, allow that.";
const NO_CONTAINERS: &str = "A sandbox cannot reach a container daemon. Run the server's own program, or start the \
                             container yourself and give its `url`.";
const STARTED_IN_EMPTY_FOLDER: &str = "It started in an empty folder, so that the project cannot supply its code. If that code is \
                             the project's, set `cwd` to \".\".";

pub(super) struct Plan {
    pub sandbox: Sandbox,
    pub command: Command,
    pub startup_timeout: Option<Duration>,
    /// For the user, should it not start.
    pub advice: String,
}

impl Plan {
    /// Builds its sandbox, which is `base` with `spec` and the program's own files. This blocks.
    pub fn new(
        program: &Program,
        is_from_workspace: bool,
        base: &Sandbox,
        spec: SandboxSpec,
    ) -> Result<Self, String> {
        let workspace = base.jail().root();
        let folder = workspace.join(program.cwd.as_deref().unwrap_or(Path::new("")));
        if !folder.is_dir() {
            return Err(format!("its `cwd`, {}, is not a folder", folder.display()));
        }
        let executable = find(&program.command, &folder, base)?;
        let grants = installation::files(executable.path(), program, &folder, base);
        let spec = grants.into_iter().fold(spec, SandboxSpec::with_read_grant);
        let sandbox = base.sibling(spec).map_err(|error| error.to_string())?;

        let mut command = Command::new(&executable);
        let starts_in_empty_folder =
            program.cwd.is_none() && !is_from_workspace && looks_for_code(program);
        if starts_in_empty_folder {
            let (empty, _) = sandbox.temporary_folder().map_err(|it| it.to_string())?;
            let args = program.args.iter().map(|arg| anchored(arg, workspace));
            command = command.current_dir(empty).args(args);
        } else {
            command = command.current_dir(&folder).args(&program.args);
        }
        let runs_package = runs_any(program, &PACKAGE_RUNNERS);
        if runs_package && is_offline(&sandbox) {
            command = OFFLINE
                .iter()
                .fold(command, |it, (name, value)| it.env(name, value));
        }
        for (name, value) in &program.env {
            command = command.env(name, value);
        }
        Ok(Self {
            advice: advice(program, &folder, starts_in_empty_folder, &sandbox),
            startup_timeout: runs_package.then_some(TIME_TO_DOWNLOAD),
            sandbox,
            command,
        })
    }
}

fn find(
    command: &str,
    folder: &Path,
    base: &Sandbox,
) -> Result<agent_jail::process::Program, String> {
    let path = match command.contains('/') {
        true => folder.join(command).components().collect(),
        false => PathBuf::from(command),
    };
    // What follows a space may be an argument, and so a secret.
    if command.contains(' ') && !path.exists() {
        return Err(
            "its `command` is no file: name the program alone, and put the rest in `args`".into(),
        );
    }
    base.program(path, Trust::UserRuntime)
        .map_err(|error| error.to_string())
}

/// Whether it would run what it finds in its starting folder, as `python -m server` runs a `server.py` there.
fn looks_for_code(program: &Program) -> bool {
    let words: Vec<_> = words(program).collect();
    let has_loading_option = |start: usize| {
        let mut options = words[start + 1..]
            .iter()
            .take_while(|it| it.starts_with('-'));
        options.any(|option| !PLAIN_OPTIONS.contains(option))
    };
    let mut interpreters = (0..words.len()).filter(|&index| is_interpreter(words[index]));
    interpreters.any(has_loading_option)
        || runs_any(program, &PACKAGE_RUNNERS)
        || runs_any(program, &PROJECT_TOOLS)
}

fn is_interpreter(word: &str) -> bool {
    INTERPRETERS.contains(&word.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}

fn runs_any(program: &Program, names: &[&str]) -> bool {
    words(program).any(|word| names.contains(&word))
}

/// Those of a script for `sh -c` too, and of a path only its end.
fn words(program: &Program) -> impl Iterator<Item = &str> {
    let line = [&program.command].into_iter().chain(&program.args);
    let is_break = |c: char| c.is_whitespace() || ";&|()`'\"".contains(c);
    let words = line.flat_map(move |text| text.split(is_break));
    let ends = words.filter_map(|word| match word.starts_with('-') {
        true => Some(word),
        false => word.rsplit('/').next(),
    });
    ends.filter(|word| !word.is_empty())
}

/// Makes `.` and `./data`, alone or after an option's `=`, mean the same from another folder.
fn anchored(argument: &str, workspace: &Path) -> String {
    let option = argument.find('=').filter(|_| argument.starts_with('-'));
    let (option, path) = argument.split_at(option.map_or(0, |end| end + 1));
    match path.split('/').next() {
        Some("." | "..") => {
            let path: PathBuf = workspace.join(path).components().collect();
            format!("{option}{}", path.display())
        }
        _ => argument.into(),
    }
}

fn is_offline(sandbox: &Sandbox) -> bool {
    sandbox.report().enforces(Guarantee::Network) && sandbox.spec().network().hosts().is_empty()
}

fn advice(
    program: &Program,
    folder: &Path,
    starts_in_empty_folder: bool,
    sandbox: &Sandbox,
) -> String {
    let mut advice = Vec::new();
    let values = program.env.iter().map(|(_, value)| value);
    let paths = program.args.iter().chain(values).map(Path::new);
    let script = installation::script(program, folder);
    let beside_script = script.as_deref().and_then(Path::parent);
    let paths = paths
        .chain([folder])
        .chain(beside_script)
        .filter(|path| path.is_absolute() && path.exists());
    for path in paths.filter(|path| !installation::is_readable(path, sandbox)) {
        advice.push(format!(
            "Its sandbox cannot read {}. If it must, add a read grant.",
            path.display()
        ));
    }
    if runs_any(program, &["docker", "podman"]) {
        advice.push(NO_CONTAINERS.into());
    } else if is_offline(sandbox) && runs_any(program, &PACKAGE_RUNNERS) {
        advice.push(INSTALL_FIRST.into());
    } else if is_offline(sandbox) {
        advice.push(NO_NETWORK.into());
    }
    if starts_in_empty_folder {
        advice.push(STARTED_IN_EMPTY_FOLDER.into());
    }
    advice.join("\n")
}
