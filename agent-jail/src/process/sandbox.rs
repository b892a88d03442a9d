//! The handle that starts commands.

use std::io::{self, PipeReader};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{fstat, stat};
use tokio::sync::oneshot;

use super::hiding::Hiding;
use super::plan::{self, Layout};
use super::program::is_executable;
use super::running::child::Pipes;
use super::running::egress::Egress;
use super::running::tree::{Stdio, Tree};
use super::scratch::Scratch;
use super::tier::linux::Kernel;
use super::tier::unconfined;
use super::variables::Variables;
use super::{
    Child, Command, Exit, Program, ProgramError, Report, SandboxBuilder, SandboxError, SandboxSpec,
    Trust,
};
use crate::fs::Jail;

/// The authority to run commands in one workspace. Clones share it, and may run commands at the same time.
///
/// An idle sandbox has no thread or process. Its commands share a private home and temporary folder, which
/// are removed when the last clone and the last command are gone.
#[derive(Debug, Clone)]
pub struct Sandbox(pub(super) Arc<Shared>);

#[derive(Debug)]
pub(super) struct Shared {
    pub jail: Jail,
    pub _scratch: Scratch,
    pub hiding: Hiding,
    pub layout: Layout,
    pub spec: SandboxSpec,
    /// `None` if the host chose to run unconfined.
    pub kernel: Option<Kernel>,
    pub report: Report,
    pub search_path: Vec<PathBuf>,
    pub env: Variables,
    pub egress: Egress,
}

type Started = Result<(Pipes, Option<TcpListener>), SandboxError>;

impl Sandbox {
    /// Configures a sandbox whose workspace and deny list are those of `jail`.
    pub fn builder(jail: &Jail) -> SandboxBuilder {
        SandboxBuilder::new(jail)
    }

    /// What is enforced on this machine, and what is not.
    pub fn report(&self) -> &Report {
        &self.0.report
    }

    /// What commands may reach, with the toolchains among the read grants.
    pub fn spec(&self) -> &SandboxSpec {
        &self.0.spec
    }

    /// The workspace.
    pub fn jail(&self) -> &Jail {
        &self.0.jail
    }

    /// Resolves a program, by an absolute path or by a name in the toolchain and system folders.
    ///
    /// The first one that `trust` allows wins, and never one from a place where the agent can write. This
    /// examines a few paths, so it belongs with [`SandboxBuilder::build`] rather than with each command.
    pub fn program(&self, name: impl AsRef<Path>, trust: Trust) -> Result<Program, ProgramError> {
        let name = name.as_ref();
        let check = |path: PathBuf| {
            let program = Program::at(path, trust)?;
            program
                .outside(self.0.layout.agents_folders())
                .map(|()| program)
        };
        if name.file_name() != Some(name.as_os_str()) {
            return check(name.to_owned());
        }
        let candidates = self.0.search_path.iter().map(|folder| folder.join(name));
        let mut verdicts = candidates.filter(|path| is_executable(path)).map(check);
        let first = verdicts.next().ok_or_else(|| {
            let folders: Vec<_> = self
                .0
                .search_path
                .iter()
                .map(|folder| folder.to_string_lossy())
                .collect();
            let reason = format!(
                "it is not in {}; give its absolute path",
                folders.join(", ")
            );
            ProgramError::NotFound {
                program: name.to_owned(),
                reason,
            }
        })?;
        first.or_else(|refusal| verdicts.find_map(Result::ok).ok_or(refusal))
    }

    /// Starts a command. The runtime needs its I/O driver, and its timer too if there is an allowlist.
    ///
    /// Nothing blocks the runtime: each command is started and watched by a thread of its own.
    pub async fn spawn(&self, command: Command) -> Result<Child, SandboxError> {
        plan::check_command(&command)?;
        command.program.outside(self.0.layout.agents_folders())?;
        let (stop_reader, stop) = io::pipe().map_err(SandboxError::os("create a pipe"))?;
        let ((tell_start, started), (tell_exit, exit)) = (oneshot::channel(), oneshot::channel());
        let shared = self.0.clone();
        let thread = std::thread::Builder::new().name("sandbox-command".into());
        let watch = move || shared.run(command, stop_reader, tell_start, tell_exit);
        thread
            .spawn(watch)
            .map_err(SandboxError::os("start a thread"))?;

        let started = started.await.map_err(io::Error::other);
        let (pipes, socket) = started.map_err(SandboxError::os("start the command"))??;
        let route = socket.map(|socket| self.0.egress.serve(socket, self.0.spec.network().hosts()));
        Ok(Child::new(
            pipes,
            stop,
            exit,
            route
                .transpose()
                .map_err(SandboxError::os("start the proxy"))?,
        ))
    }
}

impl Shared {
    /// The whole life of a command. A caller that has gone away has closed `stop`, which ends it.
    fn run(
        self: Arc<Self>,
        command: Command,
        stop: PipeReader,
        tell_start: oneshot::Sender<Started>,
        tell_exit: oneshot::Sender<io::Result<Exit>>,
    ) {
        if let Err(error) = self.hiding.command_starts(&self.layout) {
            return drop(tell_start.send(Err(error)));
        }
        match self.start(command) {
            Err(error) => {
                self.hiding.command_ended(&self.layout, false);
                drop(tell_start.send(Err(error)));
            }
            Ok((mut tree, pipes, socket)) => {
                drop(tell_start.send(Ok((pipes, socket))));
                let exit = tree.supervise(stop.into());
                self.hiding.command_ended(&self.layout, false);
                // First, so that whoever hears of the exit and drops the sandbox removes its folders.
                drop(self);
                drop(tell_exit.send(exit));
            }
        }
    }

    /// Commands get the workspace by its path, which must still lead to the jail's folder.
    fn check_workspace(&self) -> Result<(), SandboxError> {
        let workspace = &self.layout.workspace;
        let held = fstat(&self.jail).map_err(SandboxError::os("examine the workspace"))?;
        match stat(workspace) {
            Ok(named) if (named.st_dev, named.st_ino) == (held.st_dev, held.st_ino) => Ok(()),
            _ => Err(SandboxError::path(
                workspace,
                "it was moved or replaced; open a new jail",
            )),
        }
    }

    fn start(
        &self,
        mut command: Command,
    ) -> Result<(Tree, Pipes, Option<TcpListener>), SandboxError> {
        self.check_workspace()?;
        command.current_dir = self.layout.workspace.join(&command.current_dir);
        let mut env = self.env.clone();
        env.set_all(&command.env);
        command.env = env;
        let (pipes, stdio) =
            connect(command.piped_stdin).map_err(SandboxError::os("create a pipe"))?;
        let (tree, socket) = match &self.kernel {
            Some(kernel) => kernel.start(&self.layout, &command, stdio, |system| {
                self.hiding.restrictions(&self.layout, system)
            })?,
            None => (unconfined::start(&command, stdio)?, None),
        };
        Ok((tree, pipes, socket))
    }
}

/// The host's ends of the standard streams, and the command's.
fn connect(piped_stdin: bool) -> io::Result<(Pipes, Stdio)> {
    let (input, stdin) = piped_stdin.then(io::pipe).transpose()?.unzip();
    let ((stdout, output), (stderr, errors)) = (io::pipe()?, io::pipe()?);
    let stdio = Stdio {
        stdin: input.map(Into::into),
        stdout: output.into(),
        stderr: errors.into(),
    };
    Ok((
        Pipes {
            stdin,
            stdout: Some(stdout),
            stderr: Some(stderr),
        },
        stdio,
    ))
}
