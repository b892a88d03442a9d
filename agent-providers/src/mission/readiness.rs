use serde::Serialize;

/// Whether a provider can work now. Credentials are found to be present, and are not tried.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Readiness {
    installed: bool,
    authenticated: bool,
    missing: Vec<String>,
}

impl Readiness {
    pub(super) fn ready() -> Self {
        Self {
            installed: true,
            authenticated: true,
            missing: Vec::new(),
        }
    }

    /// Notes that something must be installed or repaired first.
    #[must_use]
    pub fn not_installed(mut self, what: impl ToString) -> Self {
        self.missing.push(what.to_string());
        Self {
            installed: false,
            ..self
        }
    }

    /// Notes that a credential is needed first.
    #[must_use]
    pub fn not_authenticated(mut self, what: impl ToString) -> Self {
        self.missing.push(what.to_string());
        Self {
            authenticated: false,
            ..self
        }
    }

    /// Whether its adapter works, and its programs are there and trusted.
    pub fn is_installed(&self) -> bool {
        self.installed
    }

    /// Whether the host holds all its credentials.
    pub fn is_authenticated(&self) -> bool {
        self.authenticated
    }

    /// Whether nothing is missing.
    pub fn is_available(&self) -> bool {
        self.installed && self.authenticated
    }

    /// What is missing, a sentence for each.
    pub fn missing(&self) -> &[String] {
        &self.missing
    }
}
