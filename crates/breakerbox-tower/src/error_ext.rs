//! Finding a policy's error inside the error of a client.

use std::error::Error;
use std::iter::successors;

use breakerbox::{Rejected, TimedOut};

use crate::BodyError;

/// Asks the error of a guarded client whether a policy caused it, with no downcast.
///
/// It is implemented for a [`BoxError`](crate::BoxError), for the error of `reqwest-middleware`, and for
/// `dyn Error`, which covers any error that has the cause among its sources, such as tonic's `Status`.
///
/// ```
/// use breakerbox::{Breaker, Mode};
/// use breakerbox_tower::{BoxError, ErrorExt};
///
/// let breaker = Breaker::new();
/// breaker.set_mode(Mode::ForcedOpen);
/// let error: BoxError = breaker.try_acquire().unwrap_err().into();
/// assert!(error.is_rejected() && !error.is_timed_out());
/// ```
pub trait ErrorExt {
    /// The error at which the search through the sources begins.
    fn as_cause(&self) -> &(dyn Error + 'static);

    /// The refusal, if a policy refused the call.
    fn rejected(&self) -> Option<Rejected> {
        causes(self.as_cause()).find_map(|cause| cause.downcast_ref().copied())
    }

    /// Whether a policy refused the call.
    fn is_rejected(&self) -> bool {
        self.rejected().is_some()
    }

    /// Whether a pipeline's timeout or a deadline ended the call, or its response's body stalled.
    fn is_timed_out(&self) -> bool {
        causes(self.as_cause()).any(|cause| {
            let stall = cause.downcast_ref().and_then(BodyError::timed_out);
            cause.is::<TimedOut>() || stall.is_some()
        })
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    successors(Some(error), |&error| error.source())
}

impl ErrorExt for dyn Error {
    fn as_cause(&self) -> &(dyn Error + 'static) {
        self
    }
}

impl ErrorExt for dyn Error + Send + Sync {
    fn as_cause(&self) -> &(dyn Error + 'static) {
        self
    }
}

#[cfg(feature = "reqwest")]
impl ErrorExt for reqwest_middleware::Error {
    fn as_cause(&self) -> &(dyn Error + 'static) {
        // This error is transparent, so its `source` would skip the middleware's own error.
        match self {
            Self::Middleware(cause) => cause.as_ref(),
            Self::Reqwest(cause) => cause,
        }
    }
}
