//! For a test that needs a process to itself, for its environment or its peak memory.

use std::process::Command;
use std::{env, thread};

/// Runs the calling test again in a process that has only `variables`, and runs `test` there.
///
/// # Panics
///
/// If `test` does.
pub fn in_own_process(variables: &[(&str, &str)], test: impl Future<Output = ()>) {
    if env::var_os("OWN_PROCESS").is_some() {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        return runtime.enable_all().build().unwrap().block_on(test);
    }
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .env_clear()
        .env("OWN_PROCESS", "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && report.contains("1 passed"),
        "{report}"
    );
}
