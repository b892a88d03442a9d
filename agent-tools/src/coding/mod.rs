//! A coding agent, put together from this crate's parts: a directory and a model in, a confined agent out.
//!
//! ```no_run
//! use agent_core::testing::ScriptedProvider;
//! use agent_tools::coding::CodingPreset;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! // `agent-providers` has the real models.
//! let model = ScriptedProvider::new().say("They pass.");
//! let agent = CodingPreset::open("project")?.accept_container().agent(model)?;
//! println!("{}", agent.run("Make the tests pass.").await.text);
//! # Ok(()) }
//! ```
//!
//! [`CodingPreset`] only composes. Its settings are in [`defaults`], and [`Instructions`], [`write_todos`] and
//! [`ask_user`] work in any toolbox.

mod ask;
mod assembled;
pub mod defaults;
mod error;
mod instructions;
mod line;
mod preset;
mod sub_agents;
mod todos;
mod writable;

pub use ask::{Question, ask_user};
pub use assembled::Coding;
pub use error::CodingError;
pub use instructions::{Instructions, Skill, Skipped};
pub use preset::CodingPreset;
pub use todos::{Todo, TodoList, TodoStatus, write_todos};
