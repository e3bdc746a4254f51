//! The range of each setting.

use super::Settings;
use crate::config_error::{ConfigError, require, require_count, require_positive, require_rate};

impl Settings {
    /// Checks every setting, as building and reconfiguring a breaker do.
    ///
    /// # Errors
    ///
    /// Names the first setting that is out of its range.
    pub fn validate(&self) -> Result<(), ConfigError> {
        require_rate("threshold", self.threshold)?;
        require_count("min_requests", self.min_requests(), u32::MAX)?;
        match self.window {
            Some(window) => window.validate()?,
            None => self.validate_without_window()?,
        }
        if let Some(failures) = self.consecutive_failures {
            require_count("consecutive_failures", failures, u32::MAX)?;
        }
        if let Some(limit) = self.evidence {
            require_count("evidence", limit, u32::MAX)?;
        }
        if let Some((duration, rate)) = self.slow_calls() {
            require_positive("slow_calls.duration", duration)?;
            require_rate("slow_calls.rate", rate)?;
        }
        require_positive("cooldown", self.cooldown.base())?;
        self.cooldown.validate("cooldown")?;
        require_count("half_open_max", self.half_open_max, u32::MAX)?;
        if let Some(timeout) = self.half_open_timeout {
            require_positive("half_open_timeout", timeout)?;
        }
        require_positive("probe_lease", self.probe_lease())?;
        require_positive("abandoned_after", self.abandoned_after())
    }

    fn validate_without_window(&self) -> Result<(), ConfigError> {
        let can_open = self.consecutive_failures.is_some() || self.evidence.is_some();
        require(
            can_open,
            "window",
            "off",
            "set unless consecutive_failures or evidence is",
        )?;
        require(
            self.slow_calls.is_none(),
            "window",
            "off",
            "set for slow_calls to be judged",
        )
    }
}
