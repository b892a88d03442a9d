//! The checks' reasoning. `agent-providers` tests them over a real jail, sandbox and ffprobe.

mod code_change;
mod media_export;
mod sourced_report;

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use agent_core::async_trait;
use agent_core::capability::{Change, ChangeKind, Ran, Rejection, Site, Work};

/// Files by path, and the results of programs by their last argument.
#[derive(Default)]
struct Fixed {
    files: HashMap<PathBuf, String>,
    results: HashMap<OsString, Ran>,
}

impl Fixed {
    fn file(mut self, path: &str, content: &str) -> Self {
        self.files.insert(path.into(), content.into());
        self
    }

    fn result(mut self, last_arg: &str, code: i32, stdout: impl Into<String>) -> Self {
        self.results
            .insert(last_arg.into(), Ran::new(Some(code), stdout, ""));
        self
    }
}

#[async_trait]
impl Site for Fixed {
    async fn read(&self, path: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
        let content = self.files.get(path).ok_or(io::ErrorKind::NotFound)?;
        Ok(content.bytes().take(max_bytes).collect())
    }

    async fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        self.read(path, 0).await.map(|_| path.into())
    }

    async fn run(&self, _: &Path, args: &[OsString]) -> io::Result<Ran> {
        self.results
            .get(args.last().unwrap())
            .cloned()
            .ok_or(io::Error::other("cannot start"))
    }
}

fn changed(paths: &[&str]) -> Work {
    let mut work = Work::default();
    work.changes = paths
        .iter()
        .map(|path| Change::new(path, ChangeKind::Added))
        .collect();
    work
}

#[track_caller]
fn assert_rejected(result: Result<(), Rejection>, part: &str) {
    let reason = result.unwrap_err().to_string();
    assert!(reason.contains(part), "{reason:?} lacks {part:?}");
}
