//! A list of servers, and where it may come from.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use agent_jail::process::{Reach, ReachError};
use rustix::fs::{Mode, OFlags};

use super::entry::ServerEntry;
use super::variables::Variables;
use super::{document, fields, names};

/// Some clients keep their history in the same file.
const MAX_FILE_BYTES: usize = 64 << 20;

/// The servers to start, for [`McpServers::builder`](crate::mcp::McpServers::builder).
///
/// A bad entry is no error here. It is kept, and fails by name when the others start.
#[derive(Debug, Clone, Default)]
pub struct McpConfig {
    entries: Vec<ServerEntry>,
}

/// Why no server could be read from a configuration. It quotes no value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum McpConfigError {
    /// The file is missing, is no regular file, or may not be read.
    #[error("cannot read the MCP servers in {}: {cause}", path.display())]
    #[non_exhaustive]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// The system's answer.
        cause: io::Error,
    },
    /// The text is wrong.
    #[error("{reason}")]
    #[non_exhaustive]
    Invalid {
        /// What is wrong, and where.
        reason: String,
    },
}

fn invalid(reason: String) -> McpConfigError {
    McpConfigError::Invalid { reason }
}

impl McpConfig {
    /// No servers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a file of up to 64 MiB. This blocks.
    ///
    /// `reach` is the agent's [`Sandbox`](agent_jail::process::Sandbox), or its [`Jail`](agent_jail::fs::Jail) if it
    /// runs no commands. If the file or a link on the way to it lies there, or it has a second hard link, its entries
    /// are withheld: nothing is run or contacted for one until the host [trusts](Self::trust) it.
    pub fn read(
        path: impl AsRef<Path>,
        reach: impl Into<Reach>,
        variables: &Variables,
    ) -> Result<Self, McpConfigError> {
        let path = path.as_ref();
        let unreadable = |cause| McpConfigError::Unreadable {
            path: path.into(),
            cause,
        };
        let (file, exposure) = match reach.into().open_outside(path) {
            Ok(file) => (file, None),
            Err(ReachError::Io(cause)) => return Err(unreadable(cause)),
            Err(exposure) => (open_regular(path).map_err(unreadable)?, Some(exposure)),
        };
        let mut bytes = Vec::new();
        let mut file = file.take(MAX_FILE_BYTES as u64 + 1);
        file.read_to_end(&mut bytes).map_err(unreadable)?;
        let mut config = Self::parse(bytes, variables)
            .map_err(|error| invalid(format!("{}: {error}", path.display())))?;
        if let Some(exposure) = exposure {
            let reason = format!("it comes from {}, and {exposure}", path.display());
            for entry in &mut config.entries {
                entry.withheld_because = Some(reason.clone());
                entry.is_from_workspace = matches!(exposure, ReachError::Within { .. });
            }
        }
        Ok(config)
    }

    /// Reads JSON that the host trusts. For a file, use [`read`](Self::read).
    pub fn parse(json: impl AsRef<[u8]>, variables: &Variables) -> Result<Self, McpConfigError> {
        if json.as_ref().len() > MAX_FILE_BYTES {
            let cause = "a configuration may have 64 MiB";
            return Err(invalid(cause.into()));
        }
        let text = document::plain_json(json.as_ref()).map_err(invalid)?;
        let servers = document::servers(&text).map_err(invalid)?;
        let entry = |(name, json)| fields::entry(name, json, variables);
        Ok(servers.into_iter().map(entry).collect())
    }

    /// Adds a server, which takes the place of an earlier one of that name.
    #[must_use]
    pub fn with_server(mut self, entry: ServerEntry) -> Self {
        self.entries.push(entry);
        self
    }

    /// Adds each server of `later`. One that is withheld takes no other's place.
    #[must_use]
    pub fn merge(mut self, later: Self) -> Self {
        self.entries.extend(later.entries);
        self
    }

    /// Shows `is_trusted` each withheld entry, and lets those start for which it returns true.
    ///
    /// Such an entry can run any program in its sandbox, read the package of any script that it names, and send the
    /// [variables](ServerEntry::variables) that it names to its URL. The agent may have written it, so judge
    /// [what it says](ServerEntry::json) and not only its name.
    #[must_use]
    pub fn trust(mut self, mut is_trusted: impl FnMut(&ServerEntry) -> bool) -> Self {
        for entry in &mut self.entries {
            if entry.is_withheld() && is_trusted(entry) {
                entry.withheld_because = None;
            }
        }
        self
    }

    /// Every entry, disabled and withheld ones included. Those of one file are in the order of their names.
    pub fn entries(&self) -> &[ServerEntry] {
        &self.entries
    }

    /// The entries that count, each with the name that begins its tools' names.
    pub(in crate::mcp) fn into_enabled(self) -> Vec<(String, ServerEntry)> {
        let mut seen = HashSet::new();
        let mut entries = self.entries;
        entries.reverse();
        entries.retain(|entry| entry.is_withheld() || seen.insert(entry.name().to_owned()));
        entries.retain(|entry| !entry.is_disabled);
        entries.reverse();
        let prefix = |entry: &ServerEntry| names::prefix(entry.name(), &seen);
        entries.into_iter().map(|it| (prefix(&it), it)).collect()
    }
}

impl FromIterator<ServerEntry> for McpConfig {
    fn from_iter<I: IntoIterator<Item = ServerEntry>>(entries: I) -> Self {
        Self {
            entries: entries.into_iter().collect(),
        }
    }
}

/// Does not wait on a pipe that was put in the file's place.
fn open_regular(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    match file.metadata()?.is_file() {
        true => Ok(file),
        false => Err(io::Error::other("it is not a regular file")),
    }
}
