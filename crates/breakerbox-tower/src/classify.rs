//! How a layer turns a service's result into an outcome.

use breakerbox::{Outcome, OwnedPermit};
use http_body::Body;

use crate::{HttpClassifier, JudgedBody};

/// Tells the breaker how a call went.
///
/// Most users need only a closure, given to [`BreakerLayer::classify`](crate::BreakerLayer::classify),
/// or the [`HttpClassifier`]. Implement this for a protocol whose responses can fail later, and
/// move the permit into the response. A classifier is cloned for each call.
pub trait Classify<Response, Error>: Clone {
    /// The response that the caller gets.
    type Response;

    /// Records the result on the permit, now or later, and passes it on.
    fn classify(
        &self,
        result: Result<Response, Error>,
        permit: OwnedPermit,
    ) -> Result<Self::Response, Error>;
}

/// The default classifier: every error is a failure, and every response a success.
#[derive(Clone, Copy, Debug, Default)]
pub struct AnyError;

impl<T, E> Classify<T, E> for AnyError {
    type Response = T;

    #[inline]
    fn classify(&self, result: Result<T, E>, permit: OwnedPermit) -> Result<T, E> {
        permit.record(Outcome::of(&result));
        result
    }
}

/// A closure as a classifier, made by a layer's `classify` method.
#[derive(Clone, Copy)]
pub struct ClassifyFn<F>(pub(crate) F);

impl<T, E, F: Fn(&Result<T, E>) -> Outcome + Clone> Classify<T, E> for ClassifyFn<F> {
    type Response = T;

    #[inline]
    fn classify(&self, result: Result<T, E>, permit: OwnedPermit) -> Result<T, E> {
        permit.record(self.0(&result));
        result
    }
}

opaque_debug!(ClassifyFn<F>);

impl<B: Body, E> Classify<http::Response<B>, E> for HttpClassifier {
    type Response = http::Response<JudgedBody<B>>;

    #[inline]
    fn classify(
        &self,
        result: Result<http::Response<B>, E>,
        permit: OwnedPermit,
    ) -> Result<Self::Response, E> {
        match result {
            Ok(response) => Ok(JudgedBody::judge(self, response, permit)),
            Err(error) => {
                permit.record(Outcome::Failure);
                Err(error)
            }
        }
    }
}
