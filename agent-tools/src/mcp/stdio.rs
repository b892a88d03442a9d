//! A server that is a program in a sandbox.

use agent_core::text::{Redactor, Secret};
use agent_jail::process::{Command, Sandbox};
use async_trait::async_trait;

use super::changes::Changes;
use super::failure::Failure;
use super::link::{Dialer, Handshake, Link};
use super::pipes::Pipes;
use super::process::Process;

/// The transport of a server that speaks on its standard input and output.
#[derive(Debug, Clone)]
pub struct Stdio {
    command: Command,
    secrets: Vec<Secret>,
}

impl Stdio {
    pub(super) fn new(command: Command) -> Self {
        Self {
            command,
            secrets: Vec::new(),
        }
    }

    pub(super) fn with_secret(mut self, variable: &str, secret: Secret) -> Self {
        self.command = self.command.env(variable, secret.expose());
        self.secrets.push(secret);
        self
    }

    pub(super) fn launcher(
        self,
        sandbox: &Sandbox,
        redactor: &Redactor,
        max_message_bytes: usize,
    ) -> Launcher {
        for secret in &self.secrets {
            redactor.register(secret.expose());
        }
        Launcher {
            command: self.command.piped_stdin(),
            sandbox: sandbox.clone(),
            redactor: redactor.clone(),
            max_message_bytes,
        }
    }
}

pub(super) struct Launcher {
    command: Command,
    sandbox: Sandbox,
    redactor: Redactor,
    max_message_bytes: usize,
}

#[async_trait]
impl Dialer for Launcher {
    async fn dial(&self, handshake: Handshake, changes: &Changes) -> Result<Link, Failure> {
        let child = self.sandbox.spawn(self.command.clone()).await;
        let mut child = child.map_err(Failure::Sandbox)?;
        let output = child.take_stdout().map(Into::into);
        let input = child.take_stdin().map(Into::into);
        let max_bytes = self.max_message_bytes;
        let pipes = move || Pipes::new(output, input, max_bytes);
        let process = Process::watch(child, &self.redactor);
        Ok(Link::start(pipes, handshake, changes).with_process(process))
    }
}
