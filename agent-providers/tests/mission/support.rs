use std::fmt::Display;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use agent_core::async_trait;
use agent_core::capability::{Capability, CodeChange};
use agent_core::event::Event;
use agent_jail::fs::Jail;
use agent_jail::process::{Guarantee, SandboxBuilder};
use agent_providers::mission::{
    AgentProvider, Failure, Finished, Invocation, Job, Manifest, Mission, MissionStatus,
    ProviderRegistry, Receipts, Runner,
};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const KEY: &str = "correct-horse-battery";

/// A workspace, with room beside it.
pub struct Place {
    pub root: TempDir,
    pub jail: Jail,
    events: Arc<Mutex<Vec<Event>>>,
}

impl Place {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("work")).unwrap();
        Self {
            jail: Jail::open(root.path().join("work")).unwrap(),
            root,
            events: Arc::default(),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.jail.root().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        self.jail.write(name, content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Makes an executable file outside the workspace.
    pub fn install(&self, name: &str, content: &str) -> PathBuf {
        let path = self.root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        chmod(&path, 0o755);
        path
    }

    pub fn receipts(&self) -> Receipts {
        Receipts::open(self.root.path().join("receipts")).unwrap()
    }

    pub fn runner(&self, registry: ProviderRegistry) -> Runner {
        Runner::new(registry, self.receipts()).with_sandbox(lenient)
    }

    pub fn mission(&self, task: impl Capability) -> Mission {
        let events = self.events.clone();
        Mission::new(&self.jail, task)
            .on_event(move |event| events.lock().unwrap().push(event.clone()))
    }

    /// Has the one provider of `registry` do `task`.
    pub async fn run(&self, registry: ProviderRegistry, task: impl Capability) -> Finished {
        let id = registry.describe().remove(0).id;
        self.runner(registry)
            .run(self.mission(task), &id)
            .await
            .unwrap()
    }

    /// The events so far, a line each.
    pub fn events(&self) -> Vec<String> {
        self.events
            .lock()
            .unwrap()
            .iter()
            .map(Event::to_string)
            .collect()
    }
}

/// The kernel does not count root's processes, and CI runs as root.
pub fn lenient(builder: SandboxBuilder) -> SandboxBuilder {
    builder.accept(Guarantee::ProcessLimit)
}

pub fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

pub fn change() -> CodeChange {
    CodeChange::new("Change something.")
}

/// `json` with the fields of `patch` put in, at any depth. A null removes one.
pub fn patched(mut json: Value, patch: Value) -> Value {
    let (Value::Object(fields), Value::Object(changes)) = (&mut json, &patch) else {
        return patch;
    };
    for (name, change) in changes {
        let old = fields.shift_remove(name).unwrap_or_default();
        fields.extend((!change.is_null()).then(|| (name.clone(), patched(old, change.clone()))));
    }
    json
}

pub fn document(patch: Value) -> Value {
    let base = json!({
        "schema_version": 1, "id": "example", "display_name": "Example Agent", "adapter": "example",
        "capabilities": ["code_change", "sourced_report"], "network_policy": "none",
        "sandbox_profile": {"workspace_mode": "workspace-write", "memory_mb": 512, "cpu_seconds": 60, "processes": 64},
        "executables": {"sh": {"candidates": ["/bin/sh"]}},
    });
    patched(base, patch)
}

pub fn manifest(patch: Value) -> Manifest {
    Manifest::parse(&document(patch).to_string()).unwrap()
}

/// A shipped manifest with other programs and other hosts.
pub fn variant(shipped: &Manifest, patch: Value) -> Manifest {
    assert!(
        patch.get("egress_allowlist").is_some(),
        "a test must not run with the real allowlist"
    );
    Manifest::parse(&patched(serde_json::from_str(shipped.as_json()).unwrap(), patch).to_string())
        .unwrap()
}

pub fn registry(patch: Value, adapter: impl AgentProvider + 'static) -> ProviderRegistry {
    ProviderRegistry::new()
        .with_provider(manifest(patch), adapter)
        .unwrap()
}

/// An adapter that does its work itself, and says that it is finished.
pub struct Doing<F>(pub F);

#[async_trait]
impl<F: Fn(&Job) + Send + Sync> AgentProvider for Doing<F> {
    async fn perform(&self, job: &Job) -> Result<(), Failure> {
        (self.0)(job);
        job.finish();
        Ok(())
    }
}

pub fn doing(work: impl Fn(&Job) + Send + Sync + 'static) -> ProviderRegistry {
    registry(json!({"executables": null}), Doing(work))
}

/// An adapter that runs a script. Each line is a message, redacted only by the runner.
pub struct Script(pub String, pub fn(Invocation, &Job) -> Invocation);

impl Script {
    pub fn new(script: impl Into<String>) -> Self {
        Self(script.into(), |invocation, _| invocation)
    }
}

#[async_trait]
impl AgentProvider for Script {
    async fn perform(&self, job: &Job) -> Result<(), Failure> {
        let invocation = (self.1)(
            Invocation::new(job.program("sh")?).args(["-c", &self.0]),
            job,
        );
        job.execute(invocation, |line| {
            job.emit(Event::message(&Default::default(), line))
        })
        .await?;
        job.finish();
        Ok(())
    }
}

#[track_caller]
pub fn assert_has(text: impl Display, part: &str) {
    assert!(
        text.to_string().contains(part),
        "{part:?} is not in: {text}"
    );
}

#[track_caller]
pub fn assert_ended(finished: &Finished, status: MissionStatus, part: &str) {
    assert_eq!(
        finished.receipt.status, status,
        "{:?}",
        finished.receipt.reason
    );
    assert_has(finished.receipt.reason.as_deref().unwrap_or_default(), part);
}

#[track_caller]
pub fn assert_done(finished: &Finished) {
    assert_eq!(
        (finished.receipt.status, &finished.receipt.reason),
        (MissionStatus::Done, &None)
    );
}
