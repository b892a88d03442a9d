//! The tools that a run has loaded. They are kept in its state, so they are stored, resumed and rewound with it.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::tool::{ToolError, ToolState};

/// Each tool has a key of its own, so that calls which run side by side all take effect.
const KEY_PREFIX: &str = "loaded_tool:";

/// When a tool was loaded and last wanted, on a clock that ticks at each search and each use.
#[derive(Serialize, Deserialize)]
struct Ticks {
    loaded: u64,
    wanted: u64,
}

/// The `most` tools that were last wanted, in the order that they were loaded.
pub(super) fn names(state: &ToolState, most: usize) -> Vec<String> {
    let mut tools = latest_first(state);
    tools.truncate(most);
    tools.sort_by(|one, other| (one.1.loaded, &one.0).cmp(&(other.1.loaded, &other.0)));
    tools.into_iter().map(|(name, _)| name).collect()
}

/// Loads the tools, and unloads those unwanted for longest until `most` are left.
pub(super) fn load(state: &ToolState, names: &[&str], most: usize) -> Result<(), ToolError> {
    let latest = latest_first(state).first().map_or(0, |it| it.1.wanted);
    let now = latest.saturating_add(1);
    for name in names {
        let loaded = state.get(&key(name)).map_or(now, |it: Ticks| it.loaded);
        let ticks = Ticks {
            loaded,
            wanted: now,
        };
        state.set(key(name), &ticks)?;
    }
    for (name, _) in latest_first(state).into_iter().skip(most) {
        state.remove(&key(&name));
    }
    Ok(())
}

fn latest_first(state: &ToolState) -> Vec<(String, Ticks)> {
    let mut tools: Vec<(_, Ticks)> = state.under(KEY_PREFIX);
    tools.sort_by_key(|(_, ticks)| Reverse(ticks.wanted));
    tools
}

fn key(name: &str) -> String {
    format!("{KEY_PREFIX}{name}")
}
