//! The files that a program needs in order to run, which its sandbox must let it read.
//!
//! These are code alone. A folder of data that an entry names is the host's to grant.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use agent_jail::process::{Guarantee, Reach, Sandbox};

use crate::mcp::config::Program;

/// One of these is at the top of a package, a virtual environment or a runtime.
const PACKAGE_MARKERS: [&str; 8] = [
    "package.json",
    "pyproject.toml",
    "requirements.txt",
    "deno.json",
    "pyvenv.cfg",
    "conda-meta",
    "include/node",
    "lib/pkgconfig/python3.pc",
];
const SCRIPTS: [&str; 10] = [
    "js", "mjs", "cjs", "ts", "py", "rb", "php", "pl", "sh", "jar",
];
const MODULE_PATHS: [&str; 2] = ["PYTHONPATH", "NODE_PATH"];
const SHARED_FOLDERS: [&str; 8] = [
    "/home", "/mnt", "/opt", "/root", "/run", "/srv", "/tmp", "/var",
];
/// In a home folder, where all programs keep their keys and data.
const SETTINGS_FOLDERS: [&str; 4] = [".cache", ".config", ".local", ".local/share"];
/// Every sandbox can read them.
const SYSTEM_FOLDERS: [&str; 7] = [
    "/usr",
    "/etc",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/nix/store",
];

/// What `base` cannot read of the `executable`, its script, and the packages of both. It starts in `folder`.
pub(super) fn files(
    executable: &Path,
    program: &Program,
    folder: &Path,
    base: &Sandbox,
) -> BTreeSet<PathBuf> {
    let reach = Reach::from(base);
    let workspace = base.jail().root();
    // The agent could have pointed a link within its reach at anything.
    let resolve = |path: &Path| reach.resolve_outside(path).ok();

    let project = uv_project(program).map(|it| folder.join(it));
    let folder = project.as_deref().unwrap_or(folder);
    let mut code = vec![executable.to_owned()];
    code.extend(project.as_ref().map(|it| it.join(".venv/bin/python")));
    code.extend(script(program, folder));
    code.extend(interpreter(executable));
    let mut files = BTreeSet::new();
    for path in code {
        let Some(real) = resolve(&path) else { continue };
        // A virtual environment's `python` is a link, and both ends count.
        let packages = [&path, &real].map(|it| package(it, workspace));
        files.extend(packages.into_iter().flatten());
        // Node looks for dependencies in every folder above.
        files.extend(real.ancestors().map(|it| it.join("node_modules")));
        files.extend([path, real]);
    }
    files.extend(is_package(folder).then(|| folder.to_owned()));
    for (name, list) in &program.env {
        if MODULE_PATHS.contains(&name.as_str()) {
            let paths = list.split(':').map(|it| folder.join(it));
            files.extend(paths.filter(|it| has_modules(it)));
        }
    }

    files.retain(|path| resolve(path).is_some_and(|real| !is_too_wide(&real, workspace)));
    files.retain(|path| !is_readable(path, base));
    // A link within a granted folder is there already.
    let is_within_another = |path: &&PathBuf| path.ancestors().skip(1).any(|it| files.contains(it));
    files
        .iter()
        .filter(|path| !is_within_another(path))
        .cloned()
        .collect()
}

pub(super) fn is_readable(path: &Path, sandbox: &Sandbox) -> bool {
    let spec = sandbox.spec();
    let always = SYSTEM_FOLDERS
        .map(Path::new)
        .into_iter()
        .chain([sandbox.jail().root()]);
    let mut readable = always.chain(spec.read_grants()).chain(spec.write_grants());
    !sandbox.report().enforces(Guarantee::Reads) || readable.any(|it| path.starts_with(it))
}

pub(super) fn script(program: &Program, folder: &Path) -> Option<PathBuf> {
    // A package's programs often have no ending.
    let is_installed = |path: &Path| {
        path.parent()
            .is_some_and(|it| it.ends_with(".bin") || it.ends_with("bin"))
    };
    let mut paths = program.args.iter().map(|argument| folder.join(argument));
    paths.find(|path| (is_script(path) || is_installed(path)) && path.is_file())
}

fn is_script(path: &Path) -> bool {
    let is_its = |ending: &&str| path.extension() == Some(ending.as_ref());
    SCRIPTS.iter().any(is_its)
}

/// Without this test, a `PYTHONPATH` would open any file or folder, such as `~/.ssh`.
fn has_modules(folder: &Path) -> bool {
    let is_module = |path: &Path| {
        let marks = ["__init__.py", "__main__.py"];
        is_script(path) || marks.iter().any(|mark| path.join(mark).exists())
    };
    let mut children = folder.read_dir().into_iter().flatten().flatten();
    folder.ends_with("node_modules") || children.any(|child| is_module(&child.path()))
}

/// The `PROJECT` of `uv --directory PROJECT run`, where uv goes before it looks for anything.
fn uv_project(program: &Program) -> Option<&str> {
    if !Path::new(&program.command).ends_with("uv") {
        return None;
    }
    let mut words = program.args.iter().flat_map(|it| it.splitn(2, '='));
    words.find(|word| *word == "--directory")?;
    words.next()
}

/// The `python` of the virtual environment that a program is installed in, as by pipx or uv.
fn interpreter(executable: &Path) -> Option<PathBuf> {
    let python = executable.canonicalize().ok()?.with_file_name("python");
    python
        .parent()?
        .with_file_name("pyvenv.cfg")
        .exists()
        .then_some(python)
}

/// The folder that has the file and the rest of its package.
fn package(file: &Path, workspace: &Path) -> Option<PathBuf> {
    let mut folders = file
        .ancestors()
        .take_while(|it| !is_too_wide(it, workspace));
    folders.find(|it| is_package(it)).map(Path::to_owned)
}

fn is_package(folder: &Path) -> bool {
    PACKAGE_MARKERS
        .iter()
        .any(|mark| folder.join(mark).exists())
}

/// A stray `package.json` must not open a home folder, nor the projects beside this one.
fn is_too_wide(folder: &Path, workspace: &Path) -> bool {
    let is_top = SHARED_FOLDERS.iter().any(|it| folder == Path::new(it));
    let is_home = folder.parent().is_some_and(|it| it.ends_with("home"));
    let is_users = [".ssh", ".bashrc", ".profile"]
        .iter()
        .any(|it| folder.join(it).exists());
    let has_settings = SETTINGS_FOLDERS.iter().any(|it| folder.ends_with(it));
    is_top || is_home || is_users || has_settings || workspace.starts_with(folder)
}
