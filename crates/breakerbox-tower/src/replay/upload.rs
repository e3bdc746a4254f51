//! Whether a request's own body broke off.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http_body::Body;

/// Learns that a request body gave an error. Whatever then becomes of the call is the sender's
/// doing, and no sign of the server's health. The default watches nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Upload(Option<Arc<AtomicBool>>);

impl Upload {
    /// Allocates nothing for an empty body, which cannot fail.
    pub(crate) fn of(body: &impl Body) -> Self {
        Self((!body.is_end_stream()).then(Arc::default))
    }

    pub(super) fn fail(&self) {
        if let Some(failed) = &self.0 {
            failed.store(true, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn has_failed(&self) -> bool {
        self.0.as_ref().is_some_and(|failed| failed.load(Relaxed))
    }
}
