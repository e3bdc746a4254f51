//! An admitted call, which reports exactly one result however it ends.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::time::Duration;

use crate::circuit::{Circuit, Ticket};
use crate::machine::CallPart;
use crate::{Outcome, Rejected};

thread_local! {
    static IGNORING_DROPS: Cell<bool> = const { Cell::new(false) };
}

/// Runs `drop_futures`. Every unfinished call that is dropped meanwhile counts as ignored, whatever
/// its age. A thread-local flag is used because the permits can be deep inside the user's futures.
pub(crate) fn ignoring_drops(drop_futures: impl FnOnce()) {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IGNORING_DROPS.set(self.0);
        }
    }
    let _restore = Restore(IGNORING_DROPS.replace(true));
    drop_futures();
}

pub(super) fn is_ignoring_drops() -> bool {
    IGNORING_DROPS.get()
}

/// A blocking call, which only a panic can leave unfinished. The type is minimal so that the
/// compiler keeps it in registers.
pub(super) struct BlockingCall<'a> {
    circuit: &'a Circuit,
    ticket: Ticket,
}

impl<'a> BlockingCall<'a> {
    #[inline(always)]
    pub(super) fn admit(circuit: &'a Circuit) -> Result<Self, Rejected> {
        circuit.admit().map(|ticket| Self { circuit, ticket })
    }

    #[inline(always)]
    pub(super) fn record(self, outcome: Outcome) {
        let Self { circuit, ticket } = *ManuallyDrop::new(self);
        circuit.finish(ticket, outcome);
    }
}

impl Drop for BlockingCall<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.circuit.finish(self.ticket, Outcome::Failure);
    }
}

/// A call that can be confirmed early, or dropped unfinished.
pub(crate) struct AdmittedCall<C: Deref<Target = Circuit>> {
    pub(super) circuit: C,
    pub(super) ticket: Ticket,
    stage: CallStage,
    pub(super) on_drop: OnDrop,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum CallStage {
    Running,
    Confirmed,
    Recorded,
}

/// What a call that is dropped unfinished counts as.
#[derive(Clone, Copy)]
pub(crate) enum OnDrop {
    Always(Outcome),
    /// The call is a failure if it had waited long enough to have hung, and is otherwise ignored.
    ByAge,
    /// Like `ByAge`, but a drop during a panic is a failure. Permits use this rule, because the
    /// breaker cannot see their work and so cannot tell where the panic began.
    ByPanicOrAge,
}

impl<C: Deref<Target = Circuit>> AdmittedCall<C> {
    #[inline]
    pub(crate) fn new(circuit: C, ticket: Ticket, on_drop: OnDrop) -> Self {
        Self {
            circuit,
            ticket,
            stage: CallStage::Running,
            on_drop,
        }
    }

    #[inline(always)]
    pub(crate) fn acquire(circuit: C, on_drop: OnDrop) -> Result<Self, Rejected> {
        let ticket = circuit.admit_abandonable()?;
        Ok(Self::new(circuit, ticket, on_drop))
    }

    #[inline]
    pub(crate) fn record(mut self, outcome: Outcome) {
        self.end(outcome);
    }

    pub(super) fn end_overloaded(mut self) {
        self.stage = CallStage::Recorded;
        let (failure, part) = (Outcome::Failure, CallPart::Overloaded);
        (self.circuit).finish_slow_path(self.ticket, failure, part, Duration::ZERO);
    }

    pub(super) fn end_with_retry_after(&mut self, wait: Duration) {
        let part = self.end_part();
        (self.circuit).finish_slow_path(self.ticket, Outcome::Failure, part, wait);
    }

    #[inline(always)]
    pub(super) fn end(&mut self, outcome: Outcome) {
        let part = self.end_part();
        (self.circuit).finish_abandonable(self.ticket, outcome, part);
    }

    #[inline]
    fn end_part(&mut self) -> CallPart {
        match std::mem::replace(&mut self.stage, CallStage::Recorded) {
            CallStage::Running => CallPart::Whole,
            CallStage::Confirmed | CallStage::Recorded => CallPart::StreamEnd,
        }
    }

    #[inline]
    pub(crate) fn confirm(&mut self) {
        if self.stage == CallStage::Running {
            self.stage = CallStage::Confirmed;
            (self.circuit).finish_abandonable(self.ticket, Outcome::Success, CallPart::StreamStart);
        }
    }

    #[inline]
    pub(super) fn stamp(&self) -> u64 {
        self.circuit.stamp_for(self.ticket)
    }

    /// Runs a part of the call. If `work` panics, the call counts as a failure when it is dropped.
    #[inline]
    pub(crate) fn fail_on_panic<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let usual = std::mem::replace(&mut self.on_drop, OnDrop::Always(Outcome::Failure));
        let value = work();
        self.on_drop = usual;
        value
    }

    fn abandon(&mut self) {
        let outcome = match (self.stage, self.on_drop) {
            _ if is_ignoring_drops() => Outcome::Ignore,
            (_, OnDrop::Always(outcome)) => outcome,
            (CallStage::Confirmed | CallStage::Recorded, _) => Outcome::Success,
            (CallStage::Running, OnDrop::ByPanicOrAge) if std::thread::panicking() => {
                Outcome::Failure
            }
            (CallStage::Running, _) => self.circuit.judge_drop(self.ticket),
        };
        self.end(outcome);
    }
}

impl<C: Deref<Target = Circuit>> Drop for AdmittedCall<C> {
    #[inline]
    fn drop(&mut self) {
        if self.stage != CallStage::Recorded {
            self.abandon();
        }
    }
}
