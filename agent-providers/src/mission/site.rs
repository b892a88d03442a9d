//! The files and programs that a capability's check may use.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use agent_core::capability::{Ran, Site};
use agent_core::text::Capture;
use agent_jail::fs::JailError;
use agent_jail::process::{Command, Network, Program, SandboxSpec, Stream, Trust};
use async_trait::async_trait;
use tokio::task::spawn_blocking;

use super::confinement::communicate;
use super::{Job, Purpose};

const OUTPUT_BYTES: usize = 1 << 20;

pub(super) struct CheckSite<'a> {
    job: &'a Job,
    spec: SandboxSpec,
}

impl<'a> CheckSite<'a> {
    /// A test runs code that the provider wrote, so the provider's ceiling applies. The host's own limits override it.
    pub fn new(job: &'a Job, host_spec: &SandboxSpec) -> Self {
        let ceiling = job.ceiling();
        let spec = host_spec
            .clone()
            .with_workspace_mode(ceiling.workspace_mode())
            .with_network(Network::None);
        let spec = ceiling
            .masked_paths()
            .fold(spec, SandboxSpec::with_masked_path);
        let spec = ceiling
            .read_only_paths()
            .fold(spec, SandboxSpec::with_read_only_path);
        let unset = ceiling
            .limits()
            .filter(|(limit, _)| host_spec.limit(*limit).is_none());
        Self {
            job,
            spec: unset.fold(spec, |spec, (limit, value)| spec.with_limit(limit, value)),
        }
    }
}

#[async_trait]
impl Site for CheckSite<'_> {
    async fn read(&self, path: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
        let jail = self.job.confinement.jail.clone();
        let path = path.to_owned();
        let read = move || {
            let file = jail.open_file(path).map_err(as_io)?;
            let mut content = Vec::new();
            file.take(max_bytes as u64)
                .read_to_end(&mut content)
                .map(|_| content)
        };
        spawn_blocking(read).await?
    }

    async fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        let jail = self.job.confinement.jail.clone();
        let path = path.to_owned();
        spawn_blocking(move || Ok(jail.entry(path).map_err(as_io)?.path().to_owned())).await?
    }

    async fn run(&self, program: &Path, args: &[OsString]) -> io::Result<Ran> {
        let path = program.to_owned();
        let program = spawn_blocking(|| Program::at(path, Trust::UserRuntime))
            .await?
            .map_err(io::Error::other)?;
        let command = Command::new(&program).args(args);
        let mut child = self
            .job
            .confinement
            .spawn(Purpose::Check, self.spec.clone(), command)
            .await?;
        let mut stdout = Capture::new(OUTPUT_BYTES).redact(self.job.redactor());
        let mut stderr = Capture::new(OUTPUT_BYTES).redact(self.job.redactor());
        let keep = |stream, bytes: &[u8]| match stream {
            Stream::Stdout => stdout.push(bytes),
            Stream::Stderr => stderr.push(bytes),
        };
        let exit = communicate(&mut child, "", &self.job.stop, keep).await?;
        Ok(Ran::new(
            exit.code.filter(|_| !exit.stopped),
            stdout.finish().text,
            stderr.finish().text,
        ))
    }
}

fn as_io(error: JailError) -> io::Error {
    io::Error::new(
        if error.is_not_found() {
            io::ErrorKind::NotFound
        } else {
            io::ErrorKind::Other
        },
        error,
    )
}
