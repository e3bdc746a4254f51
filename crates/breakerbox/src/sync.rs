//! The primitives that a breaker synchronises with: the standard library's, or loom's models.

#[cfg(not(breakerbox_loom))]
pub(crate) use std::{
    sync::atomic::AtomicU64,
    sync::{Mutex, MutexGuard, OnceLock},
    thread_local,
};

#[cfg(breakerbox_loom)]
pub(crate) use {
    loom::sync::atomic::AtomicU64,
    loom::sync::{Mutex, MutexGuard},
    model::{OnceLock, thread_local},
};

#[cfg(breakerbox_loom)]
mod model {
    use loom::sync::atomic::{AtomicBool, Ordering};

    /// Loom's macro does not take the `const` block.
    macro_rules! const_thread_local {
        ($(static $name:ident: $type:ty = const { $value:expr };)*) => {
            $(loom::thread_local!(static $name: $type = $value);)*
        };
    }
    pub(crate) use const_thread_local as thread_local;

    /// Loom has no `OnceLock`. The flag gives loom the memory ordering that the real type provides.
    pub(crate) struct OnceLock<T> {
        value: std::sync::OnceLock<T>,
        ready: AtomicBool,
    }

    impl<T> OnceLock<T> {
        pub(crate) fn new() -> Self {
            Self {
                value: std::sync::OnceLock::new(),
                ready: AtomicBool::new(false),
            }
        }

        pub(crate) fn get(&self) -> Option<&T> {
            self.value
                .get()
                .filter(|_| self.ready.load(Ordering::Acquire))
        }

        pub(crate) fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
            let value = self.value.get_or_init(make);
            self.ready.store(true, Ordering::Release);
            value
        }
    }
}
