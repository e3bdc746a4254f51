//! Ready-made settings.

use std::time::Duration;

use super::{DEFAULT_WINDOW, Settings, Verdict, Window};
use crate::{Backoff, Jitter};

/// Opens at 50% of at least 10 calls in 10 s, or with fewer calls after ten failures in a row. It stays
/// open for 5 s, and closes after three good probes.
impl Default for Settings {
    fn default() -> Self {
        Self {
            threshold: 0.5,
            window: Some(DEFAULT_WINDOW),
            min_requests: None,
            consecutive_failures: None,
            evidence: None,
            slow_calls: None,
            cooldown: Backoff::constant(Duration::from_secs(5)),
            max_retry_after: None,
            half_open_max: 3,
            verdict: Verdict::AllSucceed,
            half_open_timeout: None,
            probe_lease: None,
            abandoned_after: None,
        }
    }
}

impl Settings {
    /// Opens on accumulated evidence, so there is no window or volume to fit to the traffic.
    ///
    /// Eight more failures than successes open the circuit, however long they take to arrive.
    /// Cooldowns run from 50 ms to 5 s, give or take 20%, and are shorter the busier the traffic
    /// is. A lead of three good probes closes. It does open on short bursts of failures that a long
    /// window would ride out.
    ///
    /// ```
    /// use breakerbox::{Breaker, Settings, State};
    ///
    /// let breaker = Breaker::builder().settings(Settings::adaptive()).build()?;
    /// for _ in 0..10_000 {
    ///     let _ = breaker.call(|| Ok::<_, &str>(()));
    /// }
    /// // A healthy past does not delay it.
    /// for _ in 0..8 {
    ///     let _ = breaker.call(|| Err::<(), _>("connection refused"));
    /// }
    /// assert_eq!(breaker.snapshot().state, State::Open);
    /// # Ok::<(), breakerbox::ConfigError>(())
    /// ```
    pub fn adaptive() -> Self {
        let cooldown = Backoff::exponential(Duration::from_millis(50))
            .with_factor(4.0)
            .with_max(Duration::from_secs(5))
            .with_jitter(Jitter::Proportional(0.2));
        Self {
            cooldown,
            ..Self::default()
        }
        .without_window()
        .with_evidence(8)
        .with_verdict(Verdict::Evidence)
    }

    /// Hystrix's defaults: opens at 50% of at least 20 calls in 10 s, stays open for 5 s, and closes
    /// after one good probe.
    pub fn hystrix() -> Self {
        Self::default().with_min_requests(20).with_half_open_max(1)
    }

    /// Resilience4j's defaults: opens when half of the last 100 calls failed or all took over 60 s,
    /// stays open for 60 s, and judges 10 probes by the same rates.
    pub fn resilience4j() -> Self {
        Self::default()
            .with_window(Window::count(100))
            .with_min_requests(100)
            .with_slow_calls(Duration::from_secs(60), 1.0)
            .with_cooldown(Duration::from_secs(60))
            .with_half_open_max(10)
            .with_verdict(Verdict::Rate)
    }

    /// Opens after `failures` failures in a row, stays open for `reset_timeout`, and closes after one
    /// good probe. It has no window, so no rate is judged and counts run from the last closing.
    pub fn consecutive(failures: u32, reset_timeout: Duration) -> Self {
        Self::default()
            .without_window()
            .with_consecutive_failures(failures)
            .with_cooldown(reset_timeout)
            .with_half_open_max(1)
    }
}
