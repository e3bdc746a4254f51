//! A service's reference to state that all its clones share.

/// Each call writes a reference count, and threads that write the same count slow each other down.
/// So on its second call, a service gets a count of its own. A service that is cloned for a single
/// call, as in axum and tonic, never pays for that allocation.
#[derive(Debug)]
pub(crate) struct Local<T> {
    pub(crate) value: T,
    calls: u8,
}

impl<T> Local<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value, calls: 0 }
    }

    #[inline(always)]
    pub(crate) fn for_call(&mut self, with_own_count: impl FnOnce(&T) -> T) -> &T {
        if self.calls < 2 {
            self.calls += 1;
            if self.calls == 2 {
                self.value = with_own_count(&self.value);
            }
        }
        &self.value
    }
}

impl<T: Clone> Clone for Local<T> {
    fn clone(&self) -> Self {
        Self::new(self.value.clone())
    }
}
