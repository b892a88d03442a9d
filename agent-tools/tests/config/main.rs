//! Tools chosen from configuration.

mod building;
mod reading;

use agent_jail::fs::Jail;
use agent_tools::config::ToolsConfig;
use tempfile::TempDir;

fn parse(text: &str) -> ToolsConfig {
    toml::from_str(text).unwrap()
}

fn project() -> (TempDir, Jail) {
    let dir = tempfile::tempdir().unwrap();
    let jail = Jail::open(dir.path()).unwrap();
    (dir, jail)
}
