//! Wrappers that try again: with the same provider, or with another.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::{
    Delta, ErrorKind, ModelInfo, OnDelta, Provider, ProviderError, Reply, Request, Settings,
    SpareAttempts, Waste,
};
use crate::text::Redactor;

/// Most rate limits count by the minute.
const RATE_LIMIT_PERIOD: Duration = Duration::from_secs(61);

/// Repeats a request that failed in a way that may pass. To the run, all attempts are one turn.
///
/// It waits as long as the server asks, or else backs off with jitter. It gives up at once, with the server's error, if
/// the wait would pass the run's deadline or another attempt its hard budget. Put it inside a [`Fallback`], not around
/// one.
#[derive(Debug, Clone)]
pub struct Retry<P> {
    inner: P,
    retries: u32,
    first_delay: Duration,
    max_delay: Duration,
    max_retry_after: Duration,
    outlasts_rate_limits: bool,
}

impl<P: Provider> Retry<P> {
    /// Retries twice, backing off from 0.5 s up to 8 s, and heeds a `Retry-After` of up to 120 s.
    ///
    /// After a rate limit that names no wait, the waits grow so that together they outlast a minute.
    pub fn new(inner: P) -> Self {
        Self {
            inner,
            retries: 2,
            first_delay: Duration::from_millis(500),
            max_delay: Duration::from_secs(8),
            max_retry_after: Duration::from_secs(120),
            outlasts_rate_limits: true,
        }
    }

    /// Sets how many attempts may follow the first.
    #[must_use]
    pub fn with_retries(mut self, retries: u32) -> Self {
        self.retries = retries;
        self
    }

    /// Sets the first delay, which doubles each time up to `max`. Jitter takes up to half off each.
    ///
    /// These delays then apply to rate limits too.
    #[must_use]
    pub fn with_backoff(mut self, first: Duration, max: Duration) -> Self {
        self.first_delay = first;
        self.max_delay = max;
        self.outlasts_rate_limits = false;
        self
    }

    /// Sets the longest wait that a server may ask for.
    #[must_use]
    pub fn with_max_retry_after(mut self, wait: Duration) -> Self {
        self.max_retry_after = wait;
        self
    }

    fn delay(&self, error: &ProviderError, retried: u32) -> Option<Duration> {
        if !error.is_retryable() || retried >= self.retries {
            return None;
        }
        match error.retry_after {
            Some(wait) => (wait <= self.max_retry_after).then_some(wait),
            None if error.kind == ErrorKind::RateLimited && self.outlasts_rate_limits => {
                Some(rate_limit_delay(retried, self.retries))
            }
            None => {
                let half = self
                    .first_delay
                    .saturating_mul(2u32.saturating_pow(retried))
                    .min(self.max_delay)
                    / 2;
                Some(half.saturating_add(half.mul_f64(fastrand::f64())))
            }
        }
    }
}

/// Each wait is four times the one before, and the first four, or all if there are fewer, fill the period.
fn rate_limit_delay(retried: u32, retries: u32) -> Duration {
    let shares: u32 = (0..retries.min(4)).map(|step| 4u32.pow(step)).sum();
    let delay = RATE_LIMIT_PERIOD / shares * 4u32.pow(retried.min(3));
    delay.mul_f64(1.0 + fastrand::f64() / 10.0)
}

