//! One service's hold on state that all its clones share.

/// Each call writes a reference count, and threads that write the same one slow each other down. So
/// a service that is called again and again gets a count of its own. One that is cloned for a single
/// call, as axum and tonic do it, is spared the allocation.
#[derive(Debug)]
pub(crate) struct Local<T> {
    value: T,
    calls: u8,
}

impl<T> Local<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value, calls: 0 }
    }

    #[inline]
    pub(crate) fn get(&self) -> &T {
        &self.value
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
