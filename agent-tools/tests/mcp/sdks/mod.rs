//! Servers written with the official SDKs, each on both transports.

use std::io::{BufRead, BufReader};
use std::process::{self, Child, Stdio};

use crate::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp/sdks");

struct Sdk {
    program: String,
    script: String,
    /// The last argument.
    version: &'static str,
    node_path: String,
}

impl Sdk {
    fn typescript(version: &'static str) -> Self {
        Self {
            program: variable("AGENT_TEST_NODE"),
            script: format!("{FOLDER}/server.cjs"),
            version,
            node_path: variable("AGENT_TEST_NPM") + "/node_modules",
        }
    }

    fn python(interpreter: &str) -> Self {
        Self {
            program: variable(interpreter),
            script: format!("{FOLDER}/server.py"),
            version: "",
            node_path: String::new(),
        }
    }

    async fn on_pipes(&self) -> (Host, McpServer) {
        let mut host = Host::new();
        let env = host.sandbox.program("env", Trust::System).unwrap();
        let command = Command::new(&env)
            .args([&*self.program, &self.script, "stdio", "0", self.version])
            .env("NODE_PATH", &self.node_path);
        let builder = McpServer::builder("mock", command).startup_timeout(PATIENCE);
        let server = host.start(builder.resources().reconnect()).await;
        (host, server)
    }

    async fn on_http(&self, mode: &str) -> (Host, McpServer, Listener) {
        let mut host = Host::new();
        let listener = self.listen(&host, mode, "0").await;
        let builder = remote::at_url(format!("http://127.0.0.1:{}/mcp", listener.port));
        let server = host.connect(builder.resources().reconnect()).await;
        (host, server, listener)
    }

    async fn listen(&self, host: &Host, mode: &str, port: &str) -> Listener {
        let mut child = process::Command::new(&self.program)
            .args([&self.script, mode, port, self.version])
            .env_clear()
            .env("NODE_PATH", &self.node_path)
            .current_dir(host.dir.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let port = tokio::task::spawn_blocking(move || lines.next().unwrap().unwrap());
        Listener {
            port: port.await.unwrap(),
            child,
        }
    }

    async fn check_pipes(&self) -> Host {
        let (host, server) = self.on_pipes().await;
        check_features(&host, &server).await;
        check_crash(&host).await;
        check_sum(&host).await;
        assert_eq!(host.count_in_log("crash"), 1);
        host
    }

    /// The restarted server knows no session.
    async fn check_http(&self, mode: &str) -> (Host, Listener) {
        let (host, server, first) = self.on_http(mode).await;
        check_features(&host, &server).await;
        check_crash(&host).await;
        let port = first.port.clone();
        drop(first);
        let second = self.listen(&host, mode, &port).await;
        check_sum(&host).await;
        eventually(|| !offers(&server, "extra")).await;
        assert_eq!(host.count_in_log("crash"), 1);
        (host, second)
    }
}

struct Listener {
    child: Child,
    port: String,
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} must be set"))
}

async fn check_sum(host: &Host) {
    let result = host.call("add", json!({"a": 20, "b": 22})).await;
    assert_says(result.text(), &["sum", "42"]);
    assert_eq!(result.text().matches("42").count(), 1, "{result:?}");
}

async fn check_features(host: &Host, server: &McpServer) {
    check_sum(host).await;
    assert!(host.call("add", json!({"a": "x"})).await.error().is_some());

    let list = host.call("list_resources", json!({})).await;
    assert_says(
        list.text(),
        &["Resources:\nnote://fixed", "Templates:\nnote://by/{name}"],
    );
    let note = host
        .call("read_resource", json!({"uri": "note://by/ada"}))
        .await;
    assert_eq!(note.text(), "[note://by/ada]\nby ada");

    host.call("grow", json!({})).await;
    eventually(|| offers(server, "extra")).await;
}

async fn check_crash(host: &Host) {
    let result = host.call("crash", json!({})).await;
    assert_fails(&result, "mcp_closed", &["may have taken effect"]);
}

async fn check_progress_and_cancellation(host: &Host) {
    assert_eq!(host.progress_of("count").await, "[1/2] half\n");
    tokio::select! {
        result = host.call("wait", json!({})) => panic!("{result:?}"),
        () = eventually(|| host.count_in_log("waiting") == 1) => {}
    }
    eventually(|| host.count_in_log("cancelled") == 1).await;
}

async fn check_all(sdk: Sdk, http_mode: &str) {
    check_progress_and_cancellation(&sdk.check_pipes().await).await;
    let (host, _listener) = sdk.check_http(http_mode).await;
    check_progress_and_cancellation(&host).await;
}

#[tokio::test]
#[ignore = "needs AGENT_TEST_NODE, and the SDK under AGENT_TEST_NPM"]
async fn typescript_1() {
    check_all(Sdk::typescript("1"), "http").await;
}

#[tokio::test]
#[ignore = "needs AGENT_TEST_NODE, and the SDK under AGENT_TEST_NPM"]
async fn typescript_2() {
    check_all(Sdk::typescript("2"), "http").await;
}

#[tokio::test]
#[ignore = "needs AGENT_TEST_MCP_PYTHON"]
async fn python_2() {
    check_all(Sdk::python("AGENT_TEST_MCP_PYTHON"), "sessions").await;
}

#[tokio::test]
#[ignore = "needs AGENT_TEST_OLD_MCP_PYTHON"]
async fn python_1_9_3() {
    let sdk = Sdk::python("AGENT_TEST_OLD_MCP_PYTHON");
    check_progress_and_cancellation(&sdk.check_pipes().await).await;
    sdk.check_http("sessions").await;

    // One unknown request would end this server for all of its clients.
    let (host, _server, _listener) = sdk.on_http("stateless").await;
    check_sum(&host).await;
}
