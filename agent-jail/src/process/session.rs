//! Commands that share a network and may outlive each other.

use std::io::{self, PipeWriter};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use super::command::{Command, Input};
use super::error::SandboxError;
use super::offload::drop_blocking;
use super::report::Report;
use super::runner::{Runner, SessionHandle};
use super::running::child::Child;
use super::running::egress::Route;
use super::sandbox::Sandbox;

/// Longer than a command takes to stop.
const CLOSING: Duration = Duration::from_secs(5);

/// Runs commands that may leave processes behind, such as a server for the next command to call.
///
/// They reach what the sandbox's other commands do, and also share a loopback, a `/dev/shm` and a list of
/// processes. Each may trace its own children. What is hidden is decided afresh for each command, and a process
/// keeps the view that its command started with. The [report](Self::report) says what holds on this machine.
///
/// Dropping the session [stops](Child::stop) all its commands. Outside a runtime, the drop waits for that.
///
/// ```no_run
/// use agent_jail::fs::Jail;
/// use agent_jail::process::{Command, Sandbox, Trust};
///
/// # async fn demo() -> Result<(), Box<dyn std::error::Error>> {
/// let sandbox = Sandbox::builder(&Jail::open("project")?).build()?;
/// let bash = sandbox.program("bash", Trust::System)?;
/// let session = sandbox.session()?;
///
/// let serve = Command::new(&bash).args(["-c", "python3 -m http.server 8000 &>log & sleep 1"]);
/// let mut server = session.spawn(serve).await?;
/// assert!(server.wait().await?.left_running);
///
/// let call = Command::new(&bash).args(["-c", "curl -so page localhost:8000"]);
/// assert!(session.spawn(call).await?.wait().await?.success());
/// server.stop();
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Session {
    runner: Runner,
    route: Route,
    session_handle: SessionHandle,
    /// Last, so that it holds the only copies of the fields above by the time that it is dropped.
    _closer: Closer,
}

#[derive(Debug)]
struct Closer(Option<Closing>);

/// Dropping this stops the session's commands, waits for them, and then takes its namespaces down.
#[derive(Debug)]
struct Closing {
    signal: Option<PipeWriter>,
    /// Nothing is sent. It ends when the last command drops its [`SessionHandle`].
    running: Mutex<mpsc::Receiver<()>>,
    runner: Runner,
}

impl Sandbox {
    /// Opens a session, and fails on any gap in its guarantees that the builder did not accept.
    ///
    /// Like [`build`](super::SandboxBuilder::build), this needs no runtime and blocks for some milliseconds.
    /// With namespaces, an idle session holds one process and one thread.
    pub fn session(&self) -> Result<Session, SandboxError> {
        let enforcer = self.0.enforcer.open_session(&self.0.shared.plan)?;
        let runner = Runner::new(self.0.shared.clone(), enforcer)?;
        let (closing, signal) = io::pipe().map_err(SandboxError::os("create a pipe"))?;
        let (sender, running) = mpsc::channel();
        Ok(Session {
            runner: runner.clone(),
            route: Route::default(),
            session_handle: SessionHandle {
                closing: Arc::new(closing),
                _running: sender,
            },
            _closer: Closer(Some(Closing {
                signal: Some(signal),
                running: Mutex::new(running),
                runner,
            })),
        })
    }
}

impl Session {
    /// What is enforced for this session's commands, and what is not.
    pub fn report(&self) -> &Report {
        &self.runner.report
    }

    /// Like [`Sandbox::spawn`], but what the command leaves running lives as long as its [`Child`].
    ///
    /// Read the output of those processes with [`Child::follow`], or they will block when a pipe is full.
    pub async fn spawn(&self, command: Command) -> Result<Child, SandboxError> {
        let session_handle = Some(self.session_handle.clone());
        self.runner
            .spawn(command, &self.route, session_handle)
            .await
    }

    /// Like [`spawn`](Self::spawn), for a command that the caller will not wait for.
    ///
    /// The user may be at work while it runs, so what is written meanwhile does not count as the commands' own
    /// under [relaxed hiding](super::SandboxSpec::with_relaxed_hiding).
    pub async fn spawn_in_background(&self, mut command: Command) -> Result<Child, SandboxError> {
        command.in_background = true;
        self.spawn(command).await
    }

    /// Like [`spawn_in_background`](Self::spawn_in_background), with a new terminal of 200 columns as all three
    /// standard streams.
    ///
    /// [`Child::take_terminal`] gives its keyboard.
    pub async fn spawn_in_terminal(&self, mut command: Command) -> Result<Child, SandboxError> {
        command.input = Input::Terminal;
        self.spawn_in_background(command).await
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        if let Some(mut closing) = self.0.take() {
            closing.signal = None;
            drop_blocking(closing);
        }
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        if let Ok(running) = self.running.get_mut() {
            // The wait is bounded, since a command that got SIGSTOP while it was starting never sees the closed pipe.
            let _ = running.recv_timeout(CLOSING);
            self.runner.enforcer.kill_all();
            let _ = running.recv();
        }
    }
}
