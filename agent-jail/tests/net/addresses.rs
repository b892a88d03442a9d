use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use agent_jail::net::{NetPolicy, classify};
use proptest::prelude::*;

fn verdict(address: IpAddr) -> &'static str {
    classify(address).map_or("public", |range| {
        range.kind.code().strip_prefix("blocked_").unwrap()
    })
}

/// The whole address space in order: each verdict holds from its address up to the next one's.
const IPV4: &str = "
    0.0.0.0 unspecified         1.0.0.0 public
    10.0.0.0 private            11.0.0.0 public
    100.64.0.0 cgnat            100.128.0.0 public
    127.0.0.0 loopback          128.0.0.0 public
    168.63.129.16 reserved      168.63.129.17 public
    169.254.0.0 link_local      169.255.0.0 public
    172.16.0.0 private          172.32.0.0 public
    192.0.0.0 reserved          192.0.1.0 public
    192.0.2.0 reserved          192.0.3.0 public
    192.88.99.0 reserved        192.88.100.0 public
    192.168.0.0 private         192.169.0.0 public
    198.18.0.0 reserved         198.20.0.0 public
    198.51.100.0 reserved       198.51.101.0 public
    203.0.113.0 reserved        203.0.114.0 public
    224.0.0.0 multicast         240.0.0.0 reserved      255.255.255.255 broadcast";
const IPV6: &str = "
    :: unspecified              ::1 loopback            ::2 reserved
    2000:: public
    2001:: reserved             2001:200:: public
    2001:db8:: reserved         2001:db9:: public
    2002:: reserved             2003:: public
    3fff:: reserved             3fff:1000:: public
    4000:: reserved             8000:: reserved
    fc00:: unique_local         fe00:: reserved
    fe80:: link_local           fec0:: reserved         ff00:: multicast";

#[test]
fn both_edges_of_every_range() {
    let before = |address: &str| match address.parse().unwrap() {
        IpAddr::V4(v4) => IpAddr::from(Ipv4Addr::from_bits(v4.to_bits().wrapping_sub(1))),
        IpAddr::V6(v6) => IpAddr::from(Ipv6Addr::from_bits(v6.to_bits().wrapping_sub(1))),
    };
    for space in [IPV4, IPV6] {
        let words: Vec<_> = space.split_whitespace().collect();
        for (row, next) in words.chunks(2).zip(words.chunks(2).cycle().skip(1)) {
            for edge in [row[0].parse().unwrap(), before(next[0])] {
                assert_eq!(verdict(edge), row[1], "{edge}");
            }
        }
    }
}

#[test]
fn tunnels_and_translations_that_hide_their_destination_are_refused() {
    for address in [
        "::8.8.8.8",
        "::ffff:0:8.8.8.8",
        "64:ff9b:1::8.8.8.8",
        "2002:808:808::",
        "100::1",
        "5f00::1",
    ] {
        assert_eq!(verdict(address.parse().unwrap()), "reserved", "{address}");
    }
    assert_eq!(verdict("fe80::5efe:8.8.8.8".parse().unwrap()), "link_local");
}

#[test]
fn every_spelling_is_judged_as_its_address() {
    let code = |host| {
        NetPolicy::default()
            .check_host(host, 80)
            .unwrap_err()
            .code()
    };
    for host in [
        "2130706433",
        "0x7f.1",
        "127.1",
        "0177.0.0.1",
        "0x7F000001",
        "127.0.0.1.",
        "１２７。０。０。１",
        "%31%32%37.1",
        "::1",
        "[::1]",
        "[0:0:0:0:0:0:0:1]",
        "[::ffff:7f00:1]",
        "::1%lo",
    ] {
        assert_eq!(code(host), "blocked_loopback", "{host}");
    }
    for host in ["fe80::1%eth0", "[fe80::1%25eth0]", "[::ffff:169.254.0.1%1]"] {
        assert_eq!(code(host), "blocked_link_local", "{host}");
    }
    assert_eq!(code("0"), "blocked_unspecified");
    for host in ["", ".", "127.0.0.1..", "1.2.3.4.5", "a b", "[::1", "a/b"] {
        assert_eq!(code(host), "invalid_host", "{host}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn embedded_ipv4_is_judged_as_ipv4(bits: u32) {
        let v4 = Ipv4Addr::from_bits(bits);
        for prefix in ["::ffff:", "64:ff9b::", "2600::5efe:", "2600::200:5efe:"] {
            prop_assert_eq!(classify(format!("{prefix}{v4}").parse().unwrap()), classify(v4.into()));
        }
    }
}
