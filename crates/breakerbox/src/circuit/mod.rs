//! Shares one [`Machine`] between threads.
//!
//! The machine is behind a lock, which successful calls avoid: the `gate` admits them, and the
//! `stripes` count them. This file is the locked path, which keeps the gate and the stripes in step
//! with the machine. `admit` and `finish` are the lock-free path.

mod admit;
mod finish;
mod gate;
mod patience;
pub(crate) mod repeats;
mod stripes;

use std::sync::Arc;
use std::time::Duration;

use crate::clock::Time;
use crate::listeners::nesting::{self, NestedDelivery};
use crate::listeners::{Listeners, OnTransition};
use crate::machine::{Machine, fleet};
use crate::random::Random;
use crate::sync::{Mutex, MutexGuard};
use crate::timings::Stopwatch;
use crate::{Latencies, Settings, Snapshot, State, Subscription, unpoisoned};
pub(crate) use admit::Ticket;
use gate::{Gate, Word};
use patience::CallerPatience;
use stripes::{Ledger, Stripes};

/// The order of the fields is fixed. The fields that every call reads then share no cache line with
/// the reference count before them, or with the lock after them.
#[repr(C, align(64))]
pub(crate) struct Circuit {
    gate: Gate,
    pub(crate) time: Time,
    stripes: Stripes,
    stopwatch: Option<Box<Stopwatch>>,
    pub(crate) patience: CallerPatience,
    pub(crate) name: Box<str>,
    locked: Mutex<LockedCircuit>,
}

struct LockedCircuit {
    machine: Machine,
    ledger: Ledger,
    /// Allocated when the first listener is added.
    listeners: Option<Arc<Listeners<OnTransition>>>,
    /// Whether a thread is delivering the machine's transitions to the listeners.
    delivering: bool,
}

/// What a registry gives to all its breakers alike.
#[derive(Clone, Debug, Default)]
pub(crate) struct CircuitOptions {
    pub(crate) time: Time,
    pub(crate) seed: Option<u64>,
    pub(crate) timed: bool,
}

impl Circuit {
    pub(crate) fn new(
        name: &str,
        settings: Settings,
        options: CircuitOptions,
        now: Duration,
    ) -> Self {
        let CircuitOptions { time, seed, timed } = options;
        let machine = Machine::new(settings, Random::new(seed), now);
        let circuit = Self {
            patience: CallerPatience::default(),
            gate: Gate::default(),
            time,
            stripes: Stripes::new(),
            stopwatch: timed.then(|| Box::new(Stopwatch::new())),
            name: name.into(),
            locked: Mutex::new(LockedCircuit {
                machine,
                ledger: Ledger::default(),
                listeners: None,
                delivering: false,
            }),
        };
        circuit.publish(circuit.lock());
        circuit
    }

    pub(crate) fn subscribe(&self, listener: &Arc<OnTransition>) -> Subscription {
        let listeners = Arc::clone(self.lock().listeners.get_or_insert_default());
        listeners.subscribe(listener)
    }

    pub(crate) fn state(&self) -> State {
        if !self.may_reject() {
            return State::Closed;
        }
        self.change(|machine| {
            machine.catch_up();
            machine.state()
        })
    }

    pub(crate) fn may_reject(&self) -> bool {
        self.gate.word().has_any(Word::MAY_REJECT)
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        let mut snapshot = self.lock_at(self.time.now()).machine.snapshot();
        snapshot.total_rejected = self.stripes.rejections();
        snapshot.timings = self.stopwatch.as_deref().map(Stopwatch::timings);
        snapshot
    }

    /// The number of results and refusals since the breaker was built. This runs no user code.
    pub(crate) fn calls_so_far(&self) -> u64 {
        self.lock_at(Duration::ZERO).machine.results_so_far() + self.stripes.rejections()
    }

    /// Whether threads have ever contended for this circuit's counters.
    pub(crate) fn is_contended(&self) -> bool {
        self.stripes.is_spread()
    }

    pub(crate) fn fleet_view(&self) -> fleet::View {
        let locked = self.lock_at(self.time.now());
        locked.machine.fleet_view(self.stripes.rejections())
    }

    pub(crate) fn latencies(&self) -> Option<Latencies> {
        self.stopwatch.as_deref().map(Stopwatch::latencies)
    }

    /// Reads from the machine without bringing it up to date. The value must not depend on the time
    /// or on recent successes.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&Machine) -> T) -> T {
        read(&self.lock().machine)
    }

    /// Changes the machine, after sealing the stripes so that the machine has seen every success.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut Machine) -> T) -> T {
        self.change_at(self.time.now(), change)
    }

    pub(crate) fn change_at<T>(&self, now: Duration, change: impl FnOnce(&mut Machine) -> T) -> T {
        self.change_locked(self.lock_at(now), |locked| change(&mut locked.machine))
    }

    #[cold]
    fn avoid_collisions(&self) {
        if !self.stripes.move_over() {
            self.change_locked(self.lock(), |locked| {
                self.stripes.spread_out(&locked.ledger)
            });
        }
    }

    fn lock(&self) -> MutexGuard<'_, LockedCircuit> {
        unpoisoned(self.locked.lock())
    }

    /// Locks, and brings the machine up to date. A clock can be user code, so it is read beforehand.
    fn lock_at(&self, now: Duration) -> MutexGuard<'_, LockedCircuit> {
        let mut locked = self.lock();
        let successes = self.stripes.collect(&mut locked.ledger);
        locked.machine.record_successes(successes);
        locked.machine.set_time(now);
        locked
    }

    fn change_locked<T>(
        &self,
        mut locked: MutexGuard<'_, LockedCircuit>,
        change: impl FnOnce(&mut LockedCircuit) -> T,
    ) -> T {
        let successes = self.stripes.seal(&mut locked.ledger);
        locked.machine.record_successes(successes);
        locked.machine.set_admitted(self.stripes.admissions());
        let epoch = locked.machine.epoch;
        let value = change(&mut locked);
        if locked.delivering && locked.machine.epoch != epoch {
            nesting::note_deferred();
        }
        self.publish(locked);
        value
    }

    fn word_of(&self, machine: &Machine) -> Word {
        Word::of(machine, self.stopwatch.is_some())
    }

    /// Brings the gate and the sealed stripes in step with the machine, unlocks, and tells listeners.
    fn publish(&self, mut guard: MutexGuard<'_, LockedCircuit>) {
        let LockedCircuit {
            machine,
            ledger,
            delivering,
            ..
        } = &mut *guard;
        self.gate.publish(machine, self.word_of(machine));
        if machine.successes_can_wait() {
            self.stripes.arm(ledger, machine.epoch);
        }
        if machine.has_transitions() && !std::mem::replace(delivering, true) {
            drop(guard);
            self.deliver();
        }
    }

    /// Delivers transitions to the listeners. Only one thread at a time delivers, which keeps the
    /// order. That thread also delivers any transitions that other threads or the listeners cause
    /// meanwhile.
    fn deliver(&self) {
        let delivery = NestedDelivery::begin();
        loop {
            let mut locked = self.lock();
            let next = delivery
                .may_go_on()
                .then(|| locked.machine.next_transition());
            let Some(mut transition) = next.flatten() else {
                locked.delivering = false;
                return;
            };
            let listeners = locked.listeners.clone();
            drop(locked);
            transition.name.push_str(&self.name);
            #[cfg(feature = "tracing")]
            crate::listeners::trace::transition(&transition);
            if let Some(listeners) = listeners {
                listeners.notify(&transition);
            }
        }
    }
}
