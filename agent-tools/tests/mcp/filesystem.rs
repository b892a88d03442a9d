//! The real `@modelcontextprotocol/server-filesystem`, in a real sandbox.

use std::fs;
use std::path::{Path, PathBuf};

use agent_core::audit::MemorySink;
use agent_core::message::Image;
use agent_jail::process::{SandboxSpec, WorkspaceMode};

use crate::*;

const VERSION: &str = "2026.8.31";
const DOT_FILE: &[u8] =
    b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xFF\xFF\xFF,\0\0\0\0\x01\0\x01\0\0\x02\x02\x44\x01\0;";

fn prefix() -> PathBuf {
    let prefix = std::env::var_os("AGENT_TEST_NPM")
        .expect("AGENT_TEST_NPM names the npm prefix of the server");
    fs::canonicalize(prefix).unwrap()
}

/// A host and a server that is told it may use the workspace and `also`.
fn confined(spec: SandboxSpec, also: &[&Path]) -> (Host, McpServerBuilder) {
    let package = prefix().join("node_modules/@modelcontextprotocol/server-filesystem");
    let manifest: Value =
        serde_json::from_slice(&fs::read(package.join("package.json")).unwrap()).unwrap();
    assert_eq!(manifest["version"], VERSION);

    let dir = tempfile::tempdir().unwrap();
    let builder = Sandbox::builder(&Jail::open(dir.path()).unwrap()).spec(spec);
    let sandbox = builder
        .toolchains_from_env()
        .accept_baseline()
        .build()
        .unwrap();
    let node = sandbox.program("node", Trust::UserRuntime).unwrap();
    let command = Command::new(&node)
        .arg(package.join("dist/index.js"))
        .arg(".")
        .args(also);
    let server = McpServer::builder("fs", command).startup_timeout(PATIENCE);
    (
        Host {
            dir,
            sandbox,
            toolbox: Toolbox::new(),
        },
        server,
    )
}

fn with_packages() -> SandboxSpec {
    SandboxSpec::new().with_read_grant(prefix())
}

async fn call(host: &Host, tool: &str, arguments: Value) -> ToolResult {
    host.toolbox
        .call(&ToolCall::new(format!("fs__{tool}"), arguments))
        .await
}

#[tokio::test]
#[ignore = "needs Landlock, Node and the server under AGENT_TEST_NPM"]
async fn its_pictures_pass_through() {
    let (mut host, builder) = confined(with_packages(), &[]);
    let _server = host.start(builder).await;
    fs::write(host.dir.path().join("dot.gif"), DOT_FILE).unwrap();
    let result = call(&host, "read_media_file", json!({"path": "dot.gif"})).await;
    assert_eq!(
        result.images(),
        [Image::from_bytes(DOT_FILE).unwrap()],
        "{result:?}"
    );
}

#[tokio::test]
#[ignore = "needs Landlock, Node and the server under AGENT_TEST_NPM"]
async fn it_works_on_the_workspace_through_the_toolbox() {
    let ((mut host, builder), audit) = (confined(with_packages(), &[]), MemorySink::new());
    host.toolbox = Toolbox::new().with_audit(audit.clone());
    host.toolbox.redactor().register("open-sesame");
    let server = host.start(builder).await;
    assert!(
        host.toolbox.specs().len() > 10 && host.toolbox.specs().iter().all(|spec| !spec.read_only)
    );

    let written = call(
        &host,
        "write_file",
        json!({"path": "a.txt", "content": "é open-sesame"}),
    )
    .await;
    assert_eq!(
        fs::read_to_string(host.dir.path().join("a.txt"))
            .ok()
            .as_deref(),
        Some("é open-sesame"),
        "{written:?}"
    );
    assert_eq!(
        call(&host, "read_text_file", json!({"path": "a.txt"}))
            .await
            .text(),
        "é [REDACTED]"
    );
    assert_fails(
        &call(&host, "read_text_file", json!({"path": "b.txt"})).await,
        "tool_error",
        &["ENOENT"],
    );

    fs::write(host.dir.path().join("large"), "line\n".repeat(1 << 20)).unwrap();
    assert_fails(
        &call(&host, "read_text_file", json!({"path": "large"})).await,
        "too_large",
        &[],
    );
    assert_eq!(
        call(&host, "read_text_file", json!({"path": "large", "head": 1}))
            .await
            .text(),
        "line"
    );

    assert_eq!(audit.records().len(), 5);
    assert!(!format!("{:?}", audit.records()).contains("sesame"));
    server.shutdown().await;
}

#[tokio::test]
#[ignore = "needs Landlock, Node and the server under AGENT_TEST_NPM"]
async fn the_sandbox_holds_where_the_server_would_allow() {
    let outside = tempfile::tempdir().unwrap();
    let (shown, canary) = (outside.path().join("shown"), outside.path().join("canary"));
    fs::write(&shown, "shown").unwrap();
    fs::write(&canary, "feathers").unwrap();
    let spec = with_packages()
        .with_read_grant(&shown)
        .with_workspace_mode(WorkspaceMode::ReadOnly);
    let (mut host, builder) = confined(spec, &[outside.path()]);
    host.start(builder).await;

    assert_eq!(
        call(&host, "read_text_file", json!({"path": shown}))
            .await
            .text(),
        "shown"
    );
    assert_fails(
        &call(&host, "read_text_file", json!({"path": canary})).await,
        "tool_error",
        &[],
    );
    for path in [&shown, &host.dir.path().join("new")] {
        assert_fails(
            &call(&host, "write_file", json!({"path": path, "content": "x"})).await,
            "tool_error",
            &[],
        );
    }
    assert_eq!(fs::read_to_string(shown).unwrap(), "shown");
    assert!(!host.dir.path().join("new").exists());
}

#[tokio::test]
#[ignore = "needs Landlock, Node and the server under AGENT_TEST_NPM"]
async fn a_missing_grant_shows_in_the_error() {
    let (host, builder) = confined(SandboxSpec::new(), &[]);
    assert_says(
        &host.failure(builder).await,
        &["exited with code 1", "dist/index.js"],
    );
}
