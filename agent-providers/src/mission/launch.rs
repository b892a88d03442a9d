//! Starts a provider's program in the sandbox.

use std::io;

use agent_core::event::Event;
use agent_jail::process::{Command, Exit};
use async_trait::async_trait;
use tokio::task::spawn_blocking;

use super::ceiling::Ceiling;
use super::confinement::communicate;
use super::job::Launcher;
use super::output::Output;
use super::{Failure, Invocation, Job, Purpose};

pub(super) struct SandboxLauncher;

#[async_trait]
impl Launcher for SandboxLauncher {
    async fn launch(
        &self,
        job: &Job,
        invocation: &Invocation,
        output: &mut Output<'_>,
    ) -> Result<Option<String>, Failure> {
        // The programs are found and checked again, as they may have changed since the mission began.
        let manifest = job.manifest.clone();
        let home = job.host.home.clone();
        let access = job.task.access();
        let ceiling = spawn_blocking(move || Ceiling::derive(&manifest, home.as_deref(), &access))
            .await
            .map_err(io::Error::from)?
            .map_err(Failure::new)?;
        let spec = ceiling
            .admit(invocation)
            .map_err(|excess| job.overreach(excess))?;
        let program = ceiling
            .program(&invocation.program)
            .ok_or(Failure::new("the program is gone"))?;

        let mut command = Command::new(program).args(&invocation.args);
        for (name, value) in &invocation.settings {
            command = command.env(name, value);
        }
        for id in &invocation.credentials {
            let Some(value) = job.host.credential(&job.manifest, id) else {
                return Err(Failure::new(format!("{id} is not set")));
            };
            command = command.env(id, value.expose());
        }
        if invocation.stdin.is_some() {
            command = command.piped_stdin();
        }

        let mut child = job.confinement.spawn(Purpose::Work, spec, command).await?;
        let input = invocation.stdin.as_deref().unwrap_or_default();
        let on_output = |stream, bytes: &[u8]| output.push(stream, bytes);
        let exit = communicate(&mut child, input, &job.stop, on_output).await?;
        for refusal in child.refusals() {
            job.emit(Event::error(&job.redactor, &refusal.to_string(), false));
        }
        Ok((!exit.success()).then(|| describe_failure(&exit)))
    }
}

fn describe_failure(exit: &Exit) -> String {
    match exit.code {
        _ if exit.stopped => "was stopped".to_owned(),
        Some(code) => format!("exited with status {code}"),
        None => format!(
            "was ended by signal {}, as happens past the manifest's `cpu_seconds` or `memory_mb`",
            exit.signal.unwrap_or_default()
        ),
    }
}
