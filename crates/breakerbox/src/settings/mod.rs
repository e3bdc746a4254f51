//! When a circuit opens, and how it closes again.

pub(crate) mod describe;
mod presets;
mod validate;
mod window;

use std::time::Duration;

use crate::Backoff;
pub use window::Window;

const DEFAULT_WINDOW: Window = Window::time(Duration::from_secs(10));
const MIN_REQUESTS: u32 = 10;
const PROBE_LEASE: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
/// Until a call has succeeded, dropped calls count as hangs once their waits add up to this long.
pub(crate) const LONG_WAIT: Duration = Duration::from_secs(1);

/// When a circuit opens, and how it closes again. Start from a preset and change what differs.
///
/// Setters accept anything. Ranges are checked when the settings are given to a breaker: counts
/// are at least 1, durations longer than 0, and rates in (0, 1].
///
/// ```
/// use breakerbox::{Backoff, Settings, Window};
/// use std::time::Duration;
///
/// let settings = Settings::default()
///     .with_window(Window::count(50))
///     .with_consecutive_failures(5)
///     .with_cooldown(Backoff::exponential(Duration::from_secs(1)).with_max(Duration::from_secs(60)));
/// assert_eq!(settings.consecutive_failures(), Some(5));
/// assert!(settings.validate().is_ok());
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
#[must_use]
pub struct Settings {
    threshold: f64,
    #[cfg_attr(feature = "serde", serde(with = "window::optional"))]
    window: Option<Window>,
    /// `None` until the user sets the minimum or the window.
    min_requests: Option<u32>,
    consecutive_failures: Option<u32>,
    evidence: Option<u32>,
    slow_calls: Option<SlowCalls>,
    cooldown: Backoff,
    /// `None` until the user sets this limit or the cooldown.
    max_retry_after: Option<Duration>,
    half_open_max: u32,
    verdict: Verdict,
    half_open_timeout: Option<Duration>,
    /// `None` until the user sets the lease or the number of probes.
    probe_lease: Option<Duration>,
    abandoned_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
struct SlowCalls {
    duration: Duration,
    rate: f64,
}

/// How the probes of a half-open circuit are judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "kebab-case"))]
#[non_exhaustive]
pub enum Verdict {
    /// A failed or slow probe reopens at once, and `half_open_max` successes close.
    AllSucceed,
    /// After `half_open_max` results, or `min_requests` if that is fewer, the failure rate and the
    /// slow call rate of the probes decide.
    Rate,
    /// Probes are weighed as they end, until they show on which side of the threshold the failure
    /// rate is. At a threshold of 0.5, a lead of three successes closes and a deficit of one
    /// reopens. One probe is admitted at first and more as they succeed, with at most
    /// `half_open_max` in flight.
    ///
    /// The busier the traffic, the sooner the breaker probes again. Each cooldown lies between the
    /// schedule's first delay and the delay that the schedule has reached.
    Evidence,
}

impl Settings {
    /// Sets the failure rate that opens the circuit. Settings with neither a window nor the evidence
    /// rule get the default window.
    pub fn with_threshold(mut self, rate: f64) -> Self {
        self.threshold = rate;
        match self.evidence {
            Some(_) => self,
            None => self.with_some_window(),
        }
    }

    /// Sets which results the rates are taken over. A `Duration` is a [`Window::time`].
    ///
    /// Until a window, a minimum or a streak is set, ten failures in a row also open the circuit
    /// of a host that is too quiet to fill the window.
    pub fn with_window(mut self, window: impl Into<Window>) -> Self {
        self.window = Some(window.into());
        self.min_requests = Some(self.min_requests());
        self
    }

    /// Removes the window, and with it the rate rule. Another rule must be left to open the circuit.
    pub fn without_window(mut self) -> Self {
        self.window = None;
        self.min_requests = Some(self.min_requests());
        self
    }

    /// Adds the default window if there is none, since a rate cannot be judged without a window.
    fn with_some_window(mut self) -> Self {
        self.window = self.window.or(Some(DEFAULT_WINDOW));
        self
    }

    /// Sets how many results the window must hold before a rate is judged. A count window caps the
    /// minimum at the window's size. Settings without a window get the default window.
    pub fn with_min_requests(mut self, results: u32) -> Self {
        self.min_requests = Some(results);
        self.with_some_window()
    }

    /// Also opens the circuit after this many failures in a row.
    pub fn with_consecutive_failures(mut self, failures: u32) -> Self {
        self.consecutive_failures = Some(failures);
        self
    }

    /// Turns the streak rule off, also for a host that is too quiet to fill the window.
    pub fn without_consecutive_failures(mut self) -> Self {
        self.consecutive_failures = None;
        self.min_requests = Some(self.min_requests());
        self
    }

    /// Also opens the circuit when the evidence of a failure rate above the threshold reaches
    /// `limit`. At a threshold of 0.5 a failure adds one, a success takes one away, and the sum
    /// never goes below zero; other thresholds change the weights. It needs no window.
    pub fn with_evidence(mut self, limit: u32) -> Self {
        self.evidence = Some(limit);
        self
    }

    /// Turns the evidence rule off.
    pub fn without_evidence(mut self) -> Self {
        self.evidence = None;
        self
    }

    /// Also opens the circuit when the share `rate` of the window took longer than `duration`.
    pub fn with_slow_calls(mut self, duration: Duration, rate: f64) -> Self {
        self.slow_calls = Some(SlowCalls { duration, rate });
        self
    }

