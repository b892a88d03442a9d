//! What a refusal says.

use std::net::IpAddr;

use super::SpecialRange;

/// The rule that forbids a destination.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Blocked {
    /// The address is not public. The message names only the range, because a model reads it and should
    /// not learn the addresses of internal names.
    #[error("its address is in {}, which the network policy blocks; only the user can open that range", range.net)]
    #[non_exhaustive]
    Address {
        /// The address that was written or that the name resolved to.
        address: IpAddr,
        /// The range that it leads to.
        range: SpecialRange,
    },
    /// A deny pattern matches.
    #[error("it is on the network policy's list of denied hosts")]
    HostDenied,
    /// There is an allowlist, and nothing on it matches.
    #[error("that host and port are not on the allowlist; ask the user to add them")]
    HostNotAllowed,
    /// The text is neither a host name nor an address.
    #[error("it is not a valid host name or address")]
    InvalidHost,
}

impl Blocked {
    /// The stable code: one of [`AddressKind::code`](super::AddressKind::code), `host_denied`,
    /// `host_not_allowed` or `invalid_host`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Address { range, .. } => range.kind.code(),
            Self::HostDenied => "host_denied",
            Self::HostNotAllowed => "host_not_allowed",
            Self::InvalidHost => "invalid_host",
        }
    }
}

/// A connection that a sandboxed command asked for and was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{host}:{port} was refused ({}): {reason}", reason.code())]
#[non_exhaustive]
pub struct Refusal {
    /// The name or address asked for, in canonical form.
    pub host: String,
    /// The port asked for.
    pub port: u16,
    /// The rule that forbids it.
    pub reason: Blocked,
}
