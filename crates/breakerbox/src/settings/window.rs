//! Which results a rate is taken over.

use std::time::Duration;

use crate::config_error::{ConfigError, require_count, require_positive};

const MAX_BUCKETS: u32 = 100_000;
const MAX_CALLS: u32 = 1_000_000;

/// Which results the failure rate and the slow call rate are taken over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(
    feature = "serde",
    serde(rename_all = "kebab-case", deny_unknown_fields)
)]
#[non_exhaustive]
pub enum Window {
    /// Made by [`Window::time`] and [`Window::buckets`].
    Time {
        /// The length of all buckets together.
        length: Duration,
        /// How many buckets there are.
        buckets: u32,
    },
    /// Made by [`Window::count`].
    Count(u32),
    /// Made by [`Window::fixed`].
    Fixed(Duration),
}

impl Window {
    /// The last `length` of time, in 10 buckets.
    pub const fn time(length: Duration) -> Self {
        Self::buckets(length, 10)
    }

    /// The last `length` of time, in a ring of up to 100,000 buckets. Results expire a bucket at a
    /// time, and buckets are counted from the breaker's creation.
    pub const fn buckets(length: Duration, buckets: u32) -> Self {
        Self::Time { length, buckets }
    }

    /// The last `calls` results, up to 1,000,000, however old they are.
    pub const fn count(calls: u32) -> Self {
        Self::Count(calls)
    }

    /// A window that starts again, empty, with the first result after `length` has passed.
    pub const fn fixed(length: Duration) -> Self {
        Self::Fixed(length)
    }

    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        match *self {
            Self::Time { length, buckets } => {
                require_positive("window", length)?;
                require_count("window.buckets", buckets, MAX_BUCKETS)
            }
            Self::Count(calls) => require_count("window", calls, MAX_CALLS),
            Self::Fixed(length) => require_positive("window", length),
        }
    }
}

impl From<Duration> for Window {
    fn from(length: Duration) -> Self {
        Self::time(length)
    }
}

/// Writes a missing window as `"none"`. Formats without null would leave the key out, and it would
/// be read back as the default window.
#[cfg(feature = "serde")]
pub(super) mod optional {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Duration, Window};

    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "kebab-case", deny_unknown_fields)]
    enum Stored {
        Time { length: Duration, buckets: u32 },
        Count(u32),
        Fixed(Duration),
        None,
    }

    pub(in crate::settings) fn serialize<S: Serializer>(
        window: &Option<Window>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let stored = match *window {
            Some(Window::Time { length, buckets }) => Stored::Time { length, buckets },
            Some(Window::Count(calls)) => Stored::Count(calls),
            Some(Window::Fixed(length)) => Stored::Fixed(length),
            None => Stored::None,
        };
        stored.serialize(serializer)
    }

    pub(in crate::settings) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Window>, D::Error> {
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Time { length, buckets } => Some(Window::Time { length, buckets }),
            Stored::Count(calls) => Some(Window::Count(calls)),
            Stored::Fixed(length) => Some(Window::Fixed(length)),
            Stored::None => None,
        })
    }
}
