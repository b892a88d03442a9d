//! Hosts in canonical form, and patterns over them.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_NAME_BYTES: usize = 253;

/// A host with one spelling, so that no other spelling slips past a list.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Host {
    /// Lower-case ASCII, without a final dot.
    Name(String),
    Address(IpAddr),
}

impl Host {
    /// Reads a host as browsers do (`127.1`, `0x7f.1`, IDNA), and also IPv6 with a zone or no brackets.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let bare = text
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
            .unwrap_or(text);
        if let Ok(address) = bare
            .split_once('%')
            .map_or(bare, |(address, _zone)| address)
            .parse::<Ipv6Addr>()
        {
            return Some(Self::Address(address.to_canonical()));
        }
        match url::Host::parse(text).ok()? {
            url::Host::Ipv4(address) => Some(Self::Address(address.into())),
            url::Host::Ipv6(address) => Some(Self::Address(address.to_canonical())),
            url::Host::Domain(name) => {
                let name = name.strip_suffix('.').unwrap_or(&name);
                let is_label = |label: &str| {
                    !label.is_empty()
                        && label
                            .bytes()
                            .all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
                };
                (name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label))
                    .then(|| Self::Name(name.into()))
            }
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// Splits `host:port`, leaving an IPv6 address whole. `None` if the port is not a number from 1 to 65535.
pub(super) fn split_port(text: &str) -> Option<(&str, Option<u16>)> {
    match text.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
            Some((host, Some(port.parse().ok().filter(|&port| port != 0)?)))
        }
        _ => Some((text, None)),
    }
}

/// A host or all the subdomains of one, on one port or on any.
///
/// | pattern | matches |
/// |---|---|
/// | `example.org` | that name, on any port |
/// | `example.org:443` | that name, on that port |
/// | `*.example.org` | names below it at any depth, but not `example.org` itself |
/// | `192.0.2.1`, `[2001:db8::1]:443` | that address when it is written as one, in any spelling |
///
/// Case and a final dot make no difference. It is stored as its text.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    host: Host,
    subdomains: bool,
    port: Option<u16>,
}

impl HostPattern {
    /// Whether this pattern matches everything that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let same = self.host == other.host && self.subdomains == other.subdomains;
        (same || self.is_above(&other.host)) && (self.port.is_none() || self.port == other.port)
    }

    pub(super) fn matches(&self, host: &Host, port: u16) -> bool {
        let same = !self.subdomains && self.host == *host;
        (same || self.is_above(host)) && self.port.is_none_or(|own| own == port)
    }

    fn is_above(&self, host: &Host) -> bool {
        let (Host::Name(parent), Host::Name(name)) = (&self.host, host) else {
            return false;
        };
        self.subdomains
            && name
                .strip_suffix(parent)
                .is_some_and(|labels| labels.ends_with('.'))
    }
}

impl FromStr for HostPattern {
    type Err = InvalidHostPattern;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let invalid = || InvalidHostPattern(text.into());
        let (host, port) = split_port(text).ok_or_else(invalid)?;
        let parent = host.strip_prefix("*.");
        match Host::parse(parent.unwrap_or(host)).ok_or_else(invalid)? {
            Host::Address(_) if parent.is_some() => Err(invalid()),
            host => Ok(Self {
                host,
                subdomains: parent.is_some(),
                port,
            }),
        }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}",
            if self.subdomains { "*." } else { "" },
            self.host
        )?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl TryFrom<String> for HostPattern {
    type Error = InvalidHostPattern;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

/// Text that is not a [`HostPattern`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a host pattern: write `example.org`, `*.example.org` or `example.org:443`, \
     with no scheme or path"
)]
pub struct InvalidHostPattern(String);
