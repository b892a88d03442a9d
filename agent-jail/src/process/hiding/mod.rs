//! Decides which paths are hidden from a command or read-only to it, and sets aside what it leaves for git to run.
//!
//! A broker's ledger says who wrote a file. Without one, authorship goes by time: what changes during a command is
//! the agent's, what changes while only a job runs could be anyone's, and any other change is someone else's.

mod config_copies;
mod controls;
mod exposure;
mod git_filter;
mod git_folder;
mod git_grants;
mod git_settings;
mod hard_links;
mod inventory;
mod protected_paths;
mod protection;
mod quarantine;
mod repositories;
mod secrets;
mod set_aside;
mod stand_ins;
mod tracer;
#[cfg_attr(not(target_os = "linux"), path = "no_unlocker.rs")]
mod unlocker;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use self::config_copies::ConfigCopies;
pub(super) use self::exposure::Exposure;
use self::git_settings::UserRules;
use self::quarantine::Quarantine;
use self::repositories::Repositories;
use self::secrets::Secrets;
use self::unlocker::Unlocker;
use super::error::SandboxError;
use super::guard::Guard;
use super::offload::drop_blocking;
use super::plan::{Layout, Restrictions, System, check_count};
use super::spec::{SandboxSpec, WorkspaceMode};
use crate::changes::Author;
use crate::fs::{DenyList, Jail};
use crate::sync::lock;

/// The model is told of this many things that were set aside.
const MAX_NOTES: usize = 10;

pub(super) struct Hiding {
    jail: Jail,
    pub guard: Arc<Guard>,
    user_rules: UserRules,
    state: Mutex<State>,
}

struct State {
    guard: Arc<Guard>,
    deny: DenyList,
    trusts_commands: bool,
    secrets: Secrets,
    repositories: Repositories,
    copies: ConfigCopies,
    commands: usize,
    jobs: usize,
    /// Whether a command's changes may not have been taken in yet.
    is_behind: bool,
    /// Whether the last update was for a command that has yet to get its restrictions.
    is_fresh: bool,
    notes: Vec<String>,
}

impl Hiding {
    /// Adds the repository's folders to `layout`, and configures git in its home.
    pub fn new(jail: &Jail, spec: &SandboxSpec, layout: &mut Layout) -> Result<Self, SandboxError> {
        let commits = spec.workspace_mode() == WorkspaceMode::Write && spec.git_commits();
        let relaxed = spec.relaxed_hiding();
        let failed = || SandboxError::os("configure git");
        git_grants::grant(layout, commits).map_err(failed())?;
        let user_rules =
            git_settings::install_from_env(layout, commits, relaxed).map_err(failed())?;
        let guard = Arc::new(Guard::new(jail, &layout.workspace, relaxed));
        let state = State {
            guard: guard.clone(),
            deny: jail.deny_list().clone(),
            trusts_commands: false,
            secrets: Secrets::new(jail, layout, relaxed, guard.clone()),
            repositories: Repositories::from_env(commits, relaxed).map_err(failed())?,
            copies: ConfigCopies::default(),
            commands: 0,
            jobs: 0,
            is_behind: false,
            is_fresh: false,
            notes: Vec::new(),
        };
        Ok(Self {
            jail: jail.clone(),
            guard,
            user_rules,
            state: Mutex::new(state),
        })
    }

    /// For commands that are not confined, and so may set up repositories as they please.
    pub fn trust_commands(&self) {
        self.state().trusts_commands = true;
    }

    /// Called once before each command, in every tier.
    pub fn command_starts(&self, layout: &Layout, has_broker: bool) -> Result<(), SandboxError> {
        let mut state = self.state();
        state.prepare(layout, &mut Unlocker::begin(layout)?)?;
        let is_alone = state.commands + state.jobs == 0;
        state.secrets.trusts_ledger = has_broker && (is_alone || state.secrets.trusts_ledger);
        state.commands += 1;
        state.is_fresh = true;
        Ok(())
    }

