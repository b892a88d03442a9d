//! What has been found in a script and in those that it holds.

use std::time::{Duration, Instant};

use super::folders::{Candidates, Folders};
use super::unclear::Unclear;
use super::variables::Variables;
use super::word::Word;

/// Twice what the kernel lets a command be.
pub(super) const MAX_SCRIPT_BYTES: usize = 256 << 10;
/// How deep substitutions, wrappers and scripts within scripts may nest.
const MAX_NESTING: usize = 24;
const MAX_WORDS: usize = 20_000;
/// The parser can be slow to recover from errors.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// One thing that a script could do.
#[derive(Debug)]
pub(in crate::permissions) enum Step {
    Run {
        words: Vec<Word>,
        /// It touches nothing but its input and output, and what other steps stand for.
        is_incidental: bool,
        folders: Candidates,
    },
    Read(Word, Candidates),
    Write(Word, Candidates),
    /// It sets or unsets a variable that programs, or the shell itself, may obey.
    Set {
        name: String,
        value: Option<String>,
    },
    Unclear(Unclear),
}

pub(super) struct Analysis {
    pub folders: Folders,
    pub variables: Variables,
    pub deadline: Instant,
    steps: Vec<Step>,
    doubt: Option<Unclear>,
    nesting: usize,
    words: usize,
}

impl Analysis {
    pub fn new(folder: &str) -> Self {
        Self {
            folders: Folders::new(folder),
            variables: Variables::default(),
            deadline: Instant::now() + TIME_LIMIT,
            steps: Vec::new(),
            doubt: None,
            nesting: 0,
            words: 0,
        }
    }

    pub fn push(&mut self, step: Step) {
        self.words += match &step {
            Step::Run { words, .. } => words.len(),
            _ => 1,
        };
        match self.words <= MAX_WORDS {
            true => self.steps.push(step),
            false => self.unclear("it has over 20,000 words"),
        }
    }

    /// Reading goes on after this, since a later part may be denied.
    pub fn unclear(&mut self, cause: Unclear) {
        self.doubt.get_or_insert(cause);
    }

    pub fn is_nested(&self) -> bool {
        self.nesting > 1
    }

    /// Goes one level deeper, until [`leave`](Self::leave).
    pub fn enter(&mut self) -> Result<(), Unclear> {
        if self.nesting == MAX_NESTING {
            return Err("it nests over 24 deep");
        }
        self.nesting += 1;
        Ok(())
    }

    pub fn leave(&mut self) {
        self.nesting -= 1;
    }

    /// Does `job` one level deeper, and notes why it could not.
    pub fn nested(&mut self, job: impl FnOnce(&mut Self) -> Result<(), Unclear>) {
        let outcome = self.enter().and_then(|()| {
            let outcome = job(self);
            self.leave();
            outcome
        });
        outcome.unwrap_or_else(|cause| self.unclear(cause));
    }

    pub fn finish(mut self) -> Vec<Step> {
        if let Err(cause) = self.variables.check() {
            self.unclear(cause);
        }
        if self.folders.are_unknown() {
            for step in &mut self.steps {
                if let Step::Run { folders, .. }
                | Step::Read(_, folders)
                | Step::Write(_, folders) = step
                {
                    *folders = None;
                }
            }
        }
        self.steps.extend(self.doubt.map(Step::Unclear));
        self.steps
    }
}
