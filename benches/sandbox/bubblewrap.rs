//! The baseline: bubblewrap, with like isolation.

use std::future::pending;
use std::path::{Path, PathBuf};
use std::{fs, process};

use agent_jail::process::{Command, Trust};

use crate::jobs::{runtime, sandbox};

/// What the sandbox hides in `/etc`: for root, password hashes and the like.
fn hidden_in_etc(workspace: &Path) -> Vec<PathBuf> {
    let (sandbox, mut table) = (sandbox(workspace), Vec::new());
    let cat =
        Command::new(&sandbox.program("cat", Trust::System).expect("cat")).arg("/proc/self/mounts");
    runtime().block_on(async {
        let mut child = sandbox.spawn(cat).await.expect("a start");
        child
            .communicate(pending(), |_, bytes| table.extend(bytes))
            .await
            .expect("an exit");
    });
    let table = String::from_utf8(table).expect("text");
    let masks = table
        .lines()
        .filter_map(|line| line.split(' ').nth(1).filter(|_| line.contains(" tmpfs ")));
    masks
        .filter(|path| path.starts_with("/etc/"))
        .map(PathBuf::from)
        .collect()
}

/// Bubblewrap gets the same namespaces and mounts. It is spared Landlock, seccomp and the search for secrets.
pub fn bubblewrapped(workspace: &Path, scratch: &Path, command: &[&str]) -> impl FnMut() + use<> {
    let mut bwrap = process::Command::new("bwrap");
    bwrap
        .args("--unshare-user --unshare-pid --unshare-net --unshare-ipc --cap-drop ALL".split(' '));
    bwrap.args(
        "--die-with-parent --new-session --clearenv --proc /proc --dev /dev --tmpfs /dev/shm"
            .split(' '),
    );
    for folder in ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64"] {
        match fs::read_link(folder) {
            Ok(target) => bwrap.arg("--symlink").arg(target).arg(folder),
            Err(_) => bwrap.args(["--ro-bind-try", folder, folder]),
        };
    }
    for private in ["/tmp", "/home"] {
        bwrap.arg("--bind").arg(scratch).arg(private);
    }
    bwrap
        .arg("--bind")
        .args([workspace; 2])
        .arg("--chdir")
        .arg(workspace);
    bwrap.arg("--ro-bind").args([&workspace.join(".git"); 2]);
    for path in hidden_in_etc(workspace)
        .into_iter()
        .chain([workspace.join(".env")])
    {
        bwrap
            .args(if path.is_dir() {
                &["--tmpfs"][..]
            } else {
                &["--ro-bind", "/dev/null"]
            })
            .arg(path);
    }
    // These two change what bash loads as it starts.
    bwrap.args("--setenv LANG C.UTF-8 --setenv SHELL /bin/bash".split(' '));
    bwrap.args(command);
    move || assert!(bwrap.output().expect("install bubblewrap").status.success())
}
