use agent_jail::net::NetPolicy;
use serde_json::json;

fn verdict(policy: &NetPolicy, host: &str) -> &'static str {
    policy
        .check_host(host, 443)
        .map_or_else(|blocked| blocked.code(), |()| "ok")
}

#[test]
fn a_refusal_names_the_range_and_an_exemption_opens_only_that() {
    let message = NetPolicy::default()
        .check_host("198.19.0.7", 443)
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("198.18.0.0/15") && !message.contains("198.19.0.7"),
        "{message}"
    );
    let policy = NetPolicy::default().exempt_range("198.18.0.0/15".parse().unwrap());
    assert_eq!(verdict(&policy, "198.19.0.7"), "ok");
    assert_eq!(verdict(&policy, "10.0.0.1"), "blocked_private");
}

#[test]
fn exempting_ipv6_does_not_open_the_ipv4_inside_it() {
    let policy = NetPolicy::default().exempt_range("::/0".parse().unwrap());
    assert_eq!(verdict(&policy, "fd00::1"), "ok");
    assert_eq!(verdict(&policy, "64:ff9b::10.0.0.1"), "blocked_private");
}

#[test]
fn allow_private_leaves_metadata_services_blocked() {
    let policy = NetPolicy::default().allow_private(true);
    for host in ["127.0.0.1", "::1", "10.0.0.1", "100.64.0.1", "fd00::1"] {
        assert_eq!(verdict(&policy, host), "ok", "{host}");
    }
    for host in [
        "169.254.169.254",
        "168.63.129.16",
        "100.100.100.200",
        "fd00:ec2::254",
        "fd00:ec2::23",
        "0.0.0.0",
    ] {
        assert!(verdict(&policy, host).starts_with("blocked_"), "{host}");
    }
}

#[test]
fn added_ranges_beat_exemptions_and_bind_embedded_addresses() {
    let policy = ["8.8.8.0/24", "10.1.0.0/16", "2600:64::/96"]
        .iter()
        .fold(NetPolicy::default(), |policy, range| {
            policy.block_range(range.parse().unwrap())
        })
        .exempt_range("10.0.0.0/8".parse().unwrap());
    for host in [
        "8.8.8.8",
        "::ffff:8.8.8.8",
        "64:ff9b::8.8.8.8",
        "2600:64::1.1.1.1",
    ] {
        assert_eq!(verdict(&policy, host), "blocked_reserved", "{host}");
    }
    assert_eq!(
        (verdict(&policy, "10.1.0.1"), verdict(&policy, "10.2.0.1")),
        ("blocked_private", "ok")
    );
}

#[test]
fn a_stored_policy_opens_whole() {
    let stored = json!({
        "allow_private": false,
        "exempt_ranges": ["10.1.0.0/16"],
        "blocked_ranges": ["8.8.8.0/24"],
        "allowed_hosts": ["*.example.org:443", "10.2.0.1"],
        "denied_hosts": ["ads.example.org"],
    });
    let policy: NetPolicy = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(serde_json::to_value(&policy).unwrap(), stored);
    assert_eq!(verdict(&policy, "docs.example.org"), "ok");
    assert_eq!(verdict(&policy, "ADS.example.org."), "host_denied");
    assert_eq!(verdict(&policy, "example.net"), "host_not_allowed");
    assert_eq!(verdict(&policy, "10.2.0.1"), "blocked_private");
}

#[test]
fn missing_keys_default_and_mistakes_are_errors() {
    let read = serde_json::from_value::<NetPolicy>;
    assert_eq!(read(json!({})).unwrap(), NetPolicy::default());
    assert_eq!(
        verdict(&read(json!({"allowed_hosts": []})).unwrap(), "example.org"),
        "host_not_allowed"
    );
    assert!(
        read(json!({"deny_hosts": []}))
            .unwrap_err()
            .to_string()
            .contains("denied_hosts")
    );
    assert!(
        read(json!({"denied_hosts": ["http://a"]}))
            .unwrap_err()
            .to_string()
            .contains("no scheme")
    );
}
