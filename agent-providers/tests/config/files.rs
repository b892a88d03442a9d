//! Reading the file.

use agent_core::text::Secret;
use agent_providers::config::{Config, Engines};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::assert_says;

const FIRST_RELEASE: &str = include_str!("samples/v1.toml");

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Tools {
    enabled: Vec<String>,
}

fn sample() -> Config<Tools> {
    toml::from_str(FIRST_RELEASE).unwrap()
}

#[test]
fn a_file_of_the_first_release_still_means_the_same() {
    let written = toml::from_str::<Value>(FIRST_RELEASE).unwrap();
    let read = json!(sample());
    for (name, engine) in written["engines"].as_object().unwrap() {
        for (key, value) in engine.as_object().unwrap() {
            assert_eq!(&read["engines"][name][key], value, "{name}.{key}");
        }
    }
    let engines = Engines::builder(sample())
        .build(|_| Some(Secret::new("some-key")))
        .unwrap();
    assert_eq!(engines.default_engine().unwrap().tools().enabled, ["read"]);
}

#[test]
fn it_survives_being_written_and_nests_in_a_hosts_own_file() {
    #[derive(Deserialize)]
    struct Host {
        agents: Config<Tools>,
    }
    let host = json!({"port": 80, "agents": sample()}).to_string();
    assert_eq!(
        serde_json::from_str::<Host>(&host).unwrap().agents,
        sample()
    );
    assert_eq!(
        toml::from_str(&toml::to_string(&sample()).unwrap()),
        Ok(sample())
    );
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let saved = format!("\u{feff}{}", FIRST_RELEASE.replace('\n', " \r\n\r\n"));
    assert_eq!(toml::from_str(&saved), Ok(sample()));
}

#[test]
fn a_misspelt_key_or_value_is_named() {
    let cases = [
        (json!({"defualt": "a"}), "defualt"),
        (json!({"engines": {"a": {"modle": "m"}}}), "modle"),
        (
            json!({"engines": {"a": {"limits": {"max_turn": 1}}}}),
            "max_turn`",
        ),
        (
            json!({"engines": {"a": {"prices": {"m": {"input": 1, "output": 1, "cached": 1}}}}}),
            "cached`",
        ),
        (
            json!({"engines": {"a": {"tools": {"enabled": []}}}}),
            "enabled",
        ),
        (
            json!({"engines": {"a": {"preset": "antropic"}}}),
            "antropic",
        ),
        (json!({"engines": {"a": {"protocol": "grpc"}}}), "grpc"),
    ];
    for (file, name) in cases {
        assert_says(serde_json::from_value::<Config>(file).unwrap_err(), name);
    }
}

#[test]
fn the_spellings_of_the_vendors_sdks_are_read_too() {
    let read = |text| toml::from_str::<Config>(text).unwrap();
    assert_eq!(
        read("engines.a = { protocol = 'openai', base_url = 'u', api_key_env = 'K' }"),
        read("engines.a = { protocol = 'chat', url = 'u', key_env = 'K' }")
    );
}
