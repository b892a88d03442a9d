//! A throwaway Temporal development server on loopback.
#![allow(dead_code, reason = "each program that includes this uses a part")]

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_core::Store;
use agent_core::store::{LogId, MemoryStore};
use agent_durable::temporal::{Client, Error, Server};
use tempfile::TempDir;
use temporalio_client::{ClientOptions, Connection, ConnectionOptions, Url};

use crate::port::free_port;

/// The server would otherwise ask its makers for the latest version.
const OPTIONS: &str = "--headless --ip 127.0.0.1 --log-level error --db-filename temporal.db \
    --sqlite-pragma journal_mode=wal --sqlite-pragma synchronous=off \
    --dynamic-config-value frontend.enableServerVersionCheck=false";

/// It stops when this is dropped, or when this process dies.
#[derive(Debug)]
pub struct Temporal {
    folder: TempDir,
    port: u16,
    /// Kills the server once its input is closed.
    watchdog: Option<Child>,
}

impl Temporal {
    pub async fn start() -> Self {
        let mut server = Self {
            folder: tempfile::tempdir().unwrap(),
            port: free_port(),
            watchdog: None,
        };
        server.resume().await;
        server
    }

    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Its identity stands in histories in place of the host's name.
    pub fn server(&self) -> Server {
        Server::new(self.address(), "default").with_identity("test")
    }

    /// The SDK's own client, for what an operator would do with Temporal's tools.
    pub async fn connection(&self) -> temporalio_client::Client {
        let options = ConnectionOptions::new(Url::parse(&self.address()).unwrap());
        let connection = Connection::connect(options.build()).await.unwrap();
        temporalio_client::Client::new(connection, ClientOptions::new("default").build()).unwrap()
    }

    pub async fn client(&self, store: Arc<dyn Store>) -> Client {
        Client::connect(self.server(), store).await.unwrap()
    }

    /// Kills the server with SIGKILL.
    pub fn crash(&mut self) {
        if let Some(mut watchdog) = self.watchdog.take() {
            // Waiting closes its input first.
            let _ = watchdog.wait();
        }
    }

    /// Starts the server on the same port and data, and waits until it answers.
    pub async fn resume(&mut self) {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let program = std::env::split_paths(&path)
            .map(|folder| folder.join("temporal"))
            .find(|program| program.is_file())
            .expect("this needs `temporal` on PATH; conda-forge has it as `temporalio-cli`");
        let log = self.folder.path().join("server.log");
        let watchdog = Command::new("/bin/sh")
            .args([
                "-c",
                r#""$0" server start-dev "$@" & read _; kill -9 $!; wait"#,
            ])
            .arg(program)
            .args(OPTIONS.split_whitespace())
            .args(["--port", &self.port.to_string()])
            .current_dir(&self.folder)
            .env_clear()
            .env("HOME", self.folder.path())
            .env("TEMPORAL_VERSION_CHECK_DISABLED", "1")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(File::create(&log).unwrap())
            .spawn();
        self.watchdog = Some(watchdog.unwrap());
        let started = Instant::now();
        while !self.answers().await {
            assert!(
                started.elapsed() < Duration::from_secs(300),
                "{}",
                fs::read_to_string(&log).unwrap()
            );
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn answers(&self) -> bool {
        let store = Arc::new(MemoryStore::new());
        let Ok(client) = Client::connect(self.server(), store).await else {
            return false;
        };
        let state = client.handle(LogId::new("none", "none")).state().await;
        matches!(state, Err(Error::NoRun(_)))
    }

    /// Whether `text` is anywhere in the server's database or its log.
    pub fn holds(&self, text: &str) -> bool {
        let files = fs::read_dir(&self.folder)
            .unwrap()
            .map(|file| file.unwrap().path());
        let mut contents = files.filter_map(|file| fs::read(file).ok());
        contents.any(|content| String::from_utf8_lossy(&content).contains(text))
    }
}

impl Drop for Temporal {
    fn drop(&mut self) {
        self.crash();
    }
}
