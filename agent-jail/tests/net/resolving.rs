use std::net::IpAddr;

use agent_jail::net::{DnsResolver, NetGuard, NetPolicy, ResolveError};
use tokio::net::UdpSocket;

/// A guard whose DNS server gives every name these IPv4 and IPv6 addresses.
async fn guard_answering(addresses: &[&str]) -> NetGuard {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let resolver = DnsResolver::with_server(socket.local_addr().unwrap());
    serve(socket, addresses);
    NetGuard::new(NetPolicy::default().exempt_range("127.0.0.2/31".parse().unwrap()))
        .with_resolver(resolver)
}

fn serve(socket: UdpSocket, addresses: &[&str]) {
    let addresses: Vec<IpAddr> = addresses
        .iter()
        .map(|address| address.parse().unwrap())
        .collect();
    tokio::spawn(async move {
        let mut query = [0; 512];
        while let Ok((_, client)) = socket.recv_from(&mut query).await {
            socket
                .send_to(&answer(&query, &addresses), client)
                .await
                .unwrap();
        }
    });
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
        .map(|data| {
            [
                &[0xc0, 12, 0, wanted, 0, 1, 0, 0, 0, 0, 0, data.len() as u8],
                &data[..],
            ]
            .concat()
        })
        .collect();
    let header = [
        query[0],
        query[1],
        0x81,
        0x80,
        0,
        1,
        0,
        records.len() as u8,
        0,
        0,
        0,
        0,
    ];
    [&header, &query[12..name_end + 5], &records.concat()].concat()
}

#[tokio::test]
async fn admitted_answers_are_returned() {
    let mut addresses = guard_answering(&["127.0.0.2", "127.0.0.3"])
        .await
        .resolve("a.test")
        .await
        .unwrap();
    addresses.sort();
    assert_eq!(
        addresses,
        [IpAddr::from([127, 0, 0, 2]), IpAddr::from([127, 0, 0, 3])]
    );
}

#[tokio::test]
async fn one_blocked_answer_of_either_family_refuses_the_name() {
    for blocked in ["127.0.0.1", "::1", "::ffff:127.0.0.1"] {
        let error = guard_answering(&["127.0.0.2", blocked])
            .await
            .resolve("a.test")
            .await
            .unwrap_err();
        assert!(
            matches!(&error, ResolveError::Blocked(rule) if rule.code() == "blocked_loopback"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn literals_and_localhost_are_judged_without_the_server() {
    let guard = guard_answering(&[]).await;
    assert_eq!(
        guard.resolve("127.2").await.unwrap(),
        [IpAddr::from([127, 0, 0, 2])]
    );
    assert!(matches!(
        guard.resolve("127.1").await,
        Err(ResolveError::Blocked(_))
    ));
    assert!(matches!(
        guard.resolve("localhost").await,
        Err(ResolveError::Blocked(_))
    ));
    assert!(matches!(
        guard.resolve("a.test").await,
        Err(ResolveError::NotFound)
    ));
}

/// Runs again with mounts of its own, where the system's files name a server and a host of the test's.
#[tokio::test]
#[ignore = "needs root, unshare and mount"]
async fn the_system_resolver_follows_resolv_conf_and_the_hosts_file() {
    if std::env::var_os("OWN_MOUNTS").is_some() {
        let guard =
            NetGuard::new(NetPolicy::default().exempt_range("127.0.0.2/31".parse().unwrap()));
        assert_eq!(
            guard.resolve("asked.test").await.unwrap(),
            [IpAddr::from([127, 0, 0, 2])]
        );
        assert_eq!(
            guard.resolve("listed.test").await.unwrap(),
            [IpAddr::from([127, 0, 0, 3])]
        );
        return assert!(matches!(
            guard.resolve("private.test").await,
            Err(ResolveError::Blocked(_))
        ));
    }
    // The file cannot name a port, so two runs at once differ by address.
    let server = format!("127.53.0.{}", std::process::id() % 250 + 1);
    serve(
        UdpSocket::bind((&*server, 53)).await.unwrap(),
        &["127.0.0.2"],
    );
    let etc = tempfile::tempdir().unwrap();
    std::fs::write(
        etc.path().join("resolv.conf"),
        format!("nameserver {server}\n"),
    )
    .unwrap();
    std::fs::write(
        etc.path().join("hosts"),
        "127.0.0.3 listed.test\n127.0.0.1 private.test\n",
    )
    .unwrap();
    let script =
        r#"for file in resolv.conf hosts; do mount --bind $file /etc/$file; done; exec "$0" "$@""#;
    let mut again = std::process::Command::new("unshare");
    again
        .args(["--mount", "sh", "-ec", script])
        .arg(std::env::current_exe().unwrap())
        .current_dir(&etc);
    again
        .args([
            "--ignored",
            "--exact",
            std::thread::current().name().unwrap(),
        ])
        .env("OWN_MOUNTS", "1");
    let output = tokio::task::spawn_blocking(move || again.output())
        .await
        .unwrap()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("1 passed"),
        "{output:?}"
    );
}
