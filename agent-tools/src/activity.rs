//! What the command tools of a toolbox tell its file tools.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::SystemTime;

use agent_core::tool::ToolContext;
use agent_jail::fs::Jail;

use crate::lock::lock;

/// When a command began and ended.
type Period = (SystemTime, SystemTime);

/// The folder that commands have as `TMPDIR`.
#[derive(Clone)]
#[cfg_attr(not(feature = "files"), allow(dead_code))]
pub(crate) struct TemporaryFolder {
    pub jail: Jail,
    /// Its path, as commands see it.
    pub name: PathBuf,
}

#[derive(Default)]
struct Activity {
    periods: VecDeque<Period>,
    temporary: Option<TemporaryFolder>,
}

/// By workspace, since clones of one toolbox may serve several.
#[derive(Default)]
struct Activities(Mutex<HashMap<PathBuf, Activity>>);

/// The run keeps its latest periods under this many keys in turn, so that each command stores only its own.
const STORED_PERIODS: usize = 256;

fn period_key(number: usize) -> String {
    format!("commands:{}", number % STORED_PERIODS)
}

fn with_activity<T>(cx: &ToolContext, workspace: &Jail, job: impl FnOnce(&mut Activity) -> T) -> T {
    let activities = cx.shared::<Activities>();
    let mut all = lock(&activities.0);
    job(all.entry(workspace.root().into()).or_default())
}

/// Notes a command that began at `start` and has just returned.
#[cfg(feature = "command")]
pub(crate) fn record_command(
    cx: &ToolContext,
    workspace: &Jail,
    start: SystemTime,
    temporary: &TemporaryFolder,
) {
    let period = (start, SystemTime::now());
    let number = cx.state().get::<usize>("commands").unwrap_or(0);
    // A run that is full still has the toolbox's memory.
    _ = cx.state().set(period_key(number), &period);
    _ = cx.state().set("commands", &(number + 1));
    with_activity(cx, workspace, |activity| {
        activity.periods.push_front(period);
        activity.periods.truncate(STORED_PERIODS);
        activity.temporary = Some(temporary.clone());
    });
}

/// Whether one of the agent's commands was running at a `time` that a file was stamped with.
#[cfg(feature = "files")]
pub(crate) fn command_ran_at(cx: &ToolContext, workspace: &Jail, time: SystemTime) -> bool {
    /// How far the kernel's clock for files lags behind.
    const TICK: std::time::Duration = std::time::Duration::from_millis(10);

    let covers = |(start, end): Period| start <= time + TICK && time <= end;
    let mut stored = (0..STORED_PERIODS).map_while(|number| cx.state().get(&period_key(number)));
    stored.any(covers) || with_activity(cx, workspace, |it| it.periods.iter().copied().any(covers))
}

#[cfg(feature = "files")]
pub(crate) fn temporary_folder(cx: &ToolContext, workspace: &Jail) -> Option<TemporaryFolder> {
    with_activity(cx, workspace, |activity| activity.temporary.clone())
}
