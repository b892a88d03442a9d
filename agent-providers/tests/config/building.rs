//! What is checked at construction. Nothing here sends a request.

use agent_core::testing::ScriptedProvider;
use agent_providers::config::ConfigError;
use serde_json::json;
use test_support::Server;

use crate::*;

#[test]
fn one_engine_that_cannot_work_fails_them_all_with_the_fix() {
    let cases = [
        ("", "give a `preset`"),
        ("protocol = 'ollama'", "give the server's `url`"),
        ("preset = 'azure'", "give the server's `url`"),
        ("preset = 'ollama'\nurl = ' '", "give the server's `url`"),
        ("preset = 'ollama'\nurl = 'localhost:11434'", "http://"),
        (
            "preset = 'openai'",
            "set the environment variable OPENAI_API_KEY",
        ),
        (
            "preset = 'anthropic'",
            "set the environment variable ANTHROPIC_API_KEY",
        ),
        (
            "preset = 'ollama'\nkey_env = 'UNSET'",
            "set the environment variable UNSET",
        ),
        (
            "preset = 'ollama'\nkey_env = 'BLANK'",
            "set the environment variable BLANK",
        ),
        (
            "preset = 'ollama'\nheaders_env.x-pass = 'UNSET'",
            "set the environment variable UNSET",
        ),
        (
            "preset = 'ollama'\nkey_env = 'BLANK'\nkeyless = true",
            "remove one of the two",
        ),
        (
            "preset = 'ollama'\nprotocol = 'chat'",
            "give only one of the two",
        ),
        (
            "preset = 'ollama'\nidle_timeout_seconds = 0",
            "`idle_timeout_seconds`",
        ),
        (
            "preset = 'ollama'\nconnect_timeout_seconds = nan",
            "`connect_timeout_seconds`",
        ),
        (
            "preset = 'ollama'\nfallback = ['nobody']",
            "`nobody` is not a declared engine",
        ),
        ("preset = 'ollama'\nfallback = ['faulty']", "use `retries`"),
        (
            "preset = 'ollama'\nfallback = ['sound']",
            "`sound` needs a `model`",
        ),
    ];
    for (keys, fix) in cases {
        let text =
            format!("default = 'sound'\nengines.sound.preset = 'ollama'\n[engines.faulty]\n{keys}");
        let error = build(&text, &[("BLANK", " ")]).unwrap_err();
        assert_says(&error, "engine `faulty`");
        assert_says(&error, fix);
    }
    assert_eq!(build("", &[]).unwrap_err(), ConfigError::NoEngines);
}

#[test]
fn the_status_lists_what_was_built_without_asking_a_server() {
    let server = Server::queue([]);
    let text = format!("default = 'real'\n{}model = 'm'", engine("real", &server));
    let engines = builder(&text)
        .provider("fake", ScriptedProvider::new())
        .build(|_| None)
        .unwrap();
    let [fake, real] = &engines.status()[..] else {
        panic!("{engines:?}")
    };
    assert_eq!(
        (
            fake.name.as_str(),
            fake.test_double,
            fake.is_default,
            fake.protocol
        ),
        ("fake", true, false, None)
    );
    let url = server.url("/v1/chat/completions");
    assert_eq!(
        json!(real),
        json!({"name": "real", "is_default": true, "protocol": "chat", "url": url, "model": "m", "test_double": false})
    );
    assert_eq!(server.connections(), 0);
}

#[test]
fn the_default_is_the_one_named_or_the_only_one() {
    let a = "engines.a.preset = 'ollama'\n";
    let b = "engines.b.preset = 'vllm'\n";
    let default = |text: &str| {
        Ok::<_, ConfigError>(build(text, &[])?.default_engine()?.status().name.clone())
    };
    assert_eq!(default(a).unwrap(), "a");
    assert_eq!(default(&format!("default = 'b'\n{a}{b}")).unwrap(), "b");
    assert_eq!(default(&format!("{a}{b}")), Err(ConfigError::NoDefault));
    let misspelt = build(&format!("default = 'c'\n{a}{b}"), &[]).unwrap_err();
    assert_says(misspelt, "no engine `c`; the engines are: a, b");
}

#[test]
fn the_default_never_answers_from_a_test_double() {
    let with_fake = |text| {
        builder(text)
            .provider("fake", ScriptedProvider::new())
            .build(|_| None)
    };
    let behind_a_real_one = "default = 'a'\nengines.a = { preset = 'ollama', fallback = ['fake'] }";
    for text in [
        "default = 'fake'",
        "default = 'fake'\nengines.fake.retries = 1",
        behind_a_real_one,
    ] {
        assert!(
            matches!(
                with_fake(text),
                Err(ConfigError::DefaultIsTestDouble { .. })
            ),
            "{text}"
        );
    }
    let alone = with_fake("").unwrap();
    assert_eq!(alone.default_engine().unwrap_err(), ConfigError::NoDefault);
    assert!(alone.get("fake").is_ok());
}

#[test]
fn a_server_setting_that_a_hosts_provider_would_ignore_is_refused() {
    for keys in [
        "url = 'http://127.0.0.1'",
        "stream = false",
        "lacks = ['tools']",
        "key_env = 'K'",
    ] {
        let engines =
            builder(&format!("[engines.own]\n{keys}")).provider("own", ScriptedProvider::new());
        assert_says(
            engines.build(|_| None).unwrap_err(),
            "remove the settings that describe a server",
        );
    }
}