    /// Called for each attempt to start a command, in the tiers that can enforce the answer.
    pub fn restrictions(
        &self,
        layout: &Layout,
        system: &System,
    ) -> Result<(Restrictions, Exposure), SandboxError> {
        let mut state = self.state();
        let mut unlocker = Unlocker::begin(layout)?;
        if !std::mem::take(&mut state.is_fresh) {
            state.prepare(layout, &mut unlocker)?;
        }
        let State {
            secrets,
            repositories,
            copies,
            ..
        } = &mut *state;
        let protections = protected_paths::find(
            secrets,
            repositories.controls(),
            copies,
            system,
            &mut unlocker,
        )?;
        let exposure = Exposure::at_start(&protections, secrets, &mut unlocker);
        let mut restrictions =
            stand_ins::arrange(protections, &self.jail, layout, &self.user_rules)
                .map_err(SandboxError::os("read git's index"))?;
        check_count(layout, restrictions.files.len())?;
        let git_names = secrets.git_names().iter();
        restrictions.repositories = git_names.map(|it| layout.workspace.join(it)).collect();
        Ok((restrictions, exposure))
    }

    /// Whether a command that has only mounts could have read a secret. Call it after `command_ended`.
    pub fn has_exposed(&self, layout: &Layout, exposure: &Exposure) -> bool {
        let state = self.state();
        let unlocker = Unlocker::begin(layout).ok();
        unlocker.is_none_or(|mut unlocker| exposure.has_happened(&state.secrets, &mut unlocker))
    }

    /// Called once for each `command_starts` that succeeded. Gives notes for the model.
    pub fn command_ended(&self, layout: &Layout, left_running: bool) -> Vec<String> {
        let mut state = self.state();
        let notes = state.update_and_take_notes(layout);
        state.commands -= 1;
        state.jobs += usize::from(left_running);
        notes
    }

    /// Called when the last process that a command left running is gone. Gives notes for the model.
    pub fn job_ended(&self, layout: &Layout) -> Vec<String> {
        let mut state = self.state();
        let notes = state.update_and_take_notes(layout);
        state.jobs -= 1;
        notes
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl State {
    fn author(&self) -> Author {
        match (self.commands, self.jobs, self.is_behind) {
            (0, 0, false) => Author::Other,
            (1.., _, false) => Author::Agent,
            _ => Author::Unknown,
        }
    }

    /// Takes in what has changed since the last update.
    fn update(&mut self, unlocker: &mut Unlocker<'_>) -> std::io::Result<()> {
        let author = self.author();
        self.is_behind = author != Author::Other;
        self.is_fresh = false;
        self.secrets.update(author, unlocker)?;
        let too_deep = self.secrets.take_too_deep();
        if !self.trusts_commands {
            let mut quarantine = Quarantine {
                unlocker,
                deny: &self.deny,
                notes: &mut self.notes,
                has_broker: self.secrets.trusts_ledger,
                ledger: &self.guard.ledger,
            };
            if !too_deep.is_empty() {
                too_deep
                    .iter()
                    .for_each(|folder| quarantine.set_aside_too_deep(folder));
                self.secrets.update(author, quarantine.unlocker)?;
            }
            self.repositories
                .update(self.secrets.git_names(), author, &mut quarantine)?;
        }
        self.is_behind = false;
        Ok(())
    }

    fn prepare(
        &mut self,
        layout: &Layout,
        unlocker: &mut Unlocker<'_>,
    ) -> Result<(), SandboxError> {
        let mut prepare = || {
            self.update(unlocker)?;
            self.repositories.find_controls(unlocker)?;
            self.secrets.judge(unlocker)
        };
        prepare().map_err(|error| SandboxError::path(&layout.workspace, error))
    }

    fn update_and_take_notes(&mut self, layout: &Layout) -> Vec<String> {
        let updated = match Unlocker::begin(layout) {
            Ok(mut unlocker) => self
                .update(&mut unlocker)
                .map_err(|error| error.to_string()),
            Err(error) => Err(error.to_string()),
        };
        let mut notes = std::mem::take(&mut self.notes);
        if notes.len() > MAX_NOTES {
            let more = notes.drain(MAX_NOTES..).count();
            notes.push(format!(
                "{more} more files were set aside for the same reason."
            ));
        }
        notes.extend(self.copies.notes(layout));
        if let Err(error) = updated {
            self.is_behind = true;
            notes.push(format!(
                "The workspace could not be checked for what git would run ({error}). It is checked again before the next command."
            ));
        }
        notes.iter().for_each(|note| tracing::warn!("{note}"));
        notes
    }
}

impl Drop for Hiding {
    fn drop(&mut self) {
        // Giving watches back takes the kernel some milliseconds.
        drop_blocking(self.state().secrets.take_tracker());
    }
}

impl fmt::Debug for Hiding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hiding").finish_non_exhaustive()
    }
}
