//! Every interleaving of the breaker's real synchronisation code, in small cases. Run with:
//!
//! `RUSTFLAGS="--cfg breakerbox_loom" cargo test -p breakerbox --release --test loom`
#![cfg(breakerbox_loom)]

use std::sync::{Arc, Mutex};
use std::time::Duration;

use breakerbox::{Breaker, ManualClock, Mode, Outcome, Settings, State, Transition, Window};
use loom::thread;

const COOLDOWN: Duration = Duration::from_secs(5);

#[derive(Clone)]
struct Rig {
    breaker: Breaker,
    clock: ManualClock,
    log: Arc<Mutex<Vec<Transition>>>,
}

impl Rig {
    fn new(settings: Settings) -> Self {
        let (clock, log) = (ManualClock::new(), Arc::<Mutex<Vec<_>>>::default());
        let writer = log.clone();
        let listener = move |t: &Transition| {
            // Lets loom run other threads between taking a transition and logging it.
            thread::yield_now();
            writer.lock().unwrap().push(t.clone());
        };
        let builder = Breaker::builder().settings(settings).clock(clock.clone());
        Self {
            breaker: builder.on_state_change(listener).build().unwrap(),
            clock,
            log,
        }
    }

    fn call(&self, outcome: Outcome) -> bool {
        self.breaker
            .call_with(|| Ok::<_, ()>(()), |_| outcome)
            .is_ok()
    }

    fn spawn<T: 'static>(&self, work: impl FnOnce(&Rig) -> T + 'static) -> thread::JoinHandle<T> {
        let rig = self.clone();
        thread::spawn(move || work(&rig))
    }

    fn assert_log_is_a_chain(&self, length: impl std::ops::RangeBounds<usize>) {
        let (log, mut state) = (self.log.lock().unwrap(), (State::Closed, Mode::Auto));
        for t in log.iter() {
            assert_eq!((t.from, t.from_mode), state, "{log:?}");
            state = (t.to, t.to_mode);
        }
        let seen = self.breaker.snapshot();
        assert_eq!((seen.state, seen.mode), state);
        assert!(length.contains(&log.len()), "{log:?}");
    }
}

fn explore(case: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(3);
    model.check(case);
}

fn last_calls(calls: u32) -> Settings {
    Settings::default()
        .with_window(Window::count(calls))
        .with_min_requests(calls)
}

#[test]
fn racing_probes_get_exactly_the_slots() {
    explore(|| {
        let rig = Rig::new(Settings::consecutive(1, COOLDOWN).with_half_open_max(2));
        rig.call(Outcome::Failure);
        rig.clock.advance(COOLDOWN);
        let others = [(); 2].map(|()| rig.spawn(|rig| rig.breaker.try_acquire_owned().ok()));
        let own = rig.breaker.try_acquire_owned().ok();
        let others = others.map(|thread| thread.join().unwrap());
        assert_eq!(others.iter().chain([&own]).flatten().count(), 2);
        assert_eq!(rig.breaker.snapshot().total_rejected, 1);
        rig.assert_log_is_a_chain(2..=2);
    });
}

#[test]
fn a_success_racing_a_failure_cannot_miss_the_trip() {
    explore(|| {
        // In either order, the second result makes one failure in two.
        let rig = Rig::new(last_calls(2));
        let success = rig.spawn(|rig| rig.call(Outcome::Success));
        assert!(rig.call(Outcome::Failure) && success.join().unwrap());
        let seen = rig.breaker.snapshot();
        assert_eq!(
            (seen.state, seen.successes, seen.failures),
            (State::Open, 1, 1)
        );
    });
}

