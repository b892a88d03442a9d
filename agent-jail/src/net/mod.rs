//! Which hosts and addresses an agent may reach.
//!
//! A [`NetPolicy`] is plain data that judges names and addresses, and by default admits only the public
//! internet. A [`NetGuard`] joins it to a resolver and hands out only addresses that passed, so the
//! address checked is the address dialled. Web fetches and sandboxed commands go through the same guard.
//!
//! ```
//! use agent_jail::net::NetPolicy;
//!
//! let policy = NetPolicy::default().deny_host("*.example.net".parse()?);
//! assert!(policy.check_host("example.org", 443).is_ok());
//! assert_eq!(policy.check_host("ads.example.net", 443).unwrap_err().code(), "host_denied");
//! assert_eq!(policy.check_host("0x7f.1", 80).unwrap_err().code(), "blocked_loopback");
//! # Ok::<(), agent_jail::net::InvalidHostPattern>(())
//! ```

mod address;
mod blocked;
mod guard;
mod host;
mod policy;
#[cfg(feature = "process")]
pub(crate) mod proxy;
mod resolver;

pub use address::{AddressKind, SpecialRange, classify};
pub use blocked::{Blocked, Refusal};
pub use guard::{NetGuard, ResolveError};
pub use host::{HostPattern, InvalidHostPattern};
pub use ipnet::IpNet;
pub use policy::NetPolicy;
pub use resolver::{DnsResolver, Resolver};
