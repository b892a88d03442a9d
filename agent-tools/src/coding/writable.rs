//! Keeps the agent's folders and its store's apart.

use std::path::{Path, PathBuf};

use agent_jail::fs::Jail;
use agent_jail::process::{Guarantee, Reach, Sandbox};

use super::error::CodingError;

/// Where the agent can write.
#[derive(Debug, Clone)]
pub(super) struct Writable {
    reach: Reach,
    /// The workspace and the write grants.
    places: Vec<PathBuf>,
}

impl Writable {
    pub fn of(jail: &Jail, sandbox: Option<&Sandbox>) -> Self {
        // A host that lets commands write anywhere has no safer place for a store than outside the jail.
        let confining = sandbox.filter(|sandbox| sandbox.report().enforces(Guarantee::Writes));
        let grants = sandbox.iter().flat_map(|it| it.spec().write_grants());
        Self {
            reach: confining.map_or_else(|| jail.into(), Reach::from),
            places: grants.chain([jail.root()]).map(Into::into).collect(),
        }
    }

    /// Refuses a store's folder that lies in one of these places, or that holds one. This blocks.
    pub fn check_apart_from(&self, store: &Path) -> Result<(), CodingError> {
        let store = self.reach.resolve_outside(store);
        let store = store.map_err(CodingError::Store)?;
        // Any name in the store's folder may be a tenant's, now or later.
        let mut places = self.places.iter().flat_map(|place| place.canonicalize());
        match places.find(|place| place.starts_with(&store)) {
            Some(path) => Err(CodingError::InsideStore { path, store }),
            None => Ok(()),
        }
    }
}
