//! The most that a provider may ask for, derived from its manifest alone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agent_core::capability::Access;
use agent_jail::process::{Limit, Network, Program, SandboxSpec, WorkspaceMode};

use super::manifest::Mode;
use super::programs::{expand, find};
use super::{Invocation, Manifest};

#[derive(Debug, Clone)]
pub(super) struct Ceiling {
    pub spec: SandboxSpec,
    /// By the manifest's names for them.
    pub paths: BTreeMap<String, PathBuf>,
    programs: Vec<Program>,
    manifest: Manifest,
}

impl Ceiling {
    /// Finds the programs and examines their owners, so it blocks.
    pub fn derive(
        manifest: &Manifest,
        home: Option<&Path>,
        access: &Access,
    ) -> Result<Self, String> {
        let mut ceiling = Self::with_placeholder_programs(manifest, home, access)?;
        for (name, executable) in &manifest.document().executables {
            let installed = find(name, executable, home)?;
            if let Some(root) = installed.runtime_root {
                ceiling.spec = ceiling.spec.with_read_grant(root);
            }
            ceiling
                .paths
                .insert(name.clone(), installed.program.path().to_owned());
            ceiling.programs.push(installed.program);
        }
        Ok(ceiling)
    }

    /// The ceiling with made-up paths for its programs, none of which can be started.
    pub fn with_placeholder_programs(
        manifest: &Manifest,
        home: Option<&Path>,
        access: &Access,
    ) -> Result<Self, String> {
        let document = manifest.document();
        let profile = &document.sandbox_profile;
        let hosts = document.egress_allowlist.clone();
        let mut spec = SandboxSpec::new()
            .with_workspace_mode(workspace_mode(manifest, access)?)
            .with_network(if hosts.is_empty() {
                Network::None
            } else {
                Network::Allowlist(hosts)
            })
            .with_limit(Limit::MemoryMb, profile.memory_mb)
            .with_limit(Limit::CpuSeconds, profile.cpu_seconds)
            .with_limit(Limit::Processes, profile.processes);
        spec = access
            .read_only_paths()
            .fold(spec, SandboxSpec::with_read_only_path);
        for path in &profile.read_grants {
            spec = spec.with_read_grant(expand(path, home)?);
        }
        for path in &profile.masked_paths {
            spec = spec.with_masked_path(expand(path, home)?);
        }
        let paths = document
            .executables
            .keys()
            .map(|name| (name.clone(), Path::new("/nonexistent").join(name)));
        Ok(Self {
            spec,
            paths: paths.collect(),
            programs: Vec::new(),
            manifest: manifest.clone(),
        })
    }

    /// The sandbox for `invocation`, or what it asks for that the manifest does not declare.
    pub fn admit(&self, invocation: &Invocation) -> Result<SandboxSpec, String> {
        // Every field is named, so that a new one cannot go without a rule.
        let Invocation {
            program,
            args: _,
            stdin: _,
            credentials,
            settings,
            sandbox,
        } = invocation;
        let document = self.manifest.document();
        if !self.paths.values().any(|declared| declared == program) {
            return Err(format!(
                "the program {program:?} is not one that the manifest declares"
            ));
        }
        if let Some(id) = credentials
            .iter()
            .find(|id| !document.credential_ids.contains(id))
        {
            return Err(format!(
                "the credential {id:?} is not one that the manifest declares"
            ));
        }
        if let Some(name) = settings
            .keys()
            .find(|name| !document.settings.contains(name))
        {
            return Err(format!(
                "the setting {name:?} is not one that the manifest declares"
            ));
        }
        self.spec
            .narrow(sandbox.as_ref().unwrap_or(&self.spec).clone())
            .map_err(|widening| widening.to_string())
    }

    pub fn program(&self, path: &Path) -> Option<&Program> {
        self.programs.iter().find(|program| program.path() == path)
    }
}

fn workspace_mode(manifest: &Manifest, access: &Access) -> Result<WorkspaceMode, String> {
    match (
        access.writes(),
        manifest.document().sandbox_profile.workspace_mode,
    ) {
        (false, _) => Ok(WorkspaceMode::ReadOnly),
        (true, Mode::WorkspaceWrite) => Ok(WorkspaceMode::Write),
        (true, Mode::ReadOnly) => Err(format!(
            "the task changes the workspace, which {} may only read",
            manifest.display_name()
        )),
    }
}
