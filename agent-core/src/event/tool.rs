//! What a tool call is about, judged from its name and input.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The sort of work that a tool does, for choosing an icon or a filter. It is no basis for trust.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolKind {
    /// Runs a command.
    Shell,
    /// Reads a file or lists a directory.
    FileRead,
    /// Writes a whole file.
    FileWrite,
    /// Changes part of a file.
    Edit,
    /// Searches files or tools.
    Search,
    /// Searches or fetches from the web.
    Web,
    /// Belongs to an MCP server.
    Mcp,
    /// Starts or steers another agent.
    Task,
    /// None of these.
    #[default]
    #[serde(other)]
    Other,
}

/// For names that are not known exactly. The first row with a matching fragment wins.
const FRAGMENTS: [(ToolKind, &[&str]); 8] = [
    (ToolKind::Mcp, &["mcp"]),
    (
        ToolKind::Shell,
        &["bash", "shell", "exec", "command", "terminal", "run"],
    ),
    (ToolKind::Edit, &["edit", "patch"]),
    (ToolKind::FileWrite, &["write", "create_file"]),
    (ToolKind::FileRead, &["read", "cat", "open_file", "view"]),
    (ToolKind::Search, &["grep", "glob", "search", "find"]),
    (ToolKind::Web, &["web", "fetch", "http", "browse", "url"]),
    (ToolKind::Task, &["task", "agent", "spawn"]),
];

impl ToolKind {
    /// The kind of a tool: by exact name for this project's tools and those of Claude Code, Codex and
    /// Gemini CLI, and otherwise by the words in the name.
    pub fn of(name: &str) -> Self {
        match name {
            "run_command" | "run_shell" | "Bash" | "BashOutput" | "KillShell" | "shell"
            | "exec" | "exec_command" | "write_stdin" | "run_shell_command" => Self::Shell,
            "read_file" | "stat_file" | "list_dir" | "Read" | "LS" | "NotebookRead"
            | "view_image" | "list_directory" | "read_many_files" => Self::FileRead,
            "write_file" | "Write" => Self::FileWrite,
            "edit_file" | "multi_edit" | "Edit" | "MultiEdit" | "NotebookEdit" | "apply_patch"
            | "replace" => Self::Edit,
            "search_files" | "Grep" | "Glob" | "ToolSearch" | "tool_search" => Self::Search,
            "web_fetch" | "WebFetch" | "WebSearch" | "web_search" | "google_web_search" => {
                Self::Web
            }
            "Task" | "Agent" => Self::Task,
            "TodoWrite" | "TodoRead" | "TaskCreate" | "TaskUpdate" | "TaskList" | "TaskGet"
            | "write_todos" => Self::Other,
            _ => Self::guess(name),
        }
    }

    /// A fragment counts only at the start of a word, or `notification` would be a `cat`.
    fn guess(name: &str) -> Self {
        let bytes = name.as_bytes();
        let lower = name.to_ascii_lowercase();
        let starts_word = |at: usize| {
            at == 0 || !bytes[at - 1].is_ascii_alphabetic() || bytes[at].is_ascii_uppercase()
        };
        let occurs = |fragment: &&str| lower.match_indices(fragment).any(|(at, _)| starts_word(at));
        FRAGMENTS
            .iter()
            .find(|(_, row)| row.iter().any(occurs))
            .map_or(Self::Other, |(kind, _)| *kind)
    }
}

/// The part of a call's input that tells a person most.
pub(super) fn subject(input: &Value) -> Option<Cow<'_, str>> {
    const KEYS: [&str; 11] = [
        "command",
        "cmd",
        "file_path",
        "path",
        "pattern",
        "query",
        "url",
        "prompt",
        "description",
        "dir_path",
        "task",
    ];
    command_line(input).map(Cow::Owned).or_else(|| {
        let candidates = KEYS.iter().map(|key| &input[key]).chain([input]);
        candidates
            .filter_map(Value::as_str)
            .find(|text| !text.trim().is_empty())
            .map(Cow::Borrowed)
    })
}

/// A command given as words: either `command` with `args`, or a list in `command`.
fn command_line(input: &Value) -> Option<String> {
    let words: Vec<&str> = match (input.get("command")?, &input["args"]) {
        (Value::String(program), Value::Array(args)) => [program.as_str()]
            .into_iter()
            .chain(args.iter().filter_map(Value::as_str))
            .collect(),
        (Value::Array(words), _) => words.iter().filter_map(Value::as_str).collect(),
        _ => return None,
    };
    match words[..] {
        [] => None,
        [shell, "-c" | "-lc", script] if shell.ends_with("sh") => Some(script.to_owned()),
        _ => Some(words.join(" ")),
    }
}
