//! A disk small enough to fill.

use std::path::PathBuf;
use std::process::Command;

const FOLDER: &str = "SMALL_DISK";

/// Runs the calling test again in a mount namespace of its own, with a 1 MiB tmpfs.
///
/// In that second process it returns the disk's folder. In the first it returns `None`, once the second has passed.
///
/// # Panics
///
/// If the second run fails or finds no test.
pub fn small_disk() -> Option<PathBuf> {
    if let Some(folder) = std::env::var_os(FOLDER) {
        return Some(folder.into());
    }
    let (thread, folder) = (
        std::thread::current(),
        tempfile::tempdir().expect("a mount point"),
    );
    let output = Command::new("unshare")
        .args(["--map-root-user", "--mount", "sh", "-c"])
        .args([
            r#"mount -t tmpfs -o size=1m tmpfs "$SMALL_DISK" && exec "$@""#,
            "sh",
        ])
        .arg(std::env::current_exe().expect("the test program"))
        .args([
            "--include-ignored",
            "--exact",
            thread.name().expect("the test's name"),
        ])
        .env(FOLDER, folder.path())
        .output()
        .expect("start unshare");
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && said.contains(" 1 passed"),
        "{said}"
    );
    None
}
