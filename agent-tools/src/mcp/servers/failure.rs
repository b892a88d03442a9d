//! Why one server of a group is missing.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_core::text::{Keep, Limit, Redactor, printable, truncate};

use crate::mcp::error::McpError;

const MAX_MESSAGE: Limit = Limit::Bytes(12_000);
/// Before each further try to start a server, in seconds.
const PAUSES: [u64; 4] = [1, 4, 15, 60];

/// A server that did not start. `Display` gives its name, the cause and the way forward, redacted and bounded.
#[derive(Debug, Clone)]
pub struct ServerFailure {
    name: String,
    message: String,
    error: Option<Arc<McpError>>,
}

pub(super) enum LaunchError {
    /// Nothing was run or contacted.
    NotTried(String),
    /// With what the user could do about it.
    Tried(Box<McpError>, String),
}

impl ServerFailure {
    pub(super) fn new(name: &str, prefix: &str, cause: LaunchError, redactor: &Redactor) -> Self {
        let (message, error) = match cause {
            LaunchError::NotTried(cause) => {
                let message = format!("the MCP server `{name}` was not started: {cause}");
                (message, None)
            }
            LaunchError::Tried(error, advice) => {
                let named =
                    error
                        .to_string()
                        .replacen(&format!("`{prefix}`"), &format!("`{name}`"), 1);
                (format!("{named}\n{advice}"), Some(error.into()))
            }
        };
        let message = redactor.redact(message.trim_end());
        let message = printable(&message);
        Self {
            name: name.into(),
            message: truncate(&message, MAX_MESSAGE, Keep::Middle)
                .text
                .into_owned(),
            error,
        }
    }

    /// The server's name, as it was configured.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What came of the attempt. There was none for an entry that is withheld or wrong.
    pub fn error(&self) -> Option<&McpError> {
        self.error.as_deref()
    }
}

impl fmt::Display for ServerFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for ServerFailure {}

impl LaunchError {
    pub fn not_tried(cause: impl ToString) -> Self {
        Self::NotTried(cause.to_string())
    }

    /// How long to wait before another try, if one is worth making after the `earlier` ones.
    pub fn pause(&self, earlier: usize) -> Option<Duration> {
        let Self::Tried(error, _) = self else {
            return None;
        };
        let seconds = match **error {
            McpError::Startup { .. } => PAUSES.get(earlier),
            // A network can come back at any time, and asking costs little.
            McpError::Connect { .. } => PAUSES.get(earlier).or(PAUSES.last()),
            // After a refusal of access, the user would be asked to sign in again and again.
            _ => None,
        };
        seconds.copied().map(Duration::from_secs)
    }
}
