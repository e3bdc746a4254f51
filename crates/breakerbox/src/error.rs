//! Why a guarded call gave no value.

use std::fmt;
use std::time::Duration;

/// The error of a guarded call. After several attempts, it is the error of the last attempt that
/// was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error<E> {
    /// The call was not made.
    Rejected(Rejected),
    /// Time ran out. The dependency may have acted all the same.
    TimedOut(TimedOut),
    /// The call's own error.
    Inner(E),
}

impl<E> Error<E> {
    /// Whether a policy refused the call, so that the call was not made.
    pub fn is_rejected(&self) -> bool {
        matches!(self, Self::Rejected(_))
    }

    /// Whether a timeout or a deadline ended the call.
    pub fn is_timed_out(&self) -> bool {
        matches!(self, Self::TimedOut(_))
    }

    /// Converts to the call's own error type, which must be able to hold a refusal and a timeout.
    ///
    /// ```
    /// use breakerbox::{Breaker, Error, Mode, Rejected};
    ///
    /// fn price(breaker: &Breaker) -> anyhow::Result<u32> {
    ///     let price = breaker.call(|| anyhow::Ok(42)).map_err(Error::merge)?;
    ///     Ok(price)
    /// }
    ///
    /// let breaker = Breaker::new();
    /// breaker.set_mode(Mode::ForcedOpen);
    /// assert!(price(&breaker).unwrap_err().is::<Rejected>());
    /// ```
    pub fn merge(self) -> E
    where
        E: From<Rejected> + From<TimedOut>,
    {
        match self {
            Self::Rejected(rejected) => rejected.into(),
            Self::TimedOut(timed_out) => timed_out.into(),
            Self::Inner(error) => error,
        }
    }
}

impl<E> From<Rejected> for Error<E> {
    fn from(rejected: Rejected) -> Self {
        Self::Rejected(rejected)
    }
}

impl<E> From<TimedOut> for Error<E> {
    fn from(timed_out: TimedOut) -> Self {
        Self::TimedOut(timed_out)
    }
}

impl<E: fmt::Display> fmt::Display for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(rejected) => rejected.fmt(f),
            Self::TimedOut(timed_out) => timed_out.fmt(f),
            Self::Inner(error) => error.fmt(f),
        }
    }
}

/// The error displays as the error that it wraps, so its source is the wrapped error's source.
impl<E: std::error::Error> std::error::Error for Error<E> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Inner(error) => error.source(),
            Self::Rejected(_) | Self::TimedOut(_) => None,
        }
    }
}

/// A policy refused a call without making it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Rejected {
    kind: RejectedKind,
    /// Nanoseconds, so that the hot path divides nothing.
    retry_after: u64,
    name: InlineName,
}

const NAME_BYTES: usize = 54;

/// A name stored inline, so that a refusal allocates nothing and writes no reference count.
#[derive(Clone, Copy, PartialEq, Eq)]
struct InlineName {
    bytes: [u8; NAME_BYTES],
    len: u8,
}

impl InlineName {
    const EMPTY: Self = Self {
        bytes: [0; NAME_BYTES],
        len: 0,
    };

    #[inline]
    fn new(name: &str) -> Self {
        match name.len() {
            0 => Self::EMPTY,
            1..=NAME_BYTES => Self::EMPTY.followed_by(name),
            _ => Self::shortened(name),
        }
    }

    /// Keeps the start and the end of the name, since long names tend to differ there.
    #[cold]
    fn shortened(name: &str) -> Self {
        const HALF: usize = (NAME_BYTES - "…".len()) / 2;
        let start = &name[..name.floor_char_boundary(HALF)];
        let end = &name[name.ceil_char_boundary(name.len() - HALF)..];
        [start, "…", end]
            .into_iter()
            .fold(Self::EMPTY, Self::followed_by)
    }

    #[inline]
    fn followed_by(mut self, text: &str) -> Self {
        self.bytes[self.len.into()..][..text.len()].copy_from_slice(text.as_bytes());
        self.len += text.len() as u8;
        self
    }
}

const UNKNOWN: u64 = u64::MAX;

/// Which policy refused a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RejectedKind {
    /// The circuit is open, or half-open with every probe slot taken.
    CircuitOpen,
    /// The rate limit is used up.
    RateLimited,
    /// Too many calls are running or waiting.
    BulkheadFull,
}

impl Rejected {
    /// `wait` is in nanoseconds.
    #[inline]
    pub(crate) fn new(kind: RejectedKind, name: &str, wait: Option<u64>) -> Self {
        Self {
            kind,
            retry_after: wait.map_or(UNKNOWN, |nanos| nanos.min(UNKNOWN - 1)),
            name: InlineName::new(name),
        }
    }

    /// The name of the breaker or limit that refused the call, which is empty if that policy is
    /// unnamed. A name longer than 54 bytes has its middle left out.
    pub fn name(&self) -> &str {
        let InlineName { bytes, len } = &self.name;
        str::from_utf8(&bytes[..(*len).into()]).expect("the name was cut at a character boundary")
    }

    /// Which policy refused.
    pub fn kind(&self) -> RejectedKind {
        self.kind
    }

    /// How long until the same call could be admitted. `None` for a circuit that is half-open or
    /// forced open, and for a bulkhead.
    pub fn retry_after(&self) -> Option<Duration> {
        (self.retry_after != UNKNOWN).then(|| Duration::from_nanos(self.retry_after))
    }
}

impl fmt::Debug for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rejected")
            .field("kind", &self.kind)
            .field("name", &self.name())
            .field("retry_after", &self.retry_after())
            .finish()
    }
}

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            "" => self.kind.fmt(f),
            // Quoted, because a name can be a key that came from outside.
            name => write!(f, "{}: {name:?}", self.kind),
        }
    }
}

impl fmt::Display for RejectedKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::CircuitOpen => "circuit open",
            Self::RateLimited => "rate limited",
            Self::BulkheadFull => "bulkhead full",
        })
    }
}

impl std::error::Error for Rejected {}

/// A call took longer than it was allowed to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimedOut {
    pub(crate) kind: TimedOutKind,
    pub(crate) limit: Duration,
}

/// Which time limit ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimedOutKind {
    /// The timeout of one attempt.
    Attempt,
    /// The deadline of the whole call, with its retries and waits.
    Deadline,
    /// The longest that a response's body may send nothing.
    BodyIdle,
}

impl TimedOut {
    /// Which limit ran out.
    pub fn kind(&self) -> TimedOutKind {
        self.kind
    }

    /// The time that was allowed.
    pub fn limit(&self) -> Duration {
        self.limit
    }
}

impl fmt::Display for TimedOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            TimedOutKind::Attempt => write!(f, "timed out after {:?}", self.limit),
            TimedOutKind::Deadline => write!(f, "deadline of {:?} passed", self.limit),
            TimedOutKind::BodyIdle => write!(f, "the body sent nothing for {:?}", self.limit),
        }
    }
}

impl std::error::Error for TimedOut {}
