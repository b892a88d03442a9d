//! The `chat` example, driven by a script and by a person at a terminal.

mod model;
mod piped;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
mod watched;

use std::path::{Path, PathBuf};
use std::process::Command;

use test_support::Server;

/// A workspace, with room beside it for the state.
struct Folders(tempfile::TempDir);

impl Folders {
    fn new(files: &[(&str, &str)]) -> Self {
        let folders = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(folders.project()).unwrap();
        for (path, text) in files {
            std::fs::write(folders.project().join(path), text).unwrap();
        }
        folders
    }

    fn project(&self) -> PathBuf {
        self.0.path().join("project")
    }

    fn beside(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, path: &str) -> Option<String> {
        std::fs::read_to_string(self.project().join(path)).ok()
    }

    fn chat(&self, server: &Server) -> Command {
        chat("openai", "gpt-4o-mini", &server.url("/v1"), &self.project())
    }

    fn lasting_chat(&self, server: &Server) -> Command {
        let mut command = self.chat(server);
        command
            .arg("--yes")
            .arg("--state")
            .arg(self.beside("state"));
        command
    }
}

fn chat(provider: &str, model: &str, url: &str, dir: &Path) -> Command {
    let mut command = support::example("chat");
    command.args(["--provider", provider, "--model", model, "--base-url", url]);
    command.current_dir(dir);
    command
}

/// Sets the title and the clipboard, clears the screen, returns the carriage and reverses the text.
const HOSTILE: &str = "A\x1b]0;title\x07B\x1b]52;c;eA==\x1b\\C\u{9b}2JD\rE\u{202e}F\x08";

fn assert_harmless(shown: &str) {
    let is_obeyed = |c: char| c.is_control() && !"\n\t".contains(c) || c == '\u{202e}';
    assert!(!shown.contains(is_obeyed), "{shown:?}");
}
