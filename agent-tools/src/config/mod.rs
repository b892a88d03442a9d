//! Tools chosen in a host's own TOML, YAML or JSON.
//!
//! The file says which tools there are and what their limits are. What they may reach comes from the host:
//! a jail and, for the tools that need them, a sandbox and a network policy.
//!
//! ```
//! # #[cfg(feature = "files")] {
//! use agent_core::Toolbox;
//! use agent_jail::fs::Jail;
//! use agent_tools::config::ToolsConfig;
//!
//! let config: ToolsConfig = toml::from_str(
//!     r#"
//!     enabled = ["read", "edit", "read_file", "teleport"]
//!     files.read_lines = 500
//!     "#,
//! )?;
//! let project = tempfile::tempdir()?;
//! let tools = config.builder(&Jail::open(project.path())?).build()?;
//! assert!(tools.warnings()[0].to_string().contains("teleport"));
//!
//! let toolbox = Toolbox::new().with_tools(tools)?;
//! assert!(toolbox.specs().iter().map(|spec| &spec.name).eq(["read_file", "edit_file"]));
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod names;

use agent_core::text::without_values;
use agent_jail::fs::Jail;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

pub use builder::{Tools, ToolsBuilder, ToolsError};
pub use names::Warning;

/// Which tools an agent has, and their settings. The default has none, which means text-only mode.
///
/// | key | holds |
/// |---|---|
/// | `enabled` | Tool names, in the order that the model sees them. Repeats are dropped. |
/// | `files` | The `FileLimits` of the file tools. |
/// | `command` | The `CommandSettings` of `run_command`, with the programs that it may run. |
/// | `shell` | The `ShellSettings` of `run_shell`. |
/// | `fetch` | The `FetchSettings` of `web_fetch`. |
///
/// `read`, `write`, `edit`, `bash` and `webfetch` stand for `read_file`, `write_file`, `edit_file`,
/// `run_command` (which takes a list of arguments and starts no shell) and `web_fetch`.
///
/// Any other key is an error that names it. The table of a cargo feature that is off is kept unread, so one
/// file serves every build.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ToolsConfig {
    #[serde(deserialize_with = "quoting_no_value")]
    tables: Tables,
}

fn quoting_no_value<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Tables, D::Error> {
    Tables::deserialize(deserializer)
        .map_err(|error| D::Error::custom(without_values(&error.to_string())))
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(
    rename = "ToolsConfig",
    expecting = "struct ToolsConfig",
    default,
    deny_unknown_fields
)]
struct Tables {
    enabled: Vec<String>,
    #[cfg(feature = "files")]
    files: crate::files::FileLimits,
    #[cfg(not(feature = "files"))]
    files: agent_core::message::JsonObject,
    #[cfg(feature = "command")]
    command: crate::command::CommandSettings,
    #[cfg(not(feature = "command"))]
    command: agent_core::message::JsonObject,
    #[cfg(feature = "command")]
    shell: crate::command::ShellSettings,
    #[cfg(not(feature = "command"))]
    shell: agent_core::message::JsonObject,
    #[cfg(feature = "fetch")]
    fetch: crate::fetch::FetchSettings,
    #[cfg(not(feature = "fetch"))]
    fetch: agent_core::message::JsonObject,
}

impl ToolsConfig {
    /// These tools, with the default settings.
    pub fn new(enabled: impl IntoIterator<Item: Into<String>>) -> Self {
        let enabled = enabled.into_iter().map(Into::into).collect();
        Self {
            tables: Tables {
                enabled,
                ..Tables::default()
            },
        }
    }

    /// The known tools in `enabled`, in order, each once and under its own name.
    pub fn names(&self) -> Vec<&'static str> {
        names::known(&self.tables.enabled)
            .iter()
            .map(|tool| tool.name)
            .collect()
    }

    /// Whether a tool that runs programs is enabled, so that the builder must be given a sandbox.
    pub fn needs_sandbox(&self) -> bool {
        names::known(&self.tables.enabled)
            .iter()
            .any(|tool| tool.feature == "command")
    }

    /// Starts to build the tools, for the files of `jail`.
    pub fn builder(&self, jail: &Jail) -> ToolsBuilder<'_> {
        ToolsBuilder::new(&self.tables, jail)
    }
}
