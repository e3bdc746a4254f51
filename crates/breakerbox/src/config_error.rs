//! Invalid settings, and the checks that find them.

use std::fmt;
use std::time::Duration;

/// A setting is out of its range.
///
/// ```
/// use breakerbox::{Breaker, Settings};
///
/// let settings = Settings::default().with_threshold(50.0);
/// let error = Breaker::builder().settings(settings).build().unwrap_err();
/// assert_eq!(error.setting(), "threshold");
/// assert_eq!(error.to_string(), "threshold is 50, but must be in (0, 1]");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    setting: String,
    value: String,
    range: String,
}

impl ConfigError {
    pub(crate) fn new(setting: &str, value: impl fmt::Display, range: impl fmt::Display) -> Self {
        Self {
            setting: setting.into(),
            value: value.to_string(),
            range: range.to_string(),
        }
    }

    /// The setting's name, as in its setter. A part of a setting follows a dot: `cooldown.factor`.
    pub fn setting(&self) -> &str {
        &self.setting
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} is {}, but must be {}",
            self.setting, self.value, self.range
        )
    }
}

impl std::error::Error for ConfigError {}

pub(crate) fn require(
    holds: bool,
    setting: &str,
    value: impl fmt::Display,
    range: impl fmt::Display,
) -> Result<(), ConfigError> {
    if holds {
        Ok(())
    } else {
        Err(ConfigError::new(setting, value, range))
    }
}

pub(crate) fn require_rate(setting: &str, rate: f64) -> Result<(), ConfigError> {
    require(rate > 0.0 && rate <= 1.0, setting, rate, "in (0, 1]")
}

pub(crate) fn require_count(setting: &str, n: u32, max: u32) -> Result<(), ConfigError> {
    require(
        (1..=max).contains(&n),
        setting,
        n,
        format_args!("from 1 to {max}"),
    )
}

pub(crate) fn require_positive(setting: &str, time: Duration) -> Result<(), ConfigError> {
    require(!time.is_zero(), setting, "0", "longer than 0")
}

pub(crate) const MAX_NAME_BYTES: usize = 1024;

pub(crate) fn validate_name(name: &str) -> Result<(), ConfigError> {
    let range = format_args!("at most {MAX_NAME_BYTES} bytes");
    require(
        name.len() <= MAX_NAME_BYTES,
        "name",
        format_args!("{} bytes", name.len()),
        range,
    )
}
