use std::fmt;

/// Why a [`Model`](super::Model) could not be built. No variant holds a key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// No preset has this name.
    #[error("there is no preset `{name}`; choose one of {}", known.join(", "))]
    #[non_exhaustive]
    UnknownPreset {
        /// The name given.
        name: String,
        /// The names of the presets.
        known: Vec<String>,
    },
    /// The server has no usual address, and none was given.
    #[error("no base URL: give the server's `url`, written as its own SDK takes it")]
    MissingUrl,
    /// The server needs a key, and there is none.
    #[error(
        "no API key: set the environment variable {variable}, or choose `keyless` if the server needs none"
    )]
    #[non_exhaustive]
    MissingKey {
        /// The environment variable that should hold it.
        variable: String,
    },
    /// A setting has a value that cannot work.
    #[error("invalid {setting}: {reason}")]
    #[non_exhaustive]
    Invalid {
        /// Which setting.
        setting: String,
        /// What is wrong with it.
        reason: String,
    },
}

impl BuildError {
    pub(crate) fn invalid(setting: impl Into<String>, reason: impl fmt::Display) -> Self {
        Self::Invalid {
            setting: setting.into(),
            reason: reason.to_string(),
        }
    }
}
