use serde_json::json;

use crate::*;

#[test]
fn order_is_kept_and_repeats_are_dropped_under_any_name() {
    let config = parse(
        r#"enabled = ["webfetch", "bash", "edit", "write", "Read", "read_file", "x", "edit"]"#,
    );
    assert_eq!(
        config.names(),
        [
            "web_fetch",
            "run_command",
            "edit_file",
            "write_file",
            "read_file"
        ]
    );
}

#[test]
fn a_misspelt_key_is_named() {
    for (text, key, is_read) in [
        ("enable = []", "`enable`", true),
        (
            "files.read_line = 1",
            "`read_line`",
            cfg!(feature = "files"),
        ),
        ("command.allow = []", "`allow`", cfg!(feature = "command")),
        ("shell.timeout = 1", "`timeout`", cfg!(feature = "command")),
        ("fetch.timeout = 1", "`timeout`", cfg!(feature = "fetch")),
    ] {
        match toml::from_str::<ToolsConfig>(text) {
            Ok(_) => assert!(!is_read, "{text}"),
            Err(error) => assert!(is_read && error.message().contains(key), "{error}"),
        }
    }
}

#[test]
fn it_nests_in_a_hosts_file_and_survives_being_saved() {
    #[derive(serde::Deserialize)]
    struct Host {
        tools: ToolsConfig,
    }
    let saved_on_windows =
        "\u{feff}[tools]\r\n\r\nenabled = ['read']\r\n[tools.files]\r\nread_lines = 7\r\n";
    let config = toml::from_str::<Host>(saved_on_windows).unwrap().tools;
    let json = json!({"enabled": ["read"], "files": {"read_lines": 7}});
    assert_eq!(config, serde_json::from_value(json).unwrap());
    assert_ne!(config, ToolsConfig::new(["read"]));
    assert_eq!(config, parse(&toml::to_string(&config).unwrap()));
}

#[test]
fn a_key_pasted_into_a_field_of_another_type_is_not_quoted() {
    let error = toml::from_str::<ToolsConfig>("enabled = 'pasted-key-0123456789'")
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("expected a sequence") && !error.contains("pasted"),
        "{error}"
    );
}
