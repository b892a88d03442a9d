use std::time::Duration;

use test_support::Authority;

use crate::*;

#[test]
fn stored_settings_open_whole() {
    let stored = "timeout_ms = 15000\nmax_bytes = 2097152\nmax_chars = 64000\nmax_redirects = 5\n\
                  https_upgrade = true\nproxy_from_env = false\nuser_agent = 'mine'\nroot_certificates = []";
    assert_eq!(
        toml::from_str(stored),
        Ok(FetchSettings::default().with_user_agent("mine"))
    );
    assert_eq!(toml::from_str(""), Ok(FetchSettings::default()));
    assert!(
        toml::from_str::<FetchSettings>("timeout = 3")
            .unwrap_err()
            .to_string()
            .contains("timeout_ms")
    );
}

#[test]
fn settings_that_cannot_work_are_named_at_set_up() {
    for (settings, name) in [
        (patient().with_timeout(Duration::ZERO), "timeout_ms"),
        (patient().with_timeout(Duration::MAX), "timeout_ms"),
        (patient().with_max_bytes(0), "max_bytes"),
        (patient().with_max_chars(0), "max_chars"),
        (patient().with_user_agent("a\r\nb: c"), "user_agent"),
        (
            patient().with_root_certificate("roots.pem"),
            "root_certificates",
        ),
    ] {
        assert!(
            web_fetch(policy(), settings)
                .unwrap_err()
                .to_string()
                .contains(name),
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_certificate_saved_on_windows_is_trusted() {
    let authority = Authority::generate();
    let server = public()
        .tls(&authority, &["127.0.0.2"])
        .queue([Response::text("secure")]);
    let pem = format!("\u{feff}{}\r\n", authority.pem().replace('\n', "\r\n"));
    assert_eq!(
        page(
            &get(
                &tool(patient().with_root_certificate(pem)),
                &server.url("/")
            )
            .await
            .unwrap()
        ),
        "secure"
    );
}

#[tokio::test]
async fn an_http_url_is_fetched_as_given_as_the_description_says() {
    let tool = tool(patient().with_user_agent("mine"));
    let server = public().queue([Response::text("plain")]);
    let spec = tool.spec();
    assert!(spec.read_only && spec.description.contains("as given"));
    assert_eq!(spec.parameters["required"], json!(["url"]));
    assert_eq!(
        page(&get(&tool, &server.url("/a b?c=d#e")).await.unwrap()),
        "plain"
    );
    let seen = &server.requests()[0];
    assert_eq!(
        (&*seen.path, seen.header("user-agent")),
        ("/a%20b?c=d", Some("mine"))
    );
}
