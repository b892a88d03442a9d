use agent_jail::net::{HostPattern, NetPolicy};
use proptest::prelude::*;

fn pattern(text: &str) -> HostPattern {
    text.parse().unwrap()
}

fn matches(text: &str, host: &str, port: u16) -> bool {
    NetPolicy::default()
        .allow_hosts([pattern(text)])
        .check_host(host, port)
        .is_ok()
}

#[test]
fn patterns_have_one_spelling() {
    for (text, canonical) in [
        ("Example.ORG.", "example.org"),
        ("*.bücher.example:443", "*.xn--bcher-kva.example:443"),
        ("0x7f.1:80", "127.0.0.1:80"),
        ("::1", "[::1]"),
        ("[::ffff:10.0.0.1]:22", "10.0.0.1:22"),
    ] {
        assert_eq!(serde_json::to_value(pattern(text)).unwrap(), canonical);
    }
}

#[test]
fn what_could_never_match_is_an_error() {
    let long = "a.".repeat(200);
    for text in [
        "",
        "*",
        "*.",
        "a.*.org",
        "*a.org",
        ".a.org",
        "https://a.org",
        "a.org/x",
        "a.org:",
        "a.org:0",
        "a.org:65536",
        "*.10.0.0.1",
        "10.0.0.0/8",
        "me@a.org",
        "a.org,b.org",
        " a.org",
        &long,
    ] {
        assert!(
            text.parse::<HostPattern>()
                .unwrap_err()
                .to_string()
                .contains("`*.example.org`"),
            "{text}"
        );
    }
}

#[test]
fn matching_is_by_whole_labels_and_port() {
    assert!(matches("a.org", "A.org.", 22) && matches("a.org:443", "a.org", 443));
    assert!(matches("*.a.org", "x.a.org", 80) && matches("*.a.org", "x.y.a.org", 80));
    assert!(!matches("a.org", "x.a.org", 80) && !matches("a.org:443", "a.org", 80));
    for host in ["a.org", "xa.org", "x.a.org.b.org"] {
        assert!(!matches("*.a.org", host, 80), "{host}");
    }
}

#[test]
fn a_pattern_covers_another_exactly_when_it_matches_all_of_its_hosts() {
    let texts = [
        "a", "b.a", "ba", "*.a", "*.b.a", "*.ba", "a:1", "b.a:1", "*.a:1", "*.a:2", "*.b.a:1",
    ];
    let hosts = ["a", "b.a", "c.a", "c.b.a", "ba", "c.ba"];
    for (wide, narrow) in texts
        .iter()
        .flat_map(|wide| texts.map(|narrow| (wide, narrow)))
    {
        let within = |host, port| !matches(narrow, host, port) || matches(wide, host, port);
        let expected = hosts
            .iter()
            .all(|host| (1..=3).all(|port| within(host, port)));
        assert_eq!(
            pattern(wide).covers(&pattern(narrow)),
            expected,
            "{wide} over {narrow}"
        );
    }
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 4000, ..crate::seeded() })]

    #[test]
    fn a_pattern_survives_being_stored(text in r"(\*\.)?[a-cA0-2xé.:%\[\]-]{0,9}") {
        if let Ok(parsed) = text.parse::<HostPattern>() {
            prop_assert_eq!(parsed.to_string().parse(), Ok(parsed));
        }
    }
}
