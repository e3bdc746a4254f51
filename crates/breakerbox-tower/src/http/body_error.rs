//! Why a response's body ended early.

use std::error::Error;
use std::{fmt, io};

use breakerbox::TimedOut;

use crate::BoxError;

/// The error of a [`JudgedBody`](crate::JudgedBody). Its source is the inner body's own error, or for
/// a stall an [`io::Error`] of the kind `TimedOut`, which reqwest's `is_timeout` looks for.
#[derive(Debug)]
pub struct BodyError(BoxError);

impl BodyError {
    pub(super) fn new(cause: impl Into<BoxError>) -> Self {
        // Unwrap an inner layer's `BodyError`, so that stacked layers wrap an error only once.
        cause
            .into()
            .downcast()
            .map_or_else(Self, |wrapped| *wrapped)
    }

    pub(super) fn stalled(timed_out: TimedOut) -> Self {
        Self(io::Error::new(io::ErrorKind::TimedOut, timed_out).into())
    }

    /// The timeout, if the body sent nothing for too long.
    pub fn timed_out(&self) -> Option<TimedOut> {
        let error = self.0.downcast_ref::<io::Error>()?;
        error.get_ref()?.downcast_ref().copied()
    }

    /// The source of this error, which can be downcast.
    pub fn into_inner(self) -> BoxError {
        self.0
    }
}

impl fmt::Display for BodyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.timed_out() {
            Some(_) => "the response's body stalled",
            None => "the response's body broke off",
        })
    }
}

impl Error for BodyError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.0)
    }
}
