//! What a host can choose.

use std::time::Duration;

use agent_jail::process::{ProgramError, Trust};
use serde::{Deserialize, Serialize};

const MAX_TIMEOUT_MS: u64 = 24 * 60 * 60 * 1000;
/// Room for the line that gives a cut output's size and the path of its spill.
const MIN_OUTPUT_BYTES: usize = 256;
const SPILL_AFTER_BYTES: usize = 1_000_000;

/// How much of one stream is shown, and past what size it is saved.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub shown: usize,
    pub saved_after: usize,
}

impl Bounds {
    fn new(shown: usize, spill_after: usize, saves_all: bool) -> Self {
        let saved_after = match saves_all {
            true => spill_after.min(shown),
            false => spill_after,
        };
        Self { shown, saved_after }
    }
}

/// The allowlist and limits of [`run_command`](super::run_command).
///
/// The stored keys, all optional, are `allowed`, `trust`, `refuse_metacharacters`, `timeout_ms`,
/// `stdout_bytes`, `stderr_bytes`, `spill_after_bytes` and `save_output`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CommandSettings {
    pub(super) allowed: Vec<String>,
    pub(super) trust: Trust,
    pub(super) refuse_metacharacters: bool,
    pub(super) timeout_ms: u64,
    pub(super) stdout_bytes: usize,
    pub(super) stderr_bytes: usize,
    spill_after_bytes: usize,
    save_output: bool,
}

impl Default for CommandSettings {
    fn default() -> Self {
        Self {
            allowed: Vec::new(),
            trust: Trust::System,
            refuse_metacharacters: true,
            timeout_ms: 60_000,
            stdout_bytes: 32 << 10,
            stderr_bytes: 16 << 10,
            spill_after_bytes: SPILL_AFTER_BYTES,
            save_output: false,
        }
    }
}

impl CommandSettings {
    /// Allows these programs too, each by its name or absolute path. None is allowed by default.
    #[must_use]
    pub fn allow(mut self, programs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.allowed.extend(programs.into_iter().map(Into::into));
        self
    }

    /// Who may have installed the programs. The default is [`Trust::System`], which rustup's `cargo` fails.
    #[must_use]
    pub fn with_trust(self, trust: Trust) -> Self {
        Self { trust, ..self }
    }

    /// Whether to refuse an argument that a shell would interpret, as is the default, or to pass it unchanged.
    #[must_use]
    pub fn with_refuse_metacharacters(self, refuse_metacharacters: bool) -> Self {
        Self {
            refuse_metacharacters,
            ..self
        }
    }

    /// How long a program may run: 60 s by default, a day at most.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self {
            timeout_ms: millis(timeout),
            ..self
        }
    }

    /// How much of the standard output a result holds: 32 KiB by default, 256 bytes at least.
    #[must_use]
    pub fn with_stdout_bytes(self, stdout_bytes: usize) -> Self {
        Self {
            stdout_bytes,
            ..self
        }
    }

    /// How much of the standard error a result holds: 16 KiB by default, 256 bytes at least.
    #[must_use]
    pub fn with_stderr_bytes(self, stderr_bytes: usize) -> Self {
        Self {
            stderr_bytes,
            ..self
        }
    }

    /// The size past which a stream is also saved whole, for `read_file` to page. 1 MB by default.
    #[must_use]
    pub fn with_spill_after_bytes(self, spill_after_bytes: usize) -> Self {
        Self {
            spill_after_bytes,
            ..self
        }
    }

    /// Whether all output that is too long to show is saved, however far under that size. Off by default.
    #[must_use]
    pub fn with_saved_output(self, save_output: bool) -> Self {
        Self {
            save_output,
            ..self
        }
    }

    pub(super) fn bounds(&self, shown: usize) -> Bounds {
        Bounds::new(shown, self.spill_after_bytes, self.save_output)
    }

    pub(super) fn validate(&self) -> Result<(), CommandSetupError> {
        check_timeout("timeout_ms", self.timeout_ms)?;
        check_output("stdout_bytes", self.stdout_bytes)?;
        check_output("stderr_bytes", self.stderr_bytes)
    }
}

