//! A throwaway Postgres server on loopback.
#![allow(dead_code, reason = "each program that includes this uses a part")]

use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use tempfile::TempDir;

use crate::port::free_port;

/// Postgres refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

/// It stops when this is dropped, or when this process dies. Every method blocks.
#[derive(Debug)]
pub struct Postgres {
    programs: PathBuf,
    folder: TempDir,
    port: u16,
    /// Stops the server and removes its folder once its input is closed.
    watchdog: Child,
}

impl Postgres {
    /// A server whose superuser `postgres` needs no password.
    pub fn start() -> Self {
        Self::start_with("", &[])
    }

    /// A server with more lines in `postgresql.conf`, and with these files, by name and content, in its data folder.
    pub fn start_with(settings: &str, files: &[(&str, &str)]) -> Self {
        let programs = programs();
        let folder = tempfile::tempdir().unwrap();
        hand_over(folder.path(), 0o700);
        let watchdog = command("/bin/sh", folder.path())
            .args(["-c", r#"read _; "$0" stop -m immediate; rm -r "$PGDATA""#])
            .arg(programs.join("pg_ctl"))
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let server = Self {
            programs,
            folder,
            port: free_port(),
            watchdog,
        };
        server.run(
            "initdb",
            "--no-sync --auth=trust --username=postgres --encoding=UTF8 --locale=C",
        );
        let settings = format!(
            "listen_addresses = '127.0.0.1'\nport = {}\nunix_socket_directories = ''\n{settings}\n",
            server.port
        );
        for (name, content) in [("postgresql.conf", &*settings)].iter().chain(files) {
            let path = server.folder.path().join(name);
            fs::write(&path, content).unwrap();
            hand_over(&path, 0o600);
        }
        server.resume();
        server
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }

    /// Stops the server with no checkpoint, so that it has to recover from its log.
    pub fn crash(&self) {
        self.run("pg_ctl", "stop --mode=immediate");
    }

    /// Starts the server on the same port, and waits until it takes connections.
    pub fn resume(&self) {
        self.run("pg_ctl", "start --log=server.log --timeout=300");
    }

    pub fn restart(&self) {
        self.crash();
        self.resume();
    }

    fn run(&self, program: &str, arguments: &str) {
        let output = command(self.programs.join(program), self.folder.path())
            .args(arguments.split(' '))
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{program} {arguments}: {}{}",
            String::from_utf8_lossy(&output.stderr),
            fs::read_to_string(self.folder.path().join("server.log")).unwrap_or_default()
        );
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.watchdog.wait();
    }
}

/// The folder of the server's programs: on `PATH`, or where Debian puts them.
fn programs() -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    let debian = versions.map(|version| version.unwrap().path().join("bin"));
    env::split_paths(&path)
        .chain(debian)
        .find(|folder| folder.join("initdb").exists())
        .expect("this needs Postgres's `initdb` on PATH; on Debian, `apt-get install postgresql`")
}

fn command(program: impl AsRef<Path>, folder: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    command.current_dir(folder).env_clear();
    command.env("PATH", "/usr/bin:/bin").env("PGDATA", folder);
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn hand_over(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    if rustix::process::geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}
