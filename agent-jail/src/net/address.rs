//! The table of addresses that are not the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use AddressKind::*;

/// Why an address is not part of the public internet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AddressKind {
    /// This machine.
    Loopback,
    /// An IPv4 private network.
    Private,
    /// Carrier-grade NAT, which overlay VPNs also use.
    Cgnat,
    /// The local link, where cloud metadata services live.
    LinkLocal,
    /// An IPv6 private network.
    UniqueLocal,
    /// A multicast group.
    Multicast,
    /// "This network", which most systems deliver to the machine itself.
    Unspecified,
    /// The IPv4 broadcast address.
    Broadcast,
    /// Any other special-purpose or unallocated range, or one that the policy added.
    Reserved,
}

impl AddressKind {
    /// The stable code, such as `blocked_loopback`.
    pub fn code(self) -> &'static str {
        match self {
            Loopback => "blocked_loopback",
            Private => "blocked_private",
            Cgnat => "blocked_cgnat",
            LinkLocal => "blocked_link_local",
            UniqueLocal => "blocked_unique_local",
            Multicast => "blocked_multicast",
            Unspecified => "blocked_unspecified",
            Broadcast => "blocked_broadcast",
            Reserved => "blocked_reserved",
        }
    }
}

/// A range of addresses that is not public.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SpecialRange {
    /// The addresses.
    pub net: IpNet,
    /// What they are for.
    pub kind: AddressKind,
}

/// The special range that `address` leads to, or `None` if it is public. It never touches the network.
///
/// An IPv4 address carried inside an IPv6 one (mapped, NAT64 or ISATAP) is judged as IPv4.
pub fn classify(address: IpAddr) -> Option<SpecialRange> {
    destinations(address).find_map(special_range)
}

/// Every address that a packet for `address` may arrive at.
pub(super) fn destinations(address: IpAddr) -> impl Iterator<Item = IpAddr> {
    let (outer, inner) = match address {
        IpAddr::V4(_) => (Some(address), None),
        IpAddr::V6(v6) => {
            let [.., a, b, c, d] = v6.octets();
            let inner = IpAddr::from([a, b, c, d]);
            match v6.segments() {
                [0, 0, 0, 0, 0, 0xffff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..] => (None, Some(inner)),
                // ISATAP, with either value of the universal and group bits.
                [.., flags, 0x5efe, _, _] if flags & !0x0300 == 0 => (Some(address), Some(inner)),
                _ => (Some(address), None),
            }
        }
    };
    outer.into_iter().chain(inner)
}

pub(super) fn special_range(address: IpAddr) -> Option<SpecialRange> {
    SPECIAL
        .iter()
        .find(|range| range.net.contains(&address))
        .copied()
}

/// Whether `address` is on this machine or its private networks, and is no cloud's metadata service.
pub(super) fn is_private(address: IpAddr, kind: AddressKind) -> bool {
    const METADATA: [SpecialRange; 3] = [
        v4([100, 100, 100, 200], 32, Cgnat),          // Alibaba
        v6(starting(0xfd00, 0xec2), 32, UniqueLocal), // AWS, which serves credentials at more than one address
        v6(
            Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254),
            128,
            UniqueLocal,
        ), // Google
    ];
    matches!(kind, Loopback | Private | Cgnat | UniqueLocal)
        && !METADATA.iter().any(|range| range.net.contains(&address))
}

/// The first match wins, so a range comes before any that contains it.
const SPECIAL: &[SpecialRange] = &[
    v4([0, 0, 0, 0], 8, Unspecified),
    v4([10, 0, 0, 0], 8, Private),
    v4([100, 64, 0, 0], 10, Cgnat),
    v4([127, 0, 0, 0], 8, Loopback),
    v4([168, 63, 129, 16], 32, Reserved), // Azure's host agent
    v4([169, 254, 0, 0], 16, LinkLocal),
    v4([172, 16, 0, 0], 12, Private),
    v4([192, 0, 0, 0], 24, Reserved),   // protocol assignments
    v4([192, 0, 2, 0], 24, Reserved),   // documentation
    v4([192, 88, 99, 0], 24, Reserved), // 6to4 relays
    v4([192, 168, 0, 0], 16, Private),
    v4([198, 18, 0, 0], 15, Reserved), // benchmarking, and the made-up answers of some VPNs
    v4([198, 51, 100, 0], 24, Reserved), // documentation
    v4([203, 0, 113, 0], 24, Reserved), // documentation
    v4([224, 0, 0, 0], 4, Multicast),
    v4([255, 255, 255, 255], 32, Broadcast),
    v4([240, 0, 0, 0], 4, Reserved),
    v6(Ipv6Addr::UNSPECIFIED, 128, Unspecified),
    v6(Ipv6Addr::LOCALHOST, 128, Loopback),
    v6(starting(0xfc00, 0), 7, UniqueLocal),
    v6(starting(0xfe80, 0), 10, LinkLocal),
    v6(starting(0xff00, 0), 8, Multicast),
    v6(starting(0x2001, 0), 23, Reserved), // protocol assignments, Teredo among them
    v6(starting(0x2001, 0xdb8), 32, Reserved), // documentation
    v6(starting(0x2002, 0), 16, Reserved), // 6to4
    v6(starting(0x3fff, 0), 20, Reserved), // documentation
    // All that lies outside 2000::/3, the only block allocated for global use.
    v6(starting(0, 0), 3, Reserved),
    v6(starting(0x4000, 0), 2, Reserved),
    v6(starting(0x8000, 0), 1, Reserved),
];

const fn v4([a, b, c, d]: [u8; 4], prefix: u8, kind: AddressKind) -> SpecialRange {
    SpecialRange {
        net: IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), prefix)),
        kind,
    }
}

const fn v6(first: Ipv6Addr, prefix: u8, kind: AddressKind) -> SpecialRange {
    SpecialRange {
        net: IpNet::V6(Ipv6Net::new_assert(first, prefix)),
        kind,
    }
}

const fn starting(a: u16, b: u16) -> Ipv6Addr {
    Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0)
}