#[test]
fn a_success_racing_the_trip_either_prevents_it_or_stays_out_of_the_window() {
    explore(|| {
        let rig = Rig::new(Settings::consecutive(2, COOLDOWN));
        rig.call(Outcome::Failure);
        let permit = rig.breaker.try_acquire_owned().unwrap();
        let success = thread::spawn(move || permit.record(Outcome::Success));
        rig.call(Outcome::Failure);
        success.join().unwrap();
        let seen = rig.breaker.snapshot();
        assert_eq!(seen.total_successes, 1);
        assert_eq!(seen.successes, u64::from(seen.state == State::Closed));
    });
}

#[test]
fn a_success_racing_the_last_failure_either_takes_back_evidence_or_is_late() {
    explore(|| {
        let rig = Rig::new(Settings::adaptive().with_evidence(2));
        rig.call(Outcome::Failure);
        let permit = rig.breaker.try_acquire_owned().unwrap();
        let success = thread::spawn(move || permit.record(Outcome::Success));
        rig.call(Outcome::Failure);
        success.join().unwrap();
        let seen = rig.breaker.snapshot();
        assert_eq!(seen.total_successes, 1);
        let ends = [(State::Closed, Some(0.5), 1), (State::Open, Some(1.0), 0)];
        assert!(
            ends.contains(&(seen.state, seen.evidence, seen.successes)),
            "{seen:?}"
        );
    });
}

#[test]
fn successes_that_collide_or_race_a_harmless_failure_are_all_counted() {
    explore(|| {
        let rig = Rig::new(last_calls(100));
        let successes = [(); 2].map(|()| rig.spawn(|rig| rig.call(Outcome::Success)));
        rig.call(Outcome::Failure);
        assert!(successes.into_iter().all(|thread| thread.join().unwrap()));
        rig.call(Outcome::Success);
        assert_eq!((rig.breaker.successes(), rig.breaker.failures()), (3, 1));
    });
}

#[test]
fn a_success_from_before_a_reset_never_enters_the_new_window() {
    explore(|| {
        let rig = Rig::new(Settings::default());
        let permit = rig.breaker.try_acquire_owned().unwrap();
        let success = thread::spawn(move || permit.record(Outcome::Success));
        rig.breaker.reset();
        success.join().unwrap();
        let seen = rig.breaker.snapshot();
        assert_eq!((seen.successes, seen.total_successes), (0, 1));
    });
}

#[test]
fn a_probe_cannot_undo_a_forced_opening() {
    explore(|| {
        let rig = Rig::new(Settings::consecutive(1, COOLDOWN));
        rig.call(Outcome::Failure);
        rig.clock.advance(COOLDOWN);
        let probe = rig.spawn(|rig| rig.call(Outcome::Success));
        rig.breaker.set_mode(Mode::ForcedOpen);
        assert!(!rig.call(Outcome::Success));
        probe.join().unwrap();
        assert_eq!(
            (rig.breaker.state(), rig.breaker.mode()),
            (State::Open, Mode::ForcedOpen)
        );
        rig.assert_log_is_a_chain(2..=4);
    });
}

#[test]
fn a_failure_cannot_open_a_disabled_breaker() {
    explore(|| {
        let rig = Rig::new(Settings::consecutive(1, COOLDOWN));
        let failure = rig.spawn(|rig| rig.call(Outcome::Failure));
        rig.breaker.set_mode(Mode::Disabled);
        assert!(rig.call(Outcome::Failure));
        failure.join().unwrap();
        assert_eq!(
            (rig.breaker.state(), rig.breaker.failures()),
            (State::Closed, 0)
        );
        rig.assert_log_is_a_chain(1..=2);
    });
}

#[test]
fn listeners_get_each_transition_once_and_in_order() {
    explore(|| {
        let rig = Rig::new(Settings::default());
        let force = rig.spawn(|rig| rig.breaker.set_mode(Mode::ForcedOpen));
        let disable = rig.spawn(|rig| rig.breaker.set_mode(Mode::Disabled));
        rig.breaker.reset();
        force.join().unwrap();
        disable.join().unwrap();
        rig.assert_log_is_a_chain(3..=3);
    });
}
