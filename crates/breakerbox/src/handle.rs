//! A reference-counted pointer that can give one thread a reference count of its own.

use std::ops::Deref;
use std::sync::Arc;

/// Cloning writes a reference count, and threads that write the same count slow each other down. So
/// code that clones for each call first takes a `Local` handle for its thread or task.
#[derive(Debug)]
pub(crate) enum Handle<T> {
    Shared(Arc<T>),
    Local(Arc<PaddedArc<T>>),
}

/// The alignment keeps this allocation's reference count on cache lines of its own.
#[derive(Debug)]
#[repr(align(128))]
pub(crate) struct PaddedArc<T>(Arc<T>);

impl<T> Handle<T> {
    pub(crate) fn to_local(&self) -> Self {
        Self::Local(Arc::new(PaddedArc(Arc::clone(self.shared()))))
    }

    #[inline]
    pub(crate) fn shared(&self) -> &Arc<T> {
        match self {
            Self::Shared(shared) => shared,
            Self::Local(padded) => &padded.0,
        }
    }
}

impl<T> Clone for Handle<T> {
    #[inline]
    fn clone(&self) -> Self {
        match self {
            Self::Shared(shared) => Self::Shared(Arc::clone(shared)),
            Self::Local(padded) => Self::Local(Arc::clone(padded)),
        }
    }
}

impl<T> Deref for Handle<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.shared()
    }
}
