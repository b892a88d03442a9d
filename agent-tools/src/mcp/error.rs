use agent_jail::process::SandboxError;

/// Why a server could not be started. Whatever it quotes from the server is redacted and bounded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum McpError {
    /// The name would not make valid tool names.
    #[error("the MCP server name {0:?} must be 1 to 32 letters, digits or `-`")]
    InvalidName(String),
    /// The sandbox did not run the command.
    #[error("cannot run the MCP server `{server}`: {cause}")]
    #[non_exhaustive]
    Sandbox {
        /// The server's name.
        server: String,
        /// The sandbox's answer.
        cause: SandboxError,
    },
    /// The command ran, but gave no usable tools in time. It has been stopped.
    #[error("the MCP server `{server}` did not start: {reason}. {ending}")]
    #[non_exhaustive]
    Startup {
        /// The server's name.
        server: String,
        /// What went wrong.
        reason: String,
        /// How the process ended, the connections that it was refused, and its standard error.
        ending: String,
    },
    /// A server at a URL gave no usable tools in time, or its settings cannot work.
    #[error("cannot connect to the MCP server `{server}`: {reason}")]
    #[non_exhaustive]
    Connect {
        /// The server's name.
        server: String,
        /// What went wrong.
        reason: String,
    },
    /// A server at a URL wants credentials, or better ones.
    #[error("the MCP server `{server}` refused access: {reason}")]
    #[non_exhaustive]
    Unauthorized {
        /// The server's name.
        server: String,
        /// What the server, or the source of credentials, said.
        reason: String,
    },
}
