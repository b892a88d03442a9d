//! Makes a tool of blocking functions, which run off the async runtime.

use std::sync::Arc;
use std::time::Duration;

use agent_core::tool::{FnTool, Preparation, ToolContext, ToolError, ToolExecutor, ToolOutput};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::call::Call;
use super::change::Change;
use super::error::Result;
use super::lock::{self, Locks};
use super::names::Spelled;
use super::preview;
use super::sync::blocking;
use super::workspace::Workspace;
use crate::arguments;

/// A change that has begun to rename is awaited, so that the model learns what became of it.
const TIME_TO_FINISH_A_CHANGE: Duration = Duration::from_secs(5);

/// The arguments of a tool that only reads.
pub(super) trait Reads: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    fn path_mut(&mut self) -> &mut String;

    fn run(self, call: &Call) -> Result<ToolOutput>;
}

/// The arguments of a tool that changes files.
pub(super) trait Changes:
    Serialize + DeserializeOwned + JsonSchema + Send + 'static
{
    /// Whether repeating a call has no further effect.
    const IS_IDEMPOTENT: bool = false;

    fn paths_mut(&mut self) -> Vec<&mut String>;

    /// What [`run`](Self::run) would change, as things stand.
    fn plan(self, call: &Call) -> Result<Vec<Change>>;

    /// The plan as a diff.
    fn describe(call: &Call, plan: &[Change]) -> String {
        preview::diffs(call, plan)
    }

    fn run(self, call: &Call, locks: &Locks) -> Result<ToolOutput>;
}

pub(super) fn reading<A: Reads>(
    workspace: &Arc<Workspace>,
    name: &str,
    description: &str,
) -> Arc<dyn ToolExecutor> {
    let prepare = |mut arguments: A, call: &Call| {
        let effect = preview::resolve_read(call, arguments.path_mut());
        Ok(preview::of_read(call, Preparation::of(&arguments)?, effect))
    };
    Arc::new(tool(workspace, name, description, prepare, A::run).read_only())
}

pub(super) fn changing<A: Changes>(
    workspace: &Arc<Workspace>,
    name: &str,
    description: &str,
) -> Arc<dyn ToolExecutor> {
    let prepare = |mut arguments: A, call: &Call| {
        let _guard = call.workspace.read_lock();
        let effects = preview::resolve_writes(call, arguments.paths_mut())?;
        let preparation = Preparation::of(&arguments)?.with_effects(effects);
        let plan = arguments.plan(call);
        Ok(preview::of_changes(call, preparation, plan, A::describe))
    };
    let run = |mut arguments: A, call: &Call| {
        let _guard = call.workspace.write_lock();
        let locks = lock_all(call, &arguments.paths_mut())?;
        arguments.run(call, &locks)
    };
    let tool = tool(workspace, name, description, prepare, run).with_grace(TIME_TO_FINISH_A_CHANGE);
    match A::IS_IDEMPOTENT {
        true => Arc::new(tool.idempotent()),
        false => Arc::new(tool),
    }
}

/// A path that leads nowhere is passed over, and the call will fail on it.
fn lock_all(call: &Call, typed: &[&mut String]) -> Result<Locks> {
    let Workspace { jail, limits, .. } = &*call.workspace;
    let find = |typed: &&mut String| {
        let entry = jail.entry(Spelled::new(jail, typed).ok()?.path).ok()?;
        Some(entry.path().to_owned())
    };
    let most = limits.batch_edits.max(2);
    let paths = typed.iter().take(most).filter_map(find).collect();
    let locks = Locks::take(jail, paths, || call.check_cancelled().is_ok());
    call.check_cancelled()?;
    locks.map_err(|path| {
        let text = format!(
            "Another program has held a lock on {path:?} for {:?}, so nothing was changed. Try again when it is done.",
            lock::TIMEOUT
        );
        ToolError::new("file_busy", text)
    })
}

fn tool<A: Serialize + DeserializeOwned + JsonSchema + Send + 'static>(
    workspace: &Arc<Workspace>,
    name: &str,
    description: &str,
    prepare: fn(A, &Call) -> Result<Preparation>,
    run: fn(A, &Call) -> Result<ToolOutput>,
) -> FnTool {
    let to_prepare = workspace.clone();
    let to_run = workspace.clone();
    let run = move |arguments, cx| off_the_runtime(to_run.clone(), cx, arguments, run);
    let tool = FnTool::new(name, description, run)
        .closed_world()
        .with_normalizer(arguments::normalize);
    tool.with_prepare(move |arguments: A, cx| {
        let workspace = to_prepare.clone();
        async move {
            match cx.wants_preview() {
                true => off_the_runtime(workspace, cx, arguments, prepare).await,
                false => Preparation::of(&arguments),
            }
        }
    })
}

async fn off_the_runtime<A: Send + 'static, T: Send + 'static>(
    workspace: Arc<Workspace>,
    cx: ToolContext,
    arguments: A,
    job: fn(A, &Call) -> Result<T>,
) -> Result<T> {
    let waiting = Arc::new(());
    let call = Call {
        workspace,
        cx,
        caller: Arc::downgrade(&waiting),
    };
    blocking(move || job(arguments, &call)).await
}