#[async_trait]
impl<P: Provider> Provider for Retry<P> {
    async fn complete(
        &self,
        request: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, ProviderError> {
        let mut attempts = Attempts::new(request, on_delta);
        let mut retried = 0;
        loop {
            let error = match attempts.make(&self.inner, request.settings).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let in_time = |delay: &Duration| attempts.time_left().is_none_or(|left| *delay < left);
            let delay = self.delay(&error, retried).filter(in_time);
            let Some(delay) = delay.filter(|_| attempts.pay_for_another()) else {
                return Err(error);
            };
            tracing::warn!(kind = ?error.kind, status = error.status, ?delay, "retrying a model request");
            tokio::time::sleep(delay).await;
            retried += 1;
        }
    }

    fn info(&self, settings: &Settings) -> ModelInfo {
        self.inner.info(settings)
    }

    fn register_secrets(&self, redactor: &Redactor) {
        self.inner.register_secrets(redactor);
    }
}

/// Turns to a second provider when the first fails. Nest it for a longer chain.
///
/// Each turn starts with the first again. A context overflow and an invalid call are left to the run, which
/// mends them. A model named in the run's settings is asked of the first provider only.
#[derive(Debug, Clone)]
pub struct Fallback<A, B> {
    first: A,
    second: B,
}

impl<A: Provider, B: Provider> Fallback<A, B> {
    /// Prefers `first`.
    pub fn new(first: A, second: B) -> Self {
        Self { first, second }
    }
}

fn without_model(settings: &Settings) -> Settings {
    Settings {
        model: None,
        ..settings.clone()
    }
}

#[async_trait]
impl<A: Provider, B: Provider> Provider for Fallback<A, B> {
    async fn complete(
        &self,
        request: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, ProviderError> {
        let mut attempts = Attempts::new(request, on_delta);
        match attempts.make(&self.first, request.settings).await {
            Err(error)
                if !matches!(
                    error.kind,
                    ErrorKind::ContextOverflow | ErrorKind::InvalidToolCall
                ) && attempts.pay_for_another() =>
            {
                tracing::warn!(kind = ?error.kind, status = error.status, "falling back to another provider");
                attempts
                    .make(&self.second, &without_model(request.settings))
                    .await
                    .map_err(|last| ProviderError {
                        message: format!("{} (before that, {error})", last.message),
                        ..last
                    })
            }
            answer => answer,
        }
    }

    fn info(&self, settings: &Settings) -> ModelInfo {
        let first = self.first.info(settings);
        let second = self.second.info(&without_model(settings));
        let both_have_rates = !first.rates.is_empty() && !second.rates.is_empty();
        ModelInfo {
            max_output_tokens: first
                .max_output_tokens
                .into_iter()
                .chain(second.max_output_tokens)
                .min(),
            rates: match both_have_rates {
                true => [&first.rates[..], &second.rates].concat(),
                false => Vec::new(),
            },
            context_window: first
                .context_window
                .into_iter()
                .chain(second.context_window)
                .min(),
            unpriced: first.unpriced || second.unpriced,
            test_double: first.test_double || second.test_double,
            ..first
        }
    }

    fn register_secrets(&self, redactor: &Redactor) {
        self.first.register_secrets(redactor);
        self.second.register_secrets(redactor);
    }
}

/// Successive attempts at one request. They share its deadline and its bill, and each discards the deltas of the one
/// before.
struct Attempts<'a> {
    request: Request<'a>,
    on_delta: &'a mut (dyn FnMut(Delta<'_>) + Send),
    started: Instant,
    shown: bool,
    was_last_billed: bool,
    waste: Option<Box<Waste>>,
}

impl<'a> Attempts<'a> {
    fn new(request: Request<'a>, on_delta: OnDelta<'a>) -> Self {
        Self {
            request,
            on_delta,
            started: Instant::now(),
            shown: false,
            was_last_billed: false,
            waste: None,
        }
    }

    fn time_left(&self) -> Option<Duration> {
        self.request
            .time_left
            .map(|left| left.saturating_sub(self.started.elapsed()))
    }

    /// Whether the budget allows another attempt. It always does if the last one was not billed.
    fn pay_for_another(&self) -> bool {
        !self.was_last_billed || self.request.spare_attempts.is_none_or(SpareAttempts::take)
    }

    async fn make(
        &mut self,
        provider: &impl Provider,
        settings: &Settings,
    ) -> Result<Reply, ProviderError> {
        if std::mem::take(&mut self.shown) {
            (self.on_delta)(Delta::Discard);
        }
        let request = Request {
            settings,
            time_left: self.time_left(),
            ..self.request
        };
        let mut forward = |delta: Delta<'_>| {
            self.shown = true;
            (self.on_delta)(delta);
        };
        let mut answer = provider.complete(request, &mut forward).await;
        let waste = match &mut answer {
            Ok(reply) => &mut reply.waste,
            Err(error) => &mut error.waste,
        };
        self.was_last_billed = waste
            .as_ref()
            .is_some_and(|waste| waste.cost_usd > 0.0 || waste.is_incomplete);
        Waste::add(&mut self.waste, waste.as_deref());
        waste.clone_from(&self.waste);
        answer
    }
}
