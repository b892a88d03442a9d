//! A session's jobs, by number, and how they are described to the model.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use agent_core::text::{Keep, Limit, Redactor, truncate_with};
use agent_core::tool::ToolOutput;

use super::job::{End, Job, JobUpdate};
use crate::command::failure::Failure;
use crate::command::result::shell_code;
use crate::lock::lock;

const TITLE_BYTES: usize = 120;

/// At most `limit` are running. As many that have ended are kept for their output, the newest first.
pub(super) struct Jobs {
    limit: usize,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    last_id: u64,
    jobs: BTreeMap<u64, (Arc<Job>, String)>,
}

impl Jobs {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            table: Mutex::default(),
        }
    }

    pub fn check_room(&self) -> Result<(), Failure> {
        self.table().check_room(self.limit)
    }

    /// Gives the job a number, unless too many are running.
    pub fn add(&self, job: &Arc<Job>, script: &str, redactor: &Redactor) -> Result<u64, Failure> {
        let words = redactor.redact(script);
        let words = words.split_whitespace().collect::<Vec<_>>().join(" ");
        let title = truncate_with(&words, Limit::Bytes(TITLE_BYTES), Keep::Head, "…").text;

        let mut table = self.table();
        table.check_room(self.limit)?;
        let ended = table
            .jobs
            .iter()
            .filter(|(_, (job, _))| job.end().is_some());
        let forgotten: Vec<_> = ended.rev().skip(self.limit).map(|(id, _)| *id).collect();
        table.jobs.retain(|id, _| !forgotten.contains(id));
        table.last_id += 1;
        let id = table.last_id;
        table.jobs.insert(id, (job.clone(), title.into_owned()));
        Ok(id)
    }

    pub fn get(&self, id: u64) -> Result<Arc<Job>, Failure> {
        let job = self.table().jobs.get(&id).map(|(job, _)| job.clone());
        job.ok_or(Failure::NoSuchJob(id))
    }

    pub fn list(&self) -> String {
        let mut lines = Vec::new();
        for (id, (job, title)) in &self.table().jobs {
            let mut line = status(*id, job.end().as_ref());
            if job.terminal().is_some() {
                line += " [terminal]";
            }
            if job.has_output() {
                line += " [unread output]";
            }
            lines.push(format!("{line} {title}"));
        }
        if lines.is_empty() {
            return "[no jobs]".into();
        }
        lines.join("\n")
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        lock(&self.table)
    }
}

impl Table {
    fn check_room(&self, limit: usize) -> Result<(), Failure> {
        let running = self.jobs.values().filter(|(job, _)| job.end().is_none());
        if running.count() >= limit {
            return Err(Failure::TooManyJobs(limit));
        }
        Ok(())
    }
}

/// The result of a call about job `id`.
pub(super) fn describe(id: u64, update: JobUpdate, notes: &[String]) -> ToolOutput {
    let mut lines = vec![status(id, update.end.as_ref())];
    lines.extend(notes.iter().map(|note| format!("[{note}]")));
    lines.extend(update.notes.iter().map(|note| format!("[sandbox: {note}]")));
    lines.push(match update.output.text {
        text if text.is_empty() => "[no new output]".into(),
        text => text,
    });
    let output = ToolOutput::new(lines.join("\n")).with_truncated(update.output.truncated);
    match update.end {
        Some(End::Exited(exit)) if !exit.stopped => output.with_exit_code(shell_code(&exit)),
        _ => output,
    }
}

fn status(id: u64, end: Option<&End>) -> String {
    let verb = |stopped: bool| if stopped { "stopped" } else { "ended" };
    match end {
        None => format!("[job {id}: running]"),
        Some(End::Gone { stopped }) => format!("[job {id}: {}]", verb(*stopped)),
        Some(End::Exited(exit)) => {
            format!(
                "[job {id}: {}] [exit: {}]",
                verb(exit.stopped),
                shell_code(exit)
            )
        }
        Some(End::Lost(why)) => format!("[job {id}: how it ended is not known: {why}]"),
    }
}
