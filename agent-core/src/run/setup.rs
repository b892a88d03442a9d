//! What a host chooses for a run before its first step.

use serde::{Deserialize, Serialize};

use super::secrets::Secrets;
use super::{Limits, Run};
use crate::message::{Message, paired};
use crate::provider::Settings;
use crate::scope::{self, TenantScope, WrongScope};
use crate::toolbox::Toolbox;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Setup {
    #[serde(default)]
    pub id: String,
    pub session_id: String,
    pub scope: Option<TenantScope>,
    pub system: Option<String>,
    pub settings: Settings,
    pub limits: Limits,
    pub output_schema: Option<serde_json::Value>,
}

impl Run {
    /// Sets the run's id, which tools and audit records are told of. It is the session's id too, unless that is set.
    #[must_use]
    pub fn with_id(mut self, id: impl Into<String>) -> Self {
        let id = id.into();
        if self.setup.session_id == self.setup.id {
            self.setup.session_id = id.clone();
        }
        self.setup.id = id;
        self
    }

    /// Puts an earlier conversation, such as [`Outcome::history`](super::Outcome::history), before the task.
    ///
    /// A call in it with no result gets one that says so, and a result with no call is dropped, since servers
    /// refuse both.
    #[must_use]
    pub fn with_history(mut self, earlier: Vec<Message>) -> Self {
        let earlier = paired(earlier);
        self.progress.task += earlier.len();
        self.history.splice(0..0, earlier);
        self.remasked()
    }

    /// Sets the session id, which spans and audit records carry and the outcome returns.
    #[must_use]
    pub fn with_session_id(mut self, id: impl Into<String>) -> Self {
        self.setup.session_id = id.into();
        self
    }

    /// Sets the system prompt.
    #[must_use]
    pub fn with_system(mut self, system: impl Into<String>) -> Self {
        self.setup.system = Some(system.into());
        self.remasked()
    }

    /// Sets the model and its sampling.
    #[must_use]
    pub fn with_settings(mut self, settings: Settings) -> Self {
        self.setup.settings = settings;
        self.remasked()
    }

    /// Asks this model in place of the provider's own, and keeps the other settings.
    #[must_use]
    pub fn with_model(mut self, model: impl Into<String>) -> Self {
        self.setup.settings.model = Some(model.into());
        self.remasked()
    }

    /// Sets the limits.
    #[must_use]
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.setup.limits = limits;
        self
    }

    /// Ties the run to the toolbox that will answer its calls. [`Agent`](crate::Agent) calls this itself.
    ///
    /// The run takes the toolbox's [`TenantScope`] for good, or fails if it has another. And from now on it masks each
    /// secret that is registered with the toolbox's redactor, wherever that turns up. Bind it again after loading it.
    pub fn bind(&mut self, toolbox: &Toolbox) -> Result<(), WrongScope> {
        scope::bind(&mut self.setup.scope, toolbox.scope())?;
        self.secrets = Secrets::of(toolbox.redactor());
        self.mask_secrets();
        Ok(())
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        &self.setup.id
    }

    /// The tenant and workspace that the run is bound to, if any.
    pub fn scope(&self) -> Option<&TenantScope> {
        self.setup.scope.as_ref()
    }

    /// The session id.
    pub fn session_id(&self) -> &str {
        &self.setup.session_id
    }

    /// The model settings.
    pub fn settings(&self) -> &Settings {
        &self.setup.settings
    }

    /// The limits.
    pub fn limits(&self) -> &Limits {
        &self.setup.limits
    }
}
