//! What a registry answers.

use std::fmt;

use serde::Serialize;

use super::Readiness;

/// Why a provider cannot be given a mission.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ChoiceError {
    /// No manifest has that id.
    #[error("there is no provider {id:?} (known: {})", listed(known))]
    #[non_exhaustive]
    Unknown {
        /// The id that was asked for.
        id: String,
        /// The ids that exist.
        known: Vec<String>,
    },
    /// Its manifest does not list the capability.
    #[error("{provider} does not perform {}", capability.replace('_', " "))]
    #[non_exhaustive]
    WrongCapability {
        /// The provider's name for people.
        provider: String,
        /// The capability's name.
        capability: String,
    },
    /// It lacks a program or a credential, or its adapter is broken.
    #[error("{provider} is unavailable: {}", readiness.missing().join("; "))]
    #[non_exhaustive]
    Unavailable {
        /// The provider's name for people.
        provider: String,
        /// What is missing.
        readiness: Readiness,
    },
}

/// One provider, as a user interface would show it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Description {
    /// Its id.
    pub id: String,
    /// Its name for people.
    pub display_name: String,
    /// The kinds of work that it performs.
    pub capabilities: Vec<String>,
    /// The names of the credentials that it needs.
    pub credential_ids: Vec<String>,
    /// The hosts that its programs may reach.
    pub hosts: Vec<String>,
    /// Whether it can work now.
    pub available: bool,
    /// What is missing if not.
    pub readiness: Readiness,
}

/// Something that is registered and that no manifest uses.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gap {
    /// No manifest names this adapter.
    UnnamedAdapter(String),
    /// No manifest lists this capability.
    UnperformedCapability(String),
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnnamedAdapter(name) => write!(f, "no manifest names the adapter {name:?}"),
            Self::UnperformedCapability(name) => write!(f, "no provider performs {name:?}"),
        }
    }
}

pub(super) fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let names: Vec<_> = names.into_iter().map(String::as_str).collect();
    if names.is_empty() {
        "none".into()
    } else {
        names.join(", ")
    }
}
