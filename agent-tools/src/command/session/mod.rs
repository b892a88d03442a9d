//! A shell that keeps its state between calls, and the jobs that it leaves running.

mod job;
mod job_tools;
mod jobs;
mod run_shell;
mod state;

use std::fmt;
use std::sync::Arc;

use agent_core::tool::FnTool;
use agent_jail::process::{Report, Sandbox};

use self::run_shell::SessionShell;
use super::{CommandSetupError, ShellSettings};

/// A `run_shell` that keeps its folder and exported variables, with jobs and terminals.
///
/// What a call leaves running becomes a job, for `list_jobs`, `read_job`, `wait_job`, `write_job` and
/// `stop_job`. The jobs are stopped when this and all its tools have been dropped. Give each conversation a
/// session of its own.
///
/// ```no_run
/// use agent_core::Toolbox;
/// use agent_jail::{fs::Jail, process::Sandbox};
/// use agent_tools::command::{ShellSession, ShellSettings};
///
/// let sandbox = Sandbox::builder(&Jail::open("project")?).build()?;
/// let session = ShellSession::open(&sandbox, ShellSettings::default())?;
/// println!("{}", session.report());
/// let toolbox = Toolbox::new().with_tools(session.tools())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct ShellSession(Arc<SessionShell>);

impl ShellSession {
    /// Opens a [session](Sandbox::session) in `sandbox`. This blocks for some milliseconds.
    pub fn open(sandbox: &Sandbox, settings: ShellSettings) -> Result<Self, CommandSetupError> {
        Ok(Self(Arc::new(SessionShell::open(sandbox, settings)?)))
    }

    /// What is enforced for its commands on this machine, and what is not.
    pub fn report(&self) -> &Report {
        self.0.session.report()
    }

    /// `run_shell`, and the five tools for jobs.
    pub fn tools(&self) -> Vec<FnTool> {
        let mut tools = vec![run_shell::tool(&self.0)];
        tools.extend(job_tools::all(&self.0));
        tools
    }
}

impl fmt::Debug for ShellSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShellSession").finish_non_exhaustive()
    }
}
