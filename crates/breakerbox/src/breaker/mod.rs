//! The breaker as users see it.

mod builder;
mod call;
mod identity;
mod permit;
mod waits;

use std::fmt;
use std::future::poll_fn;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use crate::circuit::{Circuit, CircuitOptions};
use crate::clock::Time;
use crate::handle::Handle;
use crate::latency::LatencyEstimate;
use crate::machine::Machine;
use crate::machine::fleet::{Action, View};
use crate::{
    ConfigError, Error, Latencies, Mode, Outcome, Rejected, Settings, Snapshot, State,
    Subscription, Transition,
};
pub use builder::BreakerBuilder;
pub(crate) use call::ignoring_drops;
use call::{AdmittedCall, BlockingCall, OnDrop};
pub use identity::Identity;
pub use permit::{OwnedPermit, Permit};
pub use waits::ReadWaits;

/// A circuit breaker for one dependency. Clones share their state.
///
/// A breaker starts closed and watches the results of calls. When too many calls fail, it opens and
/// refuses calls without making them. After a cooldown it lets a few probes through, and closes if
/// they succeed. A breaker has no thread or timer of its own.
#[derive(Clone)]
pub struct Breaker {
    pub(crate) circuit: Handle<Circuit>,
}

impl Breaker {
    /// A breaker with [`Settings::default`].
    pub fn new() -> Self {
        Self::builder().build().expect("the defaults are valid")
    }

    /// Starts building a breaker with a name, settings, listeners or a clock.
    pub fn builder() -> BreakerBuilder {
        BreakerBuilder::default()
    }

    /// Builds a breaker from settings that the caller has already validated. `now` is a reading of
    /// the clock in `options`.
    pub(crate) fn assemble(
        name: &str,
        settings: Settings,
        options: CircuitOptions,
        now: Duration,
    ) -> Self {
        Self {
            circuit: Handle::Shared(Arc::new(Circuit::new(name, settings, options, now))),
        }
    }

    /// Makes a blocking call, unless the circuit refuses it. `Ok` is a success; `Err` and a panic
    /// are failures.
    ///
    /// # Errors
    ///
    /// [`Error::Rejected`] if the call was not made, and [`Error::Inner`] with its own error.
    #[inline]
    pub fn call<T, E>(&self, call: impl FnOnce() -> Result<T, E>) -> Result<T, Error<E>> {
        self.call_with(call, Outcome::of)
    }

