//! Schedules of delays, for cooldowns and retries.

use std::time::Duration;

use crate::clock::saturating_duration;
use crate::config_error::{ConfigError, require, require_rate};
use crate::random::Random;

/// A schedule of delays: min(base × factor<sup>n</sup>, max), then jittered.
///
/// ```
/// use breakerbox::Backoff;
/// use std::time::Duration;
///
/// let backoff = Backoff::exponential(Duration::from_secs(1)).with_max(Duration::from_secs(5));
/// let seconds: Vec<u64> = (0..5).map(|n| backoff.delay(n).as_secs()).collect();
/// assert_eq!(seconds, [1, 2, 4, 5, 5]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
pub struct Backoff {
    base: Duration,
    factor: f64,
    max: Option<Duration>,
    jitter: Jitter,
}

/// How a delay `d` is randomised, so that many clients do not act at the same moment.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "kebab-case"))]
#[non_exhaustive]
pub enum Jitter {
    /// Exactly `d`.
    None,
    /// From 0 to `d`.
    Full,
    /// From `d`/2 to `d`.
    Equal,
    /// `d` plus or minus this share of `d`. The share must be in (0, 1]. The jittered delay can
    /// exceed the schedule's maximum.
    Proportional(f64),
}

impl Backoff {
    /// The same delay every time.
    pub const fn constant(delay: Duration) -> Self {
        Self {
            base: delay,
            factor: 1.0,
            max: None,
            jitter: Jitter::None,
        }
    }

    /// A delay that starts at `base` and doubles, with no maximum and no jitter.
    pub const fn exponential(base: Duration) -> Self {
        Self::constant(base).with_factor(2.0)
    }

    /// Sets how much each delay grows: a finite number, at least 1.
    #[must_use]
    pub const fn with_factor(self, factor: f64) -> Self {
        Self { factor, ..self }
    }

    /// Sets the longest delay before jitter, which must be at least the base.
    #[must_use]
    pub const fn with_max(mut self, max: Duration) -> Self {
        self.max = Some(max);
        self
    }

    /// Sets the jitter.
    #[must_use]
    pub const fn with_jitter(self, jitter: Jitter) -> Self {
        Self { jitter, ..self }
    }

    /// The first delay, before jitter.
    pub const fn base(&self) -> Duration {
        self.base
    }

    /// How much each delay grows.
    pub const fn factor(&self) -> f64 {
        self.factor
    }

    /// The longest delay before jitter, if the schedule has a maximum.
    pub const fn max(&self) -> Option<Duration> {
        self.max
    }

    /// The jitter.
    pub const fn jitter(&self) -> Jitter {
        self.jitter
    }

    /// The delay number `n`, counted from 0. A delay that would overflow is `Duration::MAX`.
    pub fn delay(&self, n: u32) -> Duration {
        self.delay_from(n, &mut Random::new(None))
    }

    pub(crate) fn delay_from(&self, n: u32, random: &mut Random) -> Duration {
        let grown = scale(self.base, self.factor.powf(f64::from(n)));
        let share = match self.jitter {
            Jitter::None => 1.0,
            Jitter::Full => random.fraction(),
            Jitter::Equal => 0.5 + random.fraction() / 2.0,
            Jitter::Proportional(spread) => 1.0 + spread * (2.0 * random.fraction() - 1.0),
        };
        scale(grown.min(self.max.unwrap_or(Duration::MAX)), share)
    }

    /// `setting` is the name under which errors report the schedule.
    pub(crate) fn validate(&self, setting: &str) -> Result<(), ConfigError> {
        let (base, factor) = (self.base, self.factor);
        let part = |name| format!("{setting}.{name}");
        let is_growth = factor.is_finite() && factor >= 1.0;
        require(is_growth, &part("factor"), factor, "finite and at least 1")?;
        if let Some(max) = self.max {
            let range = format_args!("at least the first delay, {base:?}");
            require(max >= base, &part("max"), format_args!("{max:?}"), range)?;
        }
        match self.jitter {
            Jitter::Proportional(spread) => require_rate(&part("jitter"), spread),
            Jitter::None | Jitter::Full | Jitter::Equal => Ok(()),
        }
    }
}

fn scale(duration: Duration, factor: f64) -> Duration {
    if factor == 1.0 {
        // Skip the conversion, because a float cannot hold every duration exactly.
        return duration;
    }
    // The cast saturates, and takes NaN to zero.
    saturating_duration((duration.as_nanos() as f64 * factor).round() as u128)
}

/// 200 ms, doubling up to 30 s, with full jitter.
impl Default for Backoff {
    fn default() -> Self {
        Self::exponential(Duration::from_millis(200))
            .with_max(Duration::from_secs(30))
            .with_jitter(Jitter::Full)
    }
}

impl From<Duration> for Backoff {
    fn from(delay: Duration) -> Self {
        Self::constant(delay)
    }
}
