//! The policy applied at the moment of connecting.

use std::net::IpAddr;
use std::sync::Arc;
use std::{fmt, io};

use super::host::Host;
use super::{Blocked, DnsResolver, NetPolicy, Resolver};

/// A [`NetPolicy`] with the resolver whose answers it checks. Clones share both.
///
/// To guard a client of your own, call [`NetPolicy::check_host`], then dial only what
/// [`resolve`](Self::resolve) returns. Looking the name up a second time would let its owner swap the
/// answer after the check.
#[derive(Clone)]
pub struct NetGuard {
    policy: Arc<NetPolicy>,
    resolver: Arc<dyn Resolver>,
}

impl NetGuard {
    /// Applies `policy` to the answers of [`DnsResolver::system`].
    pub fn new(policy: NetPolicy) -> Self {
        Self {
            policy: Arc::new(policy),
            resolver: Arc::new(DnsResolver::system()),
        }
    }

    /// Replaces the resolver.
    #[must_use]
    pub fn with_resolver(self, resolver: impl Resolver + 'static) -> Self {
        Self {
            resolver: Arc::new(resolver),
            ..self
        }
    }

    /// Replaces the policy, and keeps the resolver.
    #[must_use]
    pub fn with_policy(self, policy: NetPolicy) -> Self {
        Self {
            policy: Arc::new(policy),
            ..self
        }
    }

    /// The rules in force.
    pub fn policy(&self) -> &NetPolicy {
        &self.policy
    }

    /// The addresses of `host`: at least one, and all admitted. One blocked answer refuses the host.
    pub async fn resolve(&self, host: &str) -> Result<Vec<IpAddr>, ResolveError> {
        let addresses = match Host::parse(host).ok_or(Blocked::InvalidHost)? {
            Host::Address(address) => vec![address],
            Host::Name(name) => self
                .resolver
                .lookup(&name)
                .await
                .map_err(ResolveError::Lookup)?,
        };
        addresses
            .iter()
            .try_for_each(|&address| self.policy.check_address(address))?;
        if addresses.is_empty() {
            Err(ResolveError::NotFound)
        } else {
            Ok(addresses)
        }
    }
}

impl Default for NetGuard {
    fn default() -> Self {
        Self::new(NetPolicy::default())
    }
}

impl From<NetPolicy> for NetGuard {
    fn from(policy: NetPolicy) -> Self {
        Self::new(policy)
    }
}

impl fmt::Debug for NetGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NetGuard")
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}

/// Why a host has no address that may be dialled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ResolveError {
    /// The policy forbids an answer.
    #[error(transparent)]
    Blocked(#[from] Blocked),
    /// The name has no address.
    #[error("no such host name")]
    NotFound,
    /// The resolver failed.
    #[error("the name lookup failed: {0}")]
    Lookup(io::Error),
}
