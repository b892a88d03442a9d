//! The settings that hold on every transport.

use std::time::Duration;

/// What an MCP server says of itself, and how it treats calls.
#[derive(Debug, Clone)]
pub struct Server {
    pub(super) name: String,
    pub(super) version: String,
    pub(super) instructions: Option<String>,
    pub(super) max_message_bytes: usize,
    pub(super) max_calls: u16,
    pub(super) ordering_timeout: Duration,
    pub(super) takes_client_approvals: bool,
}

impl Server {
    /// A server that gives clients this name and version.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            version: version.into(),
            instructions: None,
            max_message_bytes: 64 << 20,
            max_calls: 64,
            ordering_timeout: Duration::from_millis(250),
            takes_client_approvals: false,
        }
    }

    /// Sets advice on using the tools, which a client may add to its prompt.
    #[must_use]
    pub fn with_instructions(mut self, instructions: impl Into<String>) -> Self {
        self.instructions = Some(instructions.into());
        self
    }

    /// Sets the size past which a client's message is refused. The default is 64 MiB.
    #[must_use]
    pub fn with_max_message_bytes(mut self, bytes: usize) -> Self {
        self.max_message_bytes = bytes;
        self
    }

    /// Sets how many calls one client may have unanswered, from 1 to 65,535. The default is 64.
    ///
    /// On a stream, a further request waits. Over HTTP it gets an error.
    #[must_use]
    pub fn with_max_calls(mut self, calls: usize) -> Self {
        self.max_calls = u16::try_from(calls.max(1)).unwrap_or(u16::MAX);
        self
    }

    /// Sets how long a running call holds back its client's later calls, unless both only read. The default is 250 ms.
    ///
    /// So quick calls that are sent together take effect in order, and a long command stalls nothing.
    /// [`Duration::MAX`] keeps the order however long a call takes.
    #[must_use]
    pub fn with_ordering_timeout(mut self, timeout: Duration) -> Self {
        self.ordering_timeout = timeout;
        self
    }

    /// Puts a call that needs a person to the client's user, if the client offers elicitation.
    ///
    /// This trusts the client to ask: it could as well answer by itself. By default such a call is denied.
    #[must_use]
    pub fn with_client_approvals(mut self) -> Self {
        self.takes_client_approvals = true;
        self
    }
}
