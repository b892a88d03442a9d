//! Whom work is done for, and where.

use serde::{Deserialize, Serialize};

/// The host's names for the tenant and the workspace that a toolbox serves.
///
/// A run is bound to the first scope that it meets, and no toolbox of another will take it further. The names are
/// only compared and recorded, so a workspace may lie at another path on each machine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TenantScope {
    tenant: String,
    workspace: String,
}

impl TenantScope {
    /// The scope of this tenant's workspace.
    pub fn new(tenant: impl Into<String>, workspace: impl Into<String>) -> Self {
        Self {
            tenant: tenant.into(),
            workspace: workspace.into(),
        }
    }

    /// The tenant.
    pub fn tenant(&self) -> &str {
        &self.tenant
    }

    /// The workspace.
    pub fn workspace(&self) -> &str {
        &self.workspace
    }
}

/// Work that is bound to one [`TenantScope`] met a toolbox of another, or of none. It names neither.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "the run belongs to another tenant or workspace; use a toolbox with the scope that it began under"
)]
#[non_exhaustive]
pub struct WrongScope;

/// Gives unbound work the toolbox's scope, and checks that of bound work.
pub(crate) fn bind(
    work: &mut Option<TenantScope>,
    toolbox: Option<&TenantScope>,
) -> Result<(), WrongScope> {
    match work {
        None => *work = toolbox.cloned(),
        Some(bound) if Some(&*bound) == toolbox => {}
        Some(_) => return Err(WrongScope),
    }
    Ok(())
}
