//! The `config` example.

mod support;

use serde_json::{Value, json};
use test_support::{Response, Server};

#[test]
fn with_no_task_it_lists_the_engines() {
    let output = support::example("config").output().unwrap();
    let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let mut tools: Vec<_> = lines
        .map(|line| line.unwrap()["tools"].to_string())
        .collect();
    tools.sort();
    assert_eq!(
        tools,
        [r#"["read_file","search_files","list_dir"]"#, "[]"],
        "{output:?}"
    );
}

#[test]
fn an_engine_from_a_file_does_a_task_with_its_tools() {
    let answer = json!({"choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}]});
    let (server, dir) = (
        Server::queue([Response::json(&answer)]),
        tempfile::tempdir().unwrap(),
    );
    let file = format!(
        "\u{feff}default = 'own'\r\n\r\n[engines.own]\r\nprotocol = 'chat'\r\nurl = '{}'\r\nmodel = 'm'\r\n\
         stream = false\r\ntools.enabled = ['read', 'teleport']\r\n",
        server.url("/v1")
    );
    std::fs::write(dir.path().join("agents.toml"), file).unwrap();

    let output = support::example("config")
        .args(["agents.toml", "Go."])
        .current_dir(&dir)
        .output()
        .unwrap();

    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "Done.\n",
        "{output:?}"
    );
    assert!(String::from_utf8_lossy(&output.stderr).contains("teleport"));
    assert_eq!(
        server.requests()[0].json()["tools"][0]["function"]["name"],
        "read_file"
    );
}

#[test]
fn a_faulty_file_is_named_by_its_line_and_not_quoted() {
    let key = "a-made-up-key-0123456789";
    for line in [
        format!("retries = '{key}'"),
        format!("tools.files.read_lines = '{key}'"),
        format!("key = {key}"),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("[engines.a]\n{line}\n")).unwrap();
        let output = support::example("config")
            .arg(file.path())
            .output()
            .unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && said.contains("line 2") && !said.contains(key),
            "{said}"
        );
    }
}