    /// Like [`call`](Self::call), with `classify` deciding what the result counts as. The caller
    /// gets the result unchanged.
    ///
    /// ```
    /// use breakerbox::{Breaker, Outcome};
    /// use std::io::ErrorKind;
    ///
    /// let breaker = Breaker::new();
    /// let result = breaker.call_with(
    ///     || std::fs::read("no such file"),
    ///     |result| match result {
    ///         Err(error) if error.kind() != ErrorKind::NotFound => Outcome::Failure,
    ///         _ => Outcome::Success, // the disk answered
    ///     },
    /// );
    /// assert!(result.is_err());
    /// assert_eq!(breaker.failures(), 0);
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`call`](Self::call).
    #[inline]
    pub fn call_with<T, E>(
        &self,
        call: impl FnOnce() -> Result<T, E>,
        classify: impl FnOnce(&Result<T, E>) -> Outcome,
    ) -> Result<T, Error<E>> {
        let admitted = BlockingCall::admit(&self.circuit)?;
        let result = call();
        admitted.record(classify(&result));
        result.map_err(Error::Inner)
    }

    /// Awaits a future, on any runtime, unless the circuit refuses it on the first poll.
    ///
    /// If the future is dropped unfinished, its age decides whether the call is ignored or is a
    /// failure: see [`Settings::with_abandoned_after`].
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let breaker = breakerbox::Breaker::new();
    /// assert_eq!(breaker.call_async(async { Ok::<_, String>(7) }).await, Ok(7));
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`call`](Self::call).
    #[inline]
    pub fn call_async<T, E>(
        &self,
        call: impl IntoFuture<Output = Result<T, E>>,
    ) -> impl Future<Output = Result<T, Error<E>>> {
        self.call_async_with(call, Outcome::of)
    }

    /// Like [`call_async`](Self::call_async), with `classify` deciding what the result counts as.
    ///
    /// # Errors
    ///
    /// As for [`call`](Self::call).
    #[inline]
    pub async fn call_async_with<T, E>(
        &self,
        call: impl IntoFuture<Output = Result<T, E>>,
        classify: impl FnOnce(&Result<T, E>) -> Outcome,
    ) -> Result<T, Error<E>> {
        let mut admitted = AdmittedCall::acquire(&*self.circuit, OnDrop::ByAge)?;
        let mut call = pin!(admitted.fail_on_panic(|| call.into_future()));
        let result = poll_fn(|cx| admitted.fail_on_panic(|| call.as_mut().poll(cx))).await;
        let outcome = admitted.fail_on_panic(|| classify(&result));
        admitted.record(outcome);
        result.map_err(Error::Inner)
    }

    /// Asks for permission to make one call, whose result is recorded through the permit.
    ///
    /// # Errors
    ///
    /// The circuit is open, or half-open with every probe slot taken.
    #[inline]
    pub fn try_acquire(&self) -> Result<Permit<'_>, Rejected> {
        AdmittedCall::acquire(&*self.circuit, OnDrop::ByPanicOrAge).map(Permit)
    }

    /// Like [`try_acquire`](Self::try_acquire), with a permit that borrows nothing.
    ///
    /// # Errors
    ///
    /// As for [`try_acquire`](Self::try_acquire).
    #[inline(always)]
    pub fn try_acquire_owned(&self) -> Result<OwnedPermit, Rejected> {
        // The handle is cloned only after admission, so that a refusal writes no reference count.
        let ticket = self.circuit.admit_abandonable()?;
        let call = AdmittedCall::new(self.circuit.clone(), ticket, OnDrop::ByPanicOrAge);
        Ok(OwnedPermit(call))
    }

    /// The name that the breaker was built with.
    pub fn name(&self) -> &str {
        &self.circuit.name
    }

    /// The refusal that a call would get now, or `None` if the call would be admitted. Asking counts
    /// nothing and takes no probe slot. While the circuit is closed, asking costs one atomic load.
    #[inline]
    pub fn would_reject(&self) -> Option<Rejected> {
        self.circuit.rejection()
    }

    /// The state that a call would meet now. Like a call, this method makes the circuit half-open
    /// once the cooldown is over. To watch a breaker without changing it, take a
    /// [`snapshot`](Self::snapshot).
    pub fn state(&self) -> State {
        self.circuit.state()
    }

    /// The mode.
    pub fn mode(&self) -> Mode {
        self.circuit.read(|machine| machine.mode)
    }

    /// The mode that the breaker was last [configured](Self::configure_mode) with, or [`Mode::Auto`].
    pub fn configured_mode(&self) -> Mode {
        self.circuit.read(|machine| machine.configured_mode)
    }

    /// The breaker's current settings.
    pub fn settings(&self) -> Settings {
        self.circuit.read(|machine| machine.settings.clone())
    }

    /// The successes in the window. Until an open circuit closes, the window stays as it was at the
    /// opening.
    pub fn successes(&self) -> u64 {
        self.snapshot().successes
    }

    /// The failures in the window. Until an open circuit closes, the window stays as it was at the
    /// opening.
    pub fn failures(&self) -> u64 {
        self.snapshot().failures
    }

    /// The state and all counts at one moment. Taking a snapshot causes no transition.
    pub fn snapshot(&self) -> Snapshot {
        self.circuit.snapshot()
    }

    /// The durations of all successes and failures so far, if the breaker is
    /// [`timed`](BreakerBuilder::timed).
    pub fn latencies(&self) -> Option<Latencies> {
        self.circuit.latencies()
    }

    /// Adds a listener to a breaker that is already built, such as the breaker of an adaptive
    /// pipeline. The listener has the guarantees of [`BreakerBuilder::on_state_change`].
    pub fn subscribe(
        &self,
        listener: impl Fn(&Transition) + Send + Sync + 'static,
    ) -> Subscription {
        self.circuit.subscribe(&(Arc::new(listener) as _))
    }

    /// Overrules the breaker, or hands control back with [`Mode::Auto`], which starts closed. A
    /// change empties the window; setting the current mode does nothing.
    pub fn set_mode(&self, mode: Mode) {
        self.circuit.change(|machine| machine.set_mode(mode));
    }

    /// Sets the configured mode, which is the mode that a [`reset`](Self::reset) returns to. The change
    /// is not sent to a fleet. Configuring the same mode again leaves an operator's override in place.
    ///
    /// ```
    /// use breakerbox::{Breaker, Mode};
    ///
    /// let breaker = Breaker::new();
    /// breaker.configure_mode(Mode::MetricsOnly);
    /// breaker.set_mode(Mode::ForcedOpen);
    /// breaker.reset();
    /// assert_eq!(breaker.mode(), Mode::MetricsOnly);
    /// ```
    pub fn configure_mode(&self, mode: Mode) {
        self.circuit.change(|machine| machine.configure_mode(mode));
    }

    /// Closes the circuit, empties the window, restarts the cooldown schedule and ends any
    /// override. The breaker returns to its [configured](Self::configure_mode) mode, or to
    /// [`Mode::Auto`] if the configured mode is `ForcedOpen`.
    pub fn reset(&self) {
        self.circuit.change(Machine::reset);
    }

    /// Changes the settings of a breaker in use.
    ///
    /// The breaker keeps its state, mode, running cooldown, listeners and totals. It also keeps the
    /// window's counts, unless the window has changed. A half-open round finishes under the
    /// settings that it began with.
    ///
    /// # Errors
    ///
    /// Names a setting that is out of its range. Nothing has then changed.
    pub fn reconfigure(&self, settings: Settings) -> Result<(), ConfigError> {
        settings.validate()?;
        self.circuit.change(|machine| machine.reconfigure(settings));
        Ok(())
    }

    /// Whether the circuit is open, half-open or about to open. Unlike [`state`](Self::state), this
    /// starts no round of probes.
    #[doc(hidden)]
    pub fn may_reject(&self) -> bool {
        self.circuit.may_reject()
    }

    /// The breaker's estimate of how long its calls take.
    #[doc(hidden)]
    pub fn latency(&self) -> LatencyEstimate {
        self.circuit.read(|machine| machine.latency.clone())
    }

    /// What a fleet needs to know of the breaker. Looking changes nothing.
    #[doc(hidden)]
    pub fn fleet_view(&self) -> View {
        self.circuit.fleet_view()
    }

    /// Makes a fleet's change, unless an operator has given a command since `seen`.
    #[doc(hidden)]
    pub fn apply_for_fleet(&self, seen: &View, action: Action) {
        (self.circuit).change(|machine| machine.apply_for_fleet(seen.commands, action));
    }

    /// Applies settings that are already validated. This makes no transition and reads no clock, so
    /// no user code runs, and the caller may hold a lock.
    ///
    /// `now` is a reading of `time`. A breaker that has a different clock ignores the reading.
    pub(crate) fn apply(&self, settings: Settings, time: &Time, now: Duration) {
        let now = match self.circuit.time.is_same(time) {
            true => now,
            false => Duration::ZERO,
        };
        self.circuit
            .change_at(now, |machine| machine.reconfigure(settings));
    }

    /// A clone with a reference count of its own, so that one thread does not contend with others.
    pub(crate) fn to_local(&self) -> Self {
        let circuit = self.circuit.to_local();
        Self { circuit }
    }

    /// Whether a clone or an owned permit exists.
    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(self.circuit.shared()) > 1
    }
}

impl Default for Breaker {
    fn default() -> Self {
        Self::new()
    }
}

// A panic in a call, a classifier or a listener leaves the breaker consistent.
impl UnwindSafe for Circuit {}
impl RefUnwindSafe for Circuit {}

impl fmt::Debug for Breaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (state, mode) = self.circuit.read(|machine| (machine.state(), machine.mode));
        f.debug_struct("Breaker")
            .field("name", &self.name())
            .field("state", &state)
            .field("mode", &mode)
            .finish_non_exhaustive()
    }
}
