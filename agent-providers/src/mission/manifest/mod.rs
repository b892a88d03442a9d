//! Manifests: the data that makes an adapter a provider.

mod document;
mod folder;
mod rules;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_core::text::Redactor;

pub(super) use self::document::{Document, Executable, Installer, Mode};
use super::support::{parse_v1, sha256};

const MAX_BYTES: u64 = 256 << 10;

/// A valid description of one provider: what it does, and the most that it may reach.
///
/// ```
/// use agent_providers::mission::Manifest;
///
/// let manifest = Manifest::parse(r#"{
///     "schema_version": 1, "id": "example-agent", "display_name": "Example Agent", "adapter": "example",
///     "capabilities": ["code_change"], "network_policy": "none",
///     "sandbox_profile": {"workspace_mode": "workspace-write", "memory_mb": 512, "cpu_seconds": 60, "processes": 16},
///     "executables": {"agent": {"candidates": ["/opt/example/bin/agent"]}}
/// }"#)?;
/// assert_eq!(manifest.id(), "example-agent");
/// # Ok::<(), agent_providers::mission::ManifestError>(())
/// ```
#[derive(Debug, Clone)]
pub struct Manifest {
    document: Arc<Document>,
    text: Arc<str>,
    source: Option<PathBuf>,
}

impl Manifest {
    /// Reads and validates up to 256 KiB of JSON. The registry checks the adapter and the capabilities.
    pub fn parse(json: &str) -> Result<Self, ManifestError> {
        Self::from_text(json).map_err(|fault| ManifestError::new("given as text", fault))
    }

    fn from_text(text: &str) -> Result<Self, String> {
        if text.len() as u64 > MAX_BYTES {
            return Err(format!("it is over the limit of {} KiB", MAX_BYTES >> 10));
        }
        let document = parse_v1(text).map_err(without_value)?;
        rules::check(&document)?;
        Ok(Self {
            document: Arc::new(document),
            text: text.into(),
            source: None,
        })
    }

    /// The JSON Schema of version 1, which is also published as `schema/manifest-v1.json`.
    pub fn json_schema() -> schemars::Schema {
        schemars::schema_for!(Document)
    }

    /// The provider's id.
    pub fn id(&self) -> &str {
        &self.document.id
    }

    /// The provider's name for people.
    pub fn display_name(&self) -> &str {
        &self.document.display_name
    }

    /// The name of its adapter.
    pub fn adapter(&self) -> &str {
        &self.document.adapter
    }

    /// The kinds of work that it performs.
    pub fn capabilities(&self) -> &[String] {
        &self.document.capabilities
    }

    /// The text as it was given, to start another manifest from.
    pub fn as_json(&self) -> &str {
        &self.text
    }

    /// The SHA-256 of that text in hex, as `sha256sum` prints it for the file.
    pub fn sha256(&self) -> String {
        sha256(&*self.text)
    }

    pub(super) fn document(&self) -> &Document {
        &self.document
    }

    pub(super) fn source(&self) -> Option<&Path> {
        self.source.as_deref()
    }

    pub(super) fn refuse(&self, fault: impl Display) -> ManifestError {
        match &self.source {
            Some(path) => ManifestError::new(path.display(), fault),
            None => ManifestError::new(format!("of {:?}", self.id()), fault),
        }
    }
}

/// serde quotes a string that it found in the wrong place, and that may be a credential.
fn without_value(fault: String) -> String {
    match fault
        .strip_prefix("invalid type: string ")
        .and_then(|rest| rest.rsplit_once(", expected "))
    {
        Some((_, expected)) => format!("found a string, expected {expected}"),
        None => fault,
    }
}

/// Why a manifest, or a folder of them, was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("manifest {origin}: {fault}")]
pub struct ManifestError {
    origin: String,
    fault: String,
}

impl ManifestError {
    fn new(origin: impl Display, fault: impl Display) -> Self {
        Self {
            origin: origin.to_string(),
            fault: Redactor::new().redact(&fault.to_string()).into(),
        }
    }
}
