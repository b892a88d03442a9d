//! Every name that `enabled` accepts, whichever cargo features are on.

use std::collections::HashSet;
use std::fmt;

#[derive(PartialEq)]
pub(super) struct Known {
    pub name: &'static str,
    alias: Option<&'static str>,
    pub feature: &'static str,
}

const KNOWN: [Known; 10] = [
    Known {
        name: "read_file",
        alias: Some("read"),
        feature: "files",
    },
    Known {
        name: "write_file",
        alias: Some("write"),
        feature: "files",
    },
    Known {
        name: "edit_file",
        alias: Some("edit"),
        feature: "files",
    },
    Known {
        name: "multi_edit",
        alias: None,
        feature: "files",
    },
    Known {
        name: "search_files",
        alias: None,
        feature: "files",
    },
    Known {
        name: "list_dir",
        alias: None,
        feature: "files",
    },
    Known {
        name: "stat_file",
        alias: None,
        feature: "files",
    },
    Known {
        name: "run_command",
        alias: Some("bash"),
        feature: "command",
    },
    Known {
        name: "run_shell",
        alias: None,
        feature: "command",
    },
    Known {
        name: "web_fetch",
        alias: Some("webfetch"),
        feature: "fetch",
    },
];

/// Something in a [`ToolsConfig`](super::ToolsConfig) that was passed over. Show it to whoever wrote the file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// No tool has this name.
    UnknownTool(String),
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::UnknownTool(name) = self;
        let known = KNOWN.map(|tool| tool.name).join(", ");
        write!(
            f,
            "{name:?} in `enabled` is not a tool and was left out; the tools are {known}"
        )
    }
}

pub(super) fn known(enabled: &[String]) -> Vec<&'static Known> {
    let mut tools = Vec::new();
    for tool in enabled.iter().filter_map(|name| find(name)) {
        if !tools.contains(&tool) {
            tools.push(tool);
        }
    }
    tools
}

pub(super) fn warnings(enabled: &[String]) -> Vec<Warning> {
    let mut seen = HashSet::new();
    let unknown = enabled
        .iter()
        .filter(|name| find(name).is_none() && seen.insert(*name));
    unknown.cloned().map(Warning::UnknownTool).collect()
}

/// Other agents write `Read` and `WebFetch`, so case does not matter.
fn find(name: &str) -> Option<&'static Known> {
    let matches = |spelling: &str| spelling.eq_ignore_ascii_case(name.trim());
    KNOWN
        .iter()
        .find(|tool| matches(tool.name) || tool.alias.is_some_and(matches))
}