    /// Turns the slow call rule off.
    pub fn without_slow_calls(mut self) -> Self {
        self.slow_calls = None;
        self
    }

    /// Sets the time spent open: a `Duration`, or a schedule over successive openings that starts
    /// again when the circuit closes. [`Verdict::Evidence`] shortens a schedule's later delays.
    ///
    /// The dependency cannot lengthen the cooldown, unless it is [allowed
    /// to](Self::with_max_retry_after).
    pub fn with_cooldown(mut self, cooldown: impl Into<Backoff>) -> Self {
        self.cooldown = cooldown.into();
        self.max_retry_after = self.max_retry_after.or(Some(Duration::ZERO));
        self
    }

    /// Sets the longest that the circuit stays open because the last failure asked for a pause, as
    /// with `Retry-After`. Zero ignores such requests. The default is 60 s, or zero if the cooldown
    /// has been set.
    pub fn with_max_retry_after(mut self, limit: Duration) -> Self {
        self.max_retry_after = Some(limit);
        self
    }

    /// Sets how many probes a half-open circuit admits, or under [`Verdict::Evidence`] how many
    /// may be in flight. The [lease](Self::with_probe_lease) is then 30 s, unless that is set too.
    pub fn with_half_open_max(mut self, probes: u32) -> Self {
        self.half_open_max = probes;
        self.probe_lease = Some(self.probe_lease());
        self
    }

    /// Sets how probes are judged.
    pub fn with_verdict(self, verdict: Verdict) -> Self {
        Self { verdict, ..self }
    }

    /// Reopens the circuit if it has been half-open this long without a verdict.
    pub fn with_half_open_timeout(mut self, timeout: Duration) -> Self {
        self.half_open_timeout = Some(timeout);
        self
    }

    /// Turns the half-open timeout off.
    pub fn without_half_open_timeout(mut self) -> Self {
        self.half_open_timeout = None;
        self
    }

    /// Sets how long unfinished probes may block all slots before the slots are offered again.
    /// `Duration::MAX` means for ever. By default the lease follows how long calls take, from 1 s
    /// to 30 s.
    pub fn with_probe_lease(mut self, lease: Duration) -> Self {
        self.probe_lease = Some(lease);
        self
    }

    /// Sets the age from which a permit or future that is dropped unfinished is a failure, and not
    /// ignored; `Duration::MAX` for never. By default the age is learned from the dependency: a drop
    /// is a failure if the call had run for longer than successes usually take.
    pub fn with_abandoned_after(mut self, age: Duration) -> Self {
        self.abandoned_after = Some(age);
        self
    }

    /// The failure rate that opens the circuit.
    pub fn threshold(&self) -> f64 {
        self.threshold
    }

    /// Which results the rates are taken over, or `None` if no rate is judged.
    pub fn window(&self) -> Option<Window> {
        self.window
    }

    /// How many results are needed before a rate is judged, as it was set.
    pub fn min_requests(&self) -> u32 {
        self.min_requests.unwrap_or(MIN_REQUESTS)
    }

    /// How many failures in a row open the circuit while the window lacks its minimum, if the
    /// window, the minimum and the streak rule are all left at their defaults.
    pub(crate) fn quiet_streak(&self) -> Option<u32> {
        let is_default = self.min_requests.is_none()
            && self.consecutive_failures.is_none()
            && self.window == Some(DEFAULT_WINDOW);
        is_default.then_some(MIN_REQUESTS)
    }

    /// How many failures in a row open the circuit, if that rule is on.
    pub fn consecutive_failures(&self) -> Option<u32> {
        self.consecutive_failures
    }

    /// The evidence that opens the circuit, if that rule is on.
    pub fn evidence(&self) -> Option<u32> {
        self.evidence
    }

    /// The duration above which a call is slow and the share that opens the circuit, if that rule
    /// is on.
    pub fn slow_calls(&self) -> Option<(Duration, f64)> {
        self.slow_calls.map(|slow| (slow.duration, slow.rate))
    }

    /// The time spent open.
    pub fn cooldown(&self) -> Backoff {
        self.cooldown
    }

    /// The longest that a failure can ask the circuit to stay open.
    pub fn max_retry_after(&self) -> Duration {
        self.max_retry_after.unwrap_or(MAX_RETRY_AFTER)
    }

    /// How many probes a half-open circuit admits.
    pub fn half_open_max(&self) -> u32 {
        self.half_open_max
    }

    /// How probes are judged.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// How long the circuit may be half-open without a verdict, if that is limited.
    pub fn half_open_timeout(&self) -> Option<Duration> {
        self.half_open_timeout
    }

    /// How long unfinished probes may block all slots at most.
    pub fn probe_lease(&self) -> Duration {
        self.probe_lease.unwrap_or(PROBE_LEASE)
    }

    /// Whether the lease always lasts `probe_lease`, and does not follow how long calls take.
    pub(crate) fn has_fixed_probe_lease(&self) -> bool {
        self.probe_lease.is_some()
    }

    /// The age from which a dropped call is a failure. Unless the age [is
    /// fixed](Self::has_fixed_abandoned_after), this value applies only until the breaker has
    /// learned how long calls take.
    pub fn abandoned_after(&self) -> Duration {
        self.abandoned_after.unwrap_or(LONG_WAIT)
    }

    /// Whether that age [was set](Self::with_abandoned_after), and is not learned.
    pub fn has_fixed_abandoned_after(&self) -> bool {
        self.abandoned_after.is_some()
    }
}