/// The limits of [`run_shell`](super::run_shell) and of a [`ShellSession`](super::ShellSession).
///
/// The stored keys, all optional, are `bash`, `trust`, `timeout_ms`, `max_timeout_ms`, `output_bytes`,
/// `spill_after_bytes`, `save_output` and `max_jobs`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ShellSettings {
    pub(super) bash: String,
    pub(super) trust: Trust,
    pub(super) timeout_ms: u64,
    pub(super) max_timeout_ms: u64,
    pub(super) output_bytes: usize,
    spill_after_bytes: usize,
    save_output: bool,
    pub(super) max_jobs: usize,
}

impl Default for ShellSettings {
    fn default() -> Self {
        Self {
            bash: "bash".into(),
            trust: Trust::System,
            timeout_ms: 30_000,
            max_timeout_ms: 300_000,
            output_bytes: 32 << 10,
            spill_after_bytes: SPILL_AFTER_BYTES,
            save_output: false,
            max_jobs: 16,
        }
    }
}

impl ShellSettings {
    /// Which bash to run, by name or absolute path, and who may have installed it. The system's by default.
    #[must_use]
    pub fn with_bash(self, bash: impl Into<String>, trust: Trust) -> Self {
        Self {
            bash: bash.into(),
            trust,
            ..self
        }
    }

    /// How long a command may run if the model does not say. 30 s by default, and never over the maximum.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self {
            timeout_ms: millis(timeout),
            ..self
        }
    }

    /// The longest that any command may run: 300 s by default, a day at most.
    #[must_use]
    pub fn with_max_timeout(self, max_timeout: Duration) -> Self {
        Self {
            max_timeout_ms: millis(max_timeout),
            ..self
        }
    }

    /// How much output a result holds: 32 KiB by default, 256 bytes at least.
    #[must_use]
    pub fn with_output_bytes(self, output_bytes: usize) -> Self {
        Self {
            output_bytes,
            ..self
        }
    }

    /// The size past which output is also saved whole, for `read_file` to page. 1 MB by default.
    #[must_use]
    pub fn with_spill_after_bytes(self, spill_after_bytes: usize) -> Self {
        Self {
            spill_after_bytes,
            ..self
        }
    }

    /// Whether all output that is too long to show is saved, however far under that size. Off by default.
    #[must_use]
    pub fn with_saved_output(self, save_output: bool) -> Self {
        Self {
            save_output,
            ..self
        }
    }

    pub(super) fn bounds(&self, shown: usize) -> Bounds {
        Bounds::new(shown, self.spill_after_bytes, self.save_output)
    }

    /// How many jobs of a session may run at once: 16 by default. With 0, nothing outlives its call.
    #[must_use]
    pub fn with_max_jobs(self, max_jobs: usize) -> Self {
        Self { max_jobs, ..self }
    }

    pub(super) fn validate(&self) -> Result<(), CommandSetupError> {
        check_timeout("timeout_ms", self.timeout_ms)?;
        check_timeout("max_timeout_ms", self.max_timeout_ms)?;
        check_output("output_bytes", self.output_bytes)
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

fn check_timeout(key: &str, value: u64) -> Result<(), CommandSetupError> {
    let invalid =
        || CommandSetupError::Setting(format!("{key} must be from 1 to {MAX_TIMEOUT_MS}"));
    (1..=MAX_TIMEOUT_MS)
        .contains(&value)
        .then_some(())
        .ok_or_else(invalid)
}

fn check_output(key: &str, value: usize) -> Result<(), CommandSetupError> {
    let invalid =
        || CommandSetupError::Setting(format!("{key} must be at least {MIN_OUTPUT_BYTES}"));
    (value >= MIN_OUTPUT_BYTES)
        .then_some(())
        .ok_or_else(invalid)
}

/// Why a command tool could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CommandSetupError {
    /// A setting has a value that cannot work.
    #[error("invalid command settings: {0}")]
    Setting(String),
    /// A program is missing or is not trusted.
    #[error(transparent)]
    Program(#[from] ProgramError),
    /// The sandbox could not open a session, for the reason given.
    #[error("cannot open a shell session: {0}")]
    Session(String),
}
