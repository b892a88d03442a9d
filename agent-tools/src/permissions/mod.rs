//! Permission rules as data: allow, ask or deny by tool, path, host or command.
//!
//! ```
//! use agent_core::{Toolbox, message::ToolCall};
//! use agent_jail::fs::Jail;
//! use agent_tools::files::FileTools;
//! use agent_tools::permissions::{Permissions, Rule, Rules};
//! use serde_json::json;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let project = tempfile::tempdir()?;
//! let jail = Jail::open(&project)?;
//! let rules = Rules::default().allow(Rule::write("./src")?).deny(Rule::write("*.lock")?);
//! let toolbox = Toolbox::new()
//!     .with_tools(FileTools::new(jail.clone()).all())?
//!     .with_policy("permissions", Permissions::new(rules, &jail));
//!
//! for path in ["src/main.rs", "src/deps.lock"] {
//!     toolbox.call(&ToolCall::new("write_file", json!({"path": path, "content": "x"}))).await;
//! }
//! assert!(project.path().join("src/main.rs").exists());
//! assert!(!project.path().join("src/deps.lock").exists());
//! # Ok(()) }
//! ```
//!
//! # What rules do not guarantee
//!
//! Rules judge what is asked for. A program that they allow can do whatever its sandbox lets it: `cargo test` runs code
//! that the agent wrote. It is the jail, the sandbox and the network policy that confine.

mod judge;
mod part;
mod paths;
mod policy;
mod prefix;
mod remembered;
mod routine;
mod rule;
mod rules;
mod shell;
mod workspace;

pub use policy::Permissions;
pub use remembered::Remembered;
pub use rule::{Rule, RuleError};
pub use rules::{Decision, Rules, RulesError};
