//! A reference to a circuit, with a count that is shared or of its own.

use std::ops::Deref;
use std::sync::Arc;

use crate::circuit::Circuit;

/// Cloning writes a reference count, and threads that write the same one slow each other down. So
/// code that clones for each call first takes a `Local` handle for its thread or task.
#[derive(Clone)]
pub(crate) enum Handle {
    Shared(Arc<Circuit>),
    Local(Arc<Padded>),
}

/// Its count shares no cache line with another allocation.
#[repr(align(128))]
pub(crate) struct Padded(Arc<Circuit>);

impl Handle {
    pub(crate) fn to_local(&self) -> Self {
        Self::Local(Arc::new(Padded(Arc::clone(self.shared()))))
    }

    #[inline]
    pub(crate) fn shared(&self) -> &Arc<Circuit> {
        match self {
            Self::Shared(circuit) => circuit,
            Self::Local(padded) => &padded.0,
        }
    }
}

impl Deref for Handle {
    type Target = Circuit;

    #[inline]
    fn deref(&self) -> &Circuit {
        self.shared()
    }
}
