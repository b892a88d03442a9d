//! One server of a configuration.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use agent_core::text::Secret;

use super::secrets;

/// A server to start or to connect to. What is given here is taken as it stands, with no `${NAME}` or `~`.
#[derive(Clone)]
pub struct ServerEntry {
    name: String,
    pub(in crate::mcp) target: Target,
    /// If this is empty, all tools count.
    pub(in crate::mcp) only: Vec<String>,
    pub(in crate::mcp) except: Vec<String>,
    pub(in crate::mcp) withheld_because: Option<String>,
    /// Its file is the project's.
    pub(in crate::mcp) is_from_workspace: bool,
    pub(super) is_disabled: bool,
    pub(super) json: Option<String>,
    pub(super) variables: BTreeMap<String, Secret>,
}

#[derive(Clone)]
pub(in crate::mcp) enum Target {
    Program(Program),
    Url {
        url: String,
        headers: Vec<(String, String)>,
    },
    /// What is wrong with the entry.
    Invalid(String),
}

#[derive(Clone, Default)]
pub(in crate::mcp) struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<PathBuf>,
}

impl ServerEntry {
    /// A server that is a program, by its absolute path or by its name in the sandbox's toolchain and system folders.
    pub fn stdio(name: impl Into<String>, command: impl Into<String>) -> Self {
        let program = Program {
            command: command.into(),
            ..Program::default()
        };
        Self::new(name.into(), Target::Program(program))
    }

    /// A server that speaks Streamable HTTP. It needs the feature `mcp-http`.
    pub fn http(name: impl Into<String>, url: impl Into<String>) -> Self {
        let target = Target::Url {
            url: url.into(),
            headers: Vec::new(),
        };
        Self::new(name.into(), target)
    }

    pub(super) fn new(name: String, target: Target) -> Self {
        Self {
            name,
            target,
            only: Vec::new(),
            except: Vec::new(),
            withheld_because: None,
            is_from_workspace: false,
            is_disabled: false,
            json: None,
            variables: BTreeMap::new(),
        }
    }

    /// Adds arguments for a program.
    #[must_use]
    pub fn args(self, args: impl IntoIterator<Item: Into<String>>) -> Self {
        self.for_program(|it| it.args.extend(args.into_iter().map(Into::into)))
    }

    /// Sets a variable for a program.
    #[must_use]
    pub fn env(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.for_program(|it| it.env.push((name.into(), value.into())))
    }

    /// Sets the folder that a program starts in, which is absolute or relative to the workspace.
    #[must_use]
    pub fn cwd(self, folder: impl Into<PathBuf>) -> Self {
        self.for_program(|it| it.cwd = Some(folder.into()))
    }

    /// Sets a header for a URL.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        match &mut self.target {
            Target::Url { headers, .. } => headers.push((name.into(), value.into())),
            _ => self.target = Target::Invalid("only a URL takes headers".into()),
        }
        self
    }

    /// Its name, as it was configured.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it waits for the host to [trust](super::McpConfig::trust) it.
    pub(in crate::mcp) fn is_withheld(&self) -> bool {
        self.withheld_because.is_some()
    }

    /// Its JSON as it was written, less comments, if it was read from any. No variable is expanded and nothing is masked.
    ///
    /// This is what to show a person who is asked to trust it, and what to remember once they have.
    pub fn json(&self) -> Option<&str> {
        self.json.as_deref()
    }

    /// The names of the [`Variables`](super::Variables) whose values the server would get.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().map(String::as_str)
    }

    pub(in crate::mcp) fn secrets(&self) -> Vec<&str> {
        let (mut found, settings) = match &self.target {
            Target::Program(program) => (secrets::in_arguments(&program.args), &program.env[..]),
            Target::Url { url, headers } => (secrets::within("", url), &headers[..]),
            Target::Invalid(_) => (Vec::new(), &[][..]),
        };
        for (name, value) in settings {
            found.extend(secrets::within(name, value));
        }
        // A variable's name can tell what the name of its place does not.
        for (name, value) in &self.variables {
            if secrets::is_secrets_name(name) {
                found.extend(secrets::within(name, value.expose()));
            }
        }
        found.retain(|secret| !secrets::is_placeholder(secret));
        found
    }

    fn for_program(mut self, change: impl FnOnce(&mut Program)) -> Self {
        match &mut self.target {
            Target::Program(program) => change(program),
            _ => {
                self.target = Target::Invalid("only a program takes `args`, `env` or `cwd`".into())
            }
        }
        self
    }
}

impl fmt::Debug for ServerEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerEntry")
            .field("name", &self.name)
            .field("is_withheld", &self.is_withheld())
            .finish_non_exhaustive()
    }
}
