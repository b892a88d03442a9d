use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;

use agent_jail::process::SandboxSpec;

/// A request to run one program. It is only data: [`Job::execute`](super::Job::execute) judges and starts it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Invocation {
    pub(super) program: PathBuf,
    pub(super) args: Vec<OsString>,
    pub(super) stdin: Option<String>,
    pub(super) credentials: BTreeSet<String>,
    pub(super) settings: BTreeMap<String, String>,
    pub(super) sandbox: Option<SandboxSpec>,
}

impl Invocation {
    /// A run of `program`, which must be a path that [`Job::program`](super::Job::program) gave.
    ///
    /// It starts in the workspace, with no input and no credentials, under the whole ceiling.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            stdin: None,
            credentials: BTreeSet::new(),
            settings: BTreeMap::new(),
            sandbox: None,
        }
    }

    /// Adds an argument, which no shell interprets.
    pub fn arg(self, arg: impl Into<OsString>) -> Self {
        self.args([arg])
    }

    /// Adds several arguments.
    pub fn args(mut self, args: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets the input. A prompt belongs here, where it has no size limit and cannot pass for an option.
    pub fn stdin(self, text: impl Into<String>) -> Self {
        Self {
            stdin: Some(text.into()),
            ..self
        }
    }

    /// Asks for one of the manifest's `credential_ids`, which the program gets as a variable of that name.
    pub fn credential(mut self, id: impl Into<String>) -> Self {
        self.credentials.insert(id.into());
        self
    }

    /// Sets a variable that the manifest lists under `settings`.
    pub fn setting(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.insert(name.into(), value.into());
        self
    }

    /// Asks for a sandbox narrower than [`Job::ceiling`](super::Job::ceiling).
    pub fn sandbox(self, spec: SandboxSpec) -> Self {
        Self {
            sandbox: Some(spec),
            ..self
        }
    }
}
