//! Whether a request's own body broke off, or is keeping the server waiting.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;

use http_body::Body;

/// Tracks whether a request body has failed or is waiting for data. Either is the sender's fault,
/// and says nothing about the server's health. The default value tracks nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct UploadStatus(Option<Arc<UploadFlags>>);

#[derive(Debug, Default)]
struct UploadFlags {
    has_failed: AtomicBool,
    is_waiting: AtomicBool,
}

impl UploadStatus {
    /// Allocates nothing for an empty body, which cannot fail.
    pub(crate) fn of(body: &impl Body) -> Self {
        Self((!body.is_end_stream()).then(Arc::default))
    }

    pub(super) fn observe<T, E>(&self, polled: &Poll<Option<Result<T, E>>>) {
        let Some(state) = &self.0 else { return };
        state.is_waiting.store(polled.is_pending(), Relaxed);
        if let Poll::Ready(Some(Err(_))) = polled {
            state.has_failed.store(true, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn has_failed(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|state| state.has_failed.load(Relaxed))
    }

    #[inline]
    pub(crate) fn is_waiting(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|state| state.is_waiting.load(Relaxed))
    }
}
