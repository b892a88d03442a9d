//! The rules, as plain data.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::address::{destinations, is_private, special_range};
use super::host::Host;
use super::{AddressKind, Blocked, HostPattern, SpecialRange};

/// Which hosts and addresses may be reached. The default admits any host at a public address.
///
/// A destination must pass both the host lists and the address rules: listing a host does not exempt its
/// address. Where rules disagree, the one that forbids wins.
///
/// The stored keys, all optional, are `allow_private`, `exempt_ranges`, `blocked_ranges`, `allowed_hosts`
/// and `denied_hosts`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetPolicy {
    allow_private: bool,
    exempt_ranges: Vec<IpNet>,
    blocked_ranges: Vec<IpNet>,
    #[serde(skip_serializing_if = "Option::is_none")]
    allowed_hosts: Option<Vec<HostPattern>>,
    denied_hosts: Vec<HostPattern>,
}

impl NetPolicy {
    /// Admits loopback, private, carrier-grade NAT and unique-local addresses. Link-local addresses and
    /// the metadata services of AWS, Google, Azure and Alibaba stay blocked. Prefer
    /// [`exempt_range`](Self::exempt_range).
    #[must_use]
    pub fn allow_private(mut self, allow: bool) -> Self {
        self.allow_private = allow;
        self
    }

    /// Admits this range although it is not public.
    #[must_use]
    pub fn exempt_range(mut self, range: IpNet) -> Self {
        self.exempt_ranges.push(range);
        self
    }

    /// Blocks this range too, such as the host's own public addresses or a site's NAT64 prefix.
    #[must_use]
    pub fn block_range(mut self, range: IpNet) -> Self {
        self.blocked_ranges.push(range);
        self
    }

    /// Admits only these hosts, and those of earlier calls. An empty list admits none.
    #[must_use]
    pub fn allow_hosts(mut self, patterns: impl IntoIterator<Item = HostPattern>) -> Self {
        self.allowed_hosts.get_or_insert_default().extend(patterns);
        self
    }

    /// Refuses the hosts that `pattern` matches.
    #[must_use]
    pub fn deny_host(mut self, pattern: HostPattern) -> Self {
        self.denied_hosts.push(pattern);
        self
    }

    /// Judges a host by the lists and, if it is an address in any spelling, by the address rules.
    ///
    /// A name is not resolved here: [`NetGuard::resolve`](super::NetGuard::resolve) judges its addresses.
    pub fn check_host(&self, host: &str, port: u16) -> Result<(), Blocked> {
        let host = Host::parse(host).ok_or(Blocked::InvalidHost)?;
        let is_on = |list: &[HostPattern]| list.iter().any(|pattern| pattern.matches(&host, port));
        if is_on(&self.denied_hosts) {
            return Err(Blocked::HostDenied);
        }
        if !self.allowed_hosts.as_deref().is_none_or(is_on) {
            return Err(Blocked::HostNotAllowed);
        }
        match host {
            Host::Address(address) => self.check_address(address),
            Host::Name(_) => Ok(()),
        }
    }

    /// Judges an address, and any IPv4 address that it carries.
    pub fn check_address(&self, address: IpAddr) -> Result<(), Blocked> {
        let range = self.added_range(address).or_else(|| {
            destinations(address)
                .find_map(|to| self.added_range(to).or_else(|| self.built_in_range(to)))
        });
        range.map_or(Ok(()), |range| Err(Blocked::Address { address, range }))
    }

    fn added_range(&self, address: IpAddr) -> Option<SpecialRange> {
        let net = *self
            .blocked_ranges
            .iter()
            .find(|net| net.contains(&address))?;
        Some(SpecialRange {
            net,
            kind: special_range(address).map_or(AddressKind::Reserved, |range| range.kind),
        })
    }

    fn built_in_range(&self, address: IpAddr) -> Option<SpecialRange> {
        let range = special_range(address)?;
        let admitted = self.exempt_ranges.iter().any(|net| net.contains(&address))
            || (self.allow_private && is_private(address, range.kind));
        (!admitted).then_some(range)
    }
}
