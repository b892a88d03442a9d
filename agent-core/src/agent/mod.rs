//! The tokio driver over a [`Run`], which most hosts use.

mod draft;
mod drive;
mod execution;
mod reporter;

use std::fmt;
use std::sync::Arc;

pub use execution::{Execution, Running};
pub use reporter::Reporter;

pub use crate::update::Update;

use crate::hook::{Hook, Hooks};
use crate::message::UserMessage;
use crate::provider::{Provider, Settings};
use crate::run::{Limits, Run};
use crate::text::Redactor;
use crate::toolbox::Toolbox;

/// A provider and a toolbox, with the defaults for their runs. It is cheap to clone, and runs any number of
/// tasks at once. It needs a tokio runtime with timers.
#[derive(Clone)]
pub struct Agent {
    provider: Arc<dyn Provider>,
    toolbox: Toolbox,
    system: Option<Arc<str>>,
    settings: Settings,
    limits: Limits,
    hooks: Hooks,
}

impl Agent {
    /// An agent with no tools, no system prompt and the default [`Limits`].
    pub fn new(provider: impl Provider + 'static) -> Self {
        Self {
            provider: Arc::new(provider),
            toolbox: Toolbox::new(),
            system: None,
            settings: Settings::default(),
            limits: Limits::default(),
            hooks: Hooks::new(),
        }
    }

    /// Sets the tools. The provider's keys are registered with the toolbox's redactor when a run starts.
    #[must_use]
    pub fn with_toolbox(self, toolbox: Toolbox) -> Self {
        Self { toolbox, ..self }
    }

    /// Sets the system prompt.
    #[must_use]
    pub fn with_system(self, system: impl Into<String>) -> Self {
        Self {
            system: Some(system.into().into()),
            ..self
        }
    }

    /// Sets the model and its sampling.
    #[must_use]
    pub fn with_settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Sets the limits.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Adds a hook on messages, compaction and answers. For one on calls, see [`Toolbox::with_policy`].
    #[must_use]
    pub fn with_hook(mut self, hook: impl Hook + 'static) -> Self {
        self.hooks = self.hooks.with(hook);
        self
    }

    /// Sets all the hooks, and their bounds.
    #[must_use]
    pub fn with_hooks(self, hooks: Hooks) -> Self {
        Self { hooks, ..self }
    }

    /// The model and its sampling.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The limits.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The toolbox's redactor, with the provider's keys registered.
    pub fn redactor(&self) -> &Redactor {
        self.provider.register_secrets(self.toolbox.redactor());
        self.toolbox.redactor()
    }

    /// The hooks.
    pub fn hooks(&self) -> &Hooks {
        &self.hooks
    }

    /// The toolbox.
    pub fn toolbox(&self) -> &Toolbox {
        &self.toolbox
    }

    /// Runs `task`, once the result is awaited.
    pub fn run<'a>(&self, task: impl Into<UserMessage>) -> Execution<'a> {
        self.drive(self.new_run(task))
    }

    /// A run of `task` with this agent's system prompt, settings and limits, to adjust and then [`drive`](Self::drive).
    ///
    /// It is already [bound](Run::bind) to the toolbox, so it holds no registered secret if it is stored first.
    pub fn new_run(&self, task: impl Into<UserMessage>) -> Run {
        let mut run = Run::new(task)
            .with_settings(self.settings.clone())
            .with_limits(self.limits.clone());
        if let Some(system) = &self.system {
            run = run.with_system(&**system);
        }
        self.provider.register_secrets(self.toolbox.redactor());
        // A new run has no scope for the toolbox's to differ from.
        let _ = run.bind(&self.toolbox);
        run
    }

    /// Continues a new, suspended or stored run, under that run's own settings and limits.
    ///
    /// One that an outage or a limit [stopped](crate::Status::is_resumable) goes on too.
    pub fn drive<'a>(&self, run: Run) -> Execution<'a> {
        Execution::new(
            self.provider.clone(),
            self.toolbox.clone(),
            self.hooks.clone(),
            run,
        )
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("model", &self.provider.info(&self.settings))
            .field("toolbox", &self.toolbox)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
