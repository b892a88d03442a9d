//! Time limits that stand still while a person signs in, and the pauses between tries.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::failure::Failure;

/// Counts the pauses that are under way. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Clock(watch::Sender<usize>);

impl Clock {
    pub fn timer(&self, limit: Duration) -> Timer {
        Timer {
            clock: self.clone(),
            limit,
            left: limit,
        }
    }

    /// Stops every timer until the result is dropped.
    #[cfg(feature = "mcp-http")]
    pub fn pause(&self) -> impl Send + use<> {
        struct Pause(Clock);
        impl Drop for Pause {
            fn drop(&mut self) {
                self.0.0.send_modify(|pauses| *pauses -= 1);
            }
        }
        self.0.send_modify(|pauses| *pauses += 1);
        Pause(self.clone())
    }
}

/// One limit for all the jobs that it runs.
pub(super) struct Timer {
    clock: Clock,
    limit: Duration,
    left: Duration,
}

impl Timer {
    pub fn left(&self) -> Duration {
        self.left
    }

    pub async fn run<T>(
        &mut self,
        job: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let mut job = std::pin::pin!(job);
        let mut pauses = self.clock.0.subscribe();
        loop {
            let is_paused = *pauses.borrow_and_update() > 0;
            let step = async {
                tokio::select! {
                    outcome = &mut job => Some(outcome),
                    _ = pauses.changed() => None,
                }
            };
            let outcome = match is_paused {
                true => step.await,
                false => self.spend(step).await?,
            };
            if let Some(outcome) = outcome {
                return outcome;
            }
        }
    }

    async fn spend<T>(&mut self, step: impl Future<Output = T>) -> Result<T, Failure> {
        let start = Instant::now();
        let output = timeout(self.left, step).await;
        self.left = self.left.saturating_sub(start.elapsed());
        output.map_err(|_| Failure::Timeout(self.limit))
    }
}

/// Spaces out the openings of a stream that keeps ending.
#[derive(Default)]
pub(super) struct Backoff {
    last_try: Option<Instant>,
    pause: Duration,
}

impl Backoff {
    const SHORTEST: Duration = Duration::from_millis(250);
    const LONGEST: Duration = Duration::from_secs(30);

    /// The pause doubles each time, and starts afresh after a try that lasted.
    pub async fn wait(&mut self) {
        if self.last_try.is_some_and(|it| it.elapsed() > Self::LONGEST) {
            self.pause = Duration::ZERO;
        }
        sleep(self.pause).await;
        self.pause = (self.pause * 2).clamp(Self::SHORTEST, Self::LONGEST);
        self.last_try = Some(Instant::now());
    }
}

#[cfg(all(test, feature = "mcp-http"))]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_limit_counts_all_jobs_and_no_pause() {
        let seconds = Duration::from_secs;
        let clock = Clock::default();
        let mut timer = clock.timer(seconds(10));
        let start = Instant::now();
        let first = async {
            sleep(seconds(4)).await;
            let _pause = clock.pause();
            sleep(seconds(100)).await;
            Ok(())
        };
        timer.run(first).await.unwrap();
        let second = timer.run::<()>(std::future::pending()).await;
        assert!(matches!(second, Err(Failure::Timeout(_))));
        assert_eq!(start.elapsed(), seconds(110));
    }
}
