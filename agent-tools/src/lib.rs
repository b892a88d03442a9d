//! Tools that let an agent work in a jailed directory. Each one joins an [`agent_core::Toolbox`].
//!
//! | module | feature | gives |
//! |---|---|---|
//! | `files` | `files`, the default | Tools that read, search, change, move and delete files, with undo. |
//! | `rewind` | `files` | Checkpoints, to take back what file tools, commands and jobs did. |
//! | `command` | `command` | `run_command` and `run_shell`, in a kernel sandbox. |
//! | `fetch` | `fetch` | `web_fetch`, under a network policy. |
//! | `mcp` | `mcp`, `mcp-http` | The tools of MCP servers, in a sandbox or over HTTP. |
//! | `mcp_server` | `mcp-server`, `mcp-server-http` | Any toolbox as an MCP server, on stdio or as an HTTP service. |
//! | `permissions` | `permissions` | Rules that allow, ask or deny by tool, path, host or command. |
//! | `coding` | `coding` | A coding agent, put together from these parts. |
//! | `acp` | `acp` | Any conversation as an editor's agent, over the Agent Client Protocol. |
//! | [`config`] | | Tools chosen in a configuration file. |
//! | [`protocol`] | | A toolbox as JSON requests and replies. |
//!
//! ```
//! # #[cfg(not(feature = "files"))] fn main() {}
//! # #[cfg(feature = "files")]
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use agent_core::{Agent, Toolbox, testing::ScriptedProvider};
//! use agent_jail::fs::Jail;
//! use agent_tools::files::FileTools;
//!
//! let project = tempfile::tempdir()?;
//! std::fs::write(project.path().join("notes.txt"), "Feed teh cat.\r\n")?;
//! let files = FileTools::new(Jail::open(project.path())?);
//!
//! // `agent-providers` has the real models.
//! let edit = serde_json::json!({"path": "notes.txt", "old_text": "teh", "new_text": "the"});
//! let model = ScriptedProvider::new().call("edit_file", edit).say("Fixed.");
//! let agent = Agent::new(model).with_toolbox(Toolbox::new().with_tools(files.all())?);
//!
//! assert!(agent.run("Fix the typo.").await.status.is_ok());
//! assert_eq!(std::fs::read_to_string(project.path().join("notes.txt"))?, "Feed the cat.\r\n");
//! # Ok(()) }
//! ```
//!
//! # What this crate does not guarantee
//!
//! - An edit is applied exactly, but may be the wrong edit. A rewind restores files, and nothing that was sent or committed.
//! - `multi_edit` restores every file after a failure, but not after the host is killed half way.
//! - The allowlist of `run_command` is no confinement, since a listed program can start others. The sandbox is.
//! - A file, a page or a command's output can hold text that steers the model, and a fetched URL can carry data out.
#![forbid(unsafe_code)]

#[cfg(feature = "acp")]
pub mod acp;
#[cfg(any(feature = "command", feature = "files"))]
mod activity;
#[cfg(any(feature = "command", feature = "fetch", feature = "files"))]
mod arguments;
#[cfg(feature = "coding")]
pub mod coding;
#[cfg(feature = "command")]
pub mod command;
pub mod config;
#[cfg(feature = "fetch")]
pub mod fetch;
#[cfg(feature = "files")]
pub mod files;
#[cfg(any(feature = "fetch", feature = "mcp-http"))]
mod guarded_http;
#[cfg(any(feature = "mcp", feature = "mcp-server"))]
mod json_rpc;
#[cfg(any(
    feature = "command",
    feature = "fetch",
    feature = "files",
    feature = "mcp",
    feature = "mcp-server"
))]
mod lock;
#[cfg(feature = "mcp")]
pub mod mcp;
#[cfg(feature = "mcp-server")]
pub mod mcp_server;
#[cfg(any(feature = "command", feature = "files"))]
mod own_thread;
#[cfg(feature = "permissions")]
pub mod permissions;
#[cfg(any(feature = "command", feature = "files"))]
mod place;
pub mod protocol;
#[cfg(any(feature = "mcp", feature = "mcp-server"))]
mod quiet;
#[cfg(feature = "files")]
pub mod rewind;
#[cfg(any(feature = "command", feature = "files"))]
mod stand_ins;
