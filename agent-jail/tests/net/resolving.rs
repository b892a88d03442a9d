use std::net::IpAddr;

use agent_jail::net::{DnsResolver, NetGuard, NetPolicy, ResolveError};
use tokio::net::UdpSocket;

/// A guard whose DNS server gives every name these IPv4 and IPv6 addresses.
async fn guard_answering(addresses: &[&str]) -> NetGuard {
    let addresses: Vec<IpAddr> = addresses.iter().map(|address| address.parse().unwrap()).collect();
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let resolver = DnsResolver::with_server(socket.local_addr().unwrap());
    tokio::spawn(async move {
        let mut query = [0; 512];
        while let Ok((_, client)) = socket.recv_from(&mut query).await {
            socket.send_to(&answer(&query, &addresses), client).await.unwrap();
        }
    });
    NetGuard::new(NetPolicy::default().exempt_range("127.0.0.2/31".parse().unwrap())).with_resolver(resolver)
}

fn answer(query: &[u8], addresses: &[IpAddr]) -> Vec<u8> {
    let name_end = 12 + query[12..].iter().position(|&byte| byte == 0).unwrap();
    let wanted = query[name_end + 2];
    let records: Vec<_> = addresses
        .iter()
        .filter_map(|address| match (address, wanted) {
            (IpAddr::V4(v4), 1) => Some(v4.octets().to_vec()),
            (IpAddr::V6(v6), 28) => Some(v6.octets().to_vec()),
            _ => None,
        })
        .map(|data| [&[0xc0, 12, 0, wanted, 0, 1, 0, 0, 0, 0, 0, data.len() as u8], &data[..]].concat())
        .collect();
    let header = [query[0], query[1], 0x81, 0x80, 0, 1, 0, records.len() as u8, 0, 0, 0, 0];
    [&header, &query[12..name_end + 5], &records.concat()].concat()
}

#[tokio::test]
async fn admitted_answers_are_returned() {
    let mut addresses = guard_answering(&["127.0.0.2", "127.0.0.3"]).await.resolve("a.test").await.unwrap();
    addresses.sort();
    assert_eq!(addresses, [IpAddr::from([127, 0, 0, 2]), IpAddr::from([127, 0, 0, 3])]);
}

#[tokio::test]
async fn one_blocked_answer_of_either_family_refuses_the_name() {
    for blocked in ["127.0.0.1", "::1", "::ffff:127.0.0.1"] {
        let error = guard_answering(&["127.0.0.2", blocked]).await.resolve("a.test").await.unwrap_err();
        assert!(
            matches!(&error, ResolveError::Blocked(rule) if rule.code() == "blocked_loopback"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn literals_and_localhost_are_judged_without_the_server() {
    let guard = guard_answering(&[]).await;
    assert_eq!(guard.resolve("127.2").await.unwrap(), [IpAddr::from([127, 0, 0, 2])]);
    assert!(matches!(guard.resolve("127.1").await, Err(ResolveError::Blocked(_))));
    assert!(matches!(guard.resolve("localhost").await, Err(ResolveError::Blocked(_))));
    assert!(matches!(guard.resolve("a.test").await, Err(ResolveError::NotFound)));
}
