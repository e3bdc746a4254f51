//! Lets a breaker count the failed attempts of one call once.
//!
//! A retry or a hedge cannot see the breakers inside its attempts. So while an attempt runs, a
//! thread-local records the breakers on which the call has failed. Each later attempt is excused
//! one failure on each of those breakers. Further failures count, because an attempt may be a long
//! job of many calls.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};

use super::Circuit;

thread_local! {
    static CURRENT: Cell<RepeatedFailures> = const { Cell::new(RepeatedFailures::new()) };
}

/// A set of up to three circuits, by address. Failures on further circuits are never excused.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Circuits([usize; 3]);

impl Circuits {
    const NONE: Self = Self([0; 3]);

    fn insert(&mut self, circuit: usize) {
        if !self.0.contains(&circuit) {
            self.replace(0, circuit);
        }
    }

    fn replace(&mut self, old: usize, new: usize) -> bool {
        let place = self.0.iter_mut().find(|place| **place == old);
        place.map(|place| *place = new).is_some()
    }
}

/// The circuits on which the attempts of one call have failed.
#[derive(Clone, Copy)]
pub(crate) struct RepeatedFailures {
    failed: Circuits,
    /// The circuits on which the current attempt is excused a failure. `None` during the first
    /// attempt, which inherits the set of any enclosing retry or hedge.
    excused: Option<Circuits>,
}

impl RepeatedFailures {
    pub(crate) const fn new() -> Self {
        Self {
            failed: Circuits::NONE,
            excused: None,
        }
    }

    pub(crate) fn end_attempt(&mut self) {
        if self.failed != Circuits::NONE {
            self.excused = Some(self.failed);
        }
    }

    /// Runs a part of an attempt.
    pub(crate) fn enter<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let outer = CURRENT.get();
        CURRENT.set(Self {
            excused: self.excused.or(outer.excused),
            ..*self
        });
        let _scope = RestoreOuter { own: self, outer };
        work()
    }

    /// Runs a whole attempt. If the attempt is cancelled, its future is also dropped within the scope.
    pub(crate) async fn attempt<F: Future>(&mut self, start: impl FnOnce() -> F) -> F::Output {
        let future = pin!(Some(self.enter(start)));
        let mut attempt = AttemptGuard(self, future);
        poll_fn(|cx| {
            let future = attempt.1.as_mut().as_pin_mut();
            let future = future.expect("the future is taken only on drop");
            attempt.0.enter(|| future.poll(cx))
        })
        .await
    }
}

struct RestoreOuter<'a> {
    own: &'a mut RepeatedFailures,
    outer: RepeatedFailures,
}

impl Drop for RestoreOuter<'_> {
    fn drop(&mut self) {
        let (RepeatedFailures { failed, excused }, Self { own, outer }) = (CURRENT.get(), self);
        own.failed = failed;
        match own.excused {
            Some(_) => own.excused = excused,
            None => outer.excused = excused,
        }
        for circuit in failed.0.into_iter().filter(|circuit| *circuit != 0) {
            outer.failed.insert(circuit);
        }
        CURRENT.set(*outer);
    }
}

struct AttemptGuard<'a, F>(&'a mut RepeatedFailures, Pin<&'a mut Option<F>>);

impl<F> Drop for AttemptGuard<'_, F> {
    fn drop(&mut self) {
        self.0.enter(|| self.1.set(None));
        self.0.end_attempt();
    }
}

/// Records a failure on `circuit`, and returns whether an earlier attempt of the call failed there too.
pub(super) fn note_failure(circuit: &Circuit) -> bool {
    let (mut call, circuit) = (CURRENT.get(), std::ptr::from_ref(circuit).addr());
    call.failed.insert(circuit);
    let excused = call.excused.as_mut();
    let is_repeat = excused.is_some_and(|excused| excused.replace(circuit, 0));
    CURRENT.set(call);
    is_repeat
}
