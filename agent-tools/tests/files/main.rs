//! The file tools on real files, called through a toolbox as a model would call them.
#![cfg(feature = "files")]

mod approvals;
mod arguments;
mod batch;
mod bounds;
mod edit;
mod git;
mod list;
mod moving;
mod placeholders;
mod processes;
mod properties;
mod read;
mod review;
mod search;
mod secrets;
mod sub_agents;
mod undo;
mod write;

use std::fs;
use std::path::{Path, PathBuf};

use agent_core::Toolbox;
use agent_core::message::{ToolCall, ToolResult};
use agent_jail::fs::Jail;
use agent_tools::files::{FileLimits, FileTools};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A jail at `root` in a temporary folder, whose other content is outside it.
struct Project {
    dir: TempDir,
    root: PathBuf,
    files: FileTools,
    toolbox: Toolbox,
}

impl Project {
    fn new() -> Self {
        Self::with_limits(|_| {})
    }

    fn with_limits(adjust: impl FnOnce(&mut FileLimits)) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().join("root");
        fs::create_dir(&root).unwrap();
        let mut limits = FileLimits::default();
        adjust(&mut limits);
        let files = FileTools::with_limits(Jail::open(&root).unwrap(), limits);
        Self {
            toolbox: toolbox_of(&files),
            dir,
            root,
            files,
        }
    }

    fn put(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn link(&self, name: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.root.join(name)).unwrap();
    }

    fn fifo(&self, name: &str) {
        assert!(
            std::process::Command::new("mkfifo")
                .arg(self.root.join(name))
                .status()
                .unwrap()
                .success()
        );
    }

    fn bytes(&self, path: &str) -> Vec<u8> {
        fs::read(self.root.join(path)).unwrap()
    }

    fn text(&self, path: &str) -> String {
        String::from_utf8(self.bytes(path)).unwrap()
    }

    fn names(&self) -> Vec<String> {
        names_in(&self.root)
    }

    async fn call(&self, tool: &str, arguments: Value) -> ToolResult {
        self.toolbox.call(&ToolCall::new(tool, arguments)).await
    }

    async fn ok(&self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments).await;
        assert_eq!(result.error(), None, "{}", result.text());
        result.text().into()
    }

    async fn fails(&self, tool: &str, arguments: Value, code: &str) -> String {
        let result = self.call(tool, arguments).await;
        assert_eq!(
            result.error().map(|code| code.as_str()),
            Some(code),
            "{}",
            result.text()
        );
        result.text().into()
    }

    async fn read(&self, path: &str) -> String {
        self.ok("read_file", json!({"path": path})).await
    }

    async fn write(&self, path: &str, content: &str) -> String {
        self.ok("write_file", json!({"path": path, "content": content}))
            .await
    }
}

fn toolbox_of(files: &FileTools) -> Toolbox {
    let more = [files.delete_file(), files.move_file()];
    let tools = files.all().into_iter().chain(more);
    Toolbox::new().with_tools(tools).unwrap()
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "old_text": old, "new_text": new})
}

fn names_in(dir: &Path) -> Vec<String> {
    let mut names = Vec::from_iter(
        fs::read_dir(dir)
            .unwrap()
            .map(|it| it.unwrap().file_name().display().to_string()),
    );
    names.sort();
    names
}

/// Follows the cursor of `read_file` to the end, and puts the text together again.
async fn page_through(project: &Project, path: &str) -> String {
    let mut text = Vec::<String>::new();
    let mut line = 1;
    let mut column = 1;
    loop {
        let page = project
            .ok(
                "read_file",
                json!({"path": path, "start_line": line, "start_column": column}),
            )
            .await;
        for (number, content) in page.split('\n').filter_map(|line| line.split_once('\t')) {
            text.resize(number.parse().unwrap(), String::new());
            text.last_mut().unwrap().push_str(content);
        }
        let number_after = |key| {
            page.split_once(key)?
                .1
                .split([' ', ']'])
                .next()?
                .parse::<usize>()
                .ok()
        };
        let Some(next) = number_after("start_line=") else {
            return text.join("\n");
        };
        line = next;
        column = number_after("start_column=").unwrap_or(1);
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
