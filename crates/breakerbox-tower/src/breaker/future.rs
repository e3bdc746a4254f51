//! The future of a call through a breaker.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use breakerbox::OwnedPermit;
use pin_project_lite::pin_project;

use crate::{BoxError, Classify};

pin_project! {
    /// The response of a [`BreakerService`](crate::BreakerService). It is not boxed.
    pub struct BreakerFuture<F, C> {
        #[pin]
        state: CallState<F, C>,
    }
}

pin_project! {
    #[project = CallStateProjection]
    enum CallState<F, C> {
        Admitted { #[pin] future: F, permit: Option<OwnedPermit>, classifier: C },
        Refused { error: Option<BoxError> },
    }
}

impl<F, C> BreakerFuture<F, C> {
    #[inline]
    pub(super) fn admitted(future: F, permit: OwnedPermit, classifier: C) -> Self {
        let state = CallState::Admitted {
            future,
            permit: Some(permit),
            classifier,
        };
        Self { state }
    }

    pub(super) fn refused(error: impl Into<BoxError>) -> Self {
        let error = Some(error.into());
        let state = CallState::Refused { error };
        Self { state }
    }
}

impl<F, C, T, E> Future for BreakerFuture<F, C>
where
    F: Future<Output = Result<T, E>>,
    C: Classify<T, E>,
    E: Into<BoxError>,
{
    type Output = Result<C::Response, BoxError>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        const DONE: &str = "polled after completion";
        Poll::Ready(match self.project().state.project() {
            CallStateProjection::Admitted {
                future,
                permit,
                classifier,
            } => {
                let held = permit.as_mut().expect(DONE);
                let result = ready!(held.fail_on_panic(|| future.poll(cx)));
                let permit = permit.take().expect(DONE);
                classifier.classify(result, permit).map_err(Into::into)
            }
            CallStateProjection::Refused { error } => Err(error.take().expect(DONE)),
        })
    }
}

opaque_debug!(BreakerFuture<F, C>);
