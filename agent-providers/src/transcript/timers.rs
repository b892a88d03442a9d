//! How often a tailer looks, and how soon it reports.

use std::time::Duration;

use agent_core::event::StatusMachine;

const SHORTEST: Duration = Duration::from_millis(10);
const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);

/// The timers of a [`Tailer`](super::Tailer). No value stops one or makes it spin: zero leaves a timer as
/// it was, and anything else is held between 10 milliseconds and a day.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Timers {
    pub(super) poll: Duration,
    pub(super) idle_after: Duration,
    pub(super) heartbeat: Duration,
}

impl Default for Timers {
    fn default() -> Self {
        Self {
            poll: Duration::from_millis(500),
            idle_after: StatusMachine::DEFAULT_IDLE_AFTER,
            heartbeat: StatusMachine::DEFAULT_HEARTBEAT,
        }
    }
}

impl Timers {
    /// Timers from settings in milliseconds, as a user typed them. One that is blank, zero, negative or no
    /// number keeps its default, with a `tracing` warning unless it is blank.
    pub fn from_settings(poll_ms: &str, idle_after_ms: &str, heartbeat_ms: &str) -> Self {
        Self::default()
            .with_poll(parse("poll", poll_ms))
            .with_idle_after(parse("idle_after", idle_after_ms))
            .with_heartbeat(parse("heartbeat", heartbeat_ms))
    }

    /// Sets the pause after reaching the end of the file. The default is 500 milliseconds.
    #[must_use]
    pub fn with_poll(self, interval: Duration) -> Self {
        Self {
            poll: usable(interval, self.poll),
            ..self
        }
    }

    /// Sets how long a running session may be silent before it counts as idle. The default is 30 seconds.
    #[must_use]
    pub fn with_idle_after(self, silence: Duration) -> Self {
        Self {
            idle_after: usable(silence, self.idle_after),
            ..self
        }
    }

    /// Sets how long after the last status an unchanged one is repeated. The default is 15 seconds.
    #[must_use]
    pub fn with_heartbeat(self, interval: Duration) -> Self {
        Self {
            heartbeat: usable(interval, self.heartbeat),
            ..self
        }
    }
}

fn usable(wanted: Duration, otherwise: Duration) -> Duration {
    if wanted.is_zero() {
        otherwise
    } else {
        wanted.clamp(SHORTEST, LONGEST)
    }
}

/// Zero, if the setting cannot be used.
fn parse(timer: &str, setting: &str) -> Duration {
    let setting = setting.trim();
    let millis = setting.parse::<f64>().ok();
    let wanted = millis
        .and_then(|millis| Duration::try_from_secs_f64(millis / 1000.0).ok())
        .unwrap_or_default();
    if wanted.is_zero() && !setting.is_empty() {
        tracing::warn!(
            timer,
            ?setting,
            "not a positive number of milliseconds; using the default"
        );
    }
    wanted
}
