//! Guarantee 5: what listeners get, and what they may do.

use std::sync::{Arc, Mutex, OnceLock};

use breakerbox::{Breaker, Clock, Mode, Reason, Registry, State};

use crate::support::{Rig, fragile, secs};

#[test]
fn g5_each_transition_arrives_before_its_call_returns() {
    let rig = Rig::new(fragile());
    let latest = || {
        let t = rig.log.lock().unwrap().pop().unwrap();
        assert_eq!(t.name, "orders");
        (t.from, t.to, t.reason, t.cooldown)
    };
    rig.fail(1);
    assert_eq!(
        latest(),
        (
            State::Closed,
            State::Open,
            Reason::ConsecutiveFailures,
            Some(secs(5))
        )
    );
    rig.clock.advance(secs(5));
    let probe = rig.breaker.try_acquire().unwrap();
    assert_eq!(
        latest(),
        (State::Open, State::HalfOpen, Reason::CooldownElapsed, None)
    );
    probe.record(breakerbox::Outcome::Success);
    assert_eq!(
        latest(),
        (
            State::HalfOpen,
            State::Closed,
            Reason::ProbesSucceeded,
            None
        )
    );
    rig.breaker.reset();
    assert_eq!(
        latest(),
        (State::Closed, State::Closed, Reason::Reset, None)
    );
    rig.breaker.set_mode(Mode::Disabled);
    assert_eq!(
        latest(),
        (State::Closed, State::Closed, Reason::ModeChanged, None)
    );
    rig.breaker.set_mode(Mode::Disabled);
    assert!(rig.log.lock().unwrap().is_empty());
}

#[test]
fn g5_a_listener_may_call_the_breaker_and_all_see_one_order() {
    let (own, log) = (
        Arc::new(OnceLock::<Breaker>::new()),
        Arc::new(Mutex::new(Vec::new())),
    );
    let (handle, writer) = (own.clone(), log.clone());
    let breaker = Breaker::builder()
        .settings(fragile())
        .on_state_change(move |t| {
            if t.to == State::Open {
                assert!(handle.get().unwrap().try_acquire().is_err());
                handle.get().unwrap().reset();
            }
        })
        .on_state_change(move |t| writer.lock().unwrap().push(t.to))
        .build()
        .unwrap();
    let _ = own.get_or_init(|| breaker).call(|| Err::<(), _>(()));
    assert_eq!(*log.lock().unwrap(), [State::Open, State::Closed]);
}

#[test]
fn g5_a_panicking_listener_harms_nobody() {
    struct PanicsOnDrop;
    impl Drop for PanicsOnDrop {
        fn drop(&mut self) {
            std::panic::resume_unwind(Box::new(()));
        }
    }
    let log = Arc::new(Mutex::new(Vec::new()));
    let writer = log.clone();
    let breaker = Breaker::builder()
        .settings(fragile())
        .on_state_change(|_| std::panic::resume_unwind(Box::new(PanicsOnDrop)))
        .on_state_change(move |t| writer.lock().unwrap().push(t.to))
        .build()
        .unwrap();
    // The first transition is delivered while the call's own panic unwinds.
    let call = || -> Result<(), ()> { std::panic::resume_unwind(Box::new(())) };
    assert!(std::panic::catch_unwind(|| breaker.call(call)).is_err());
    breaker.reset();
    assert_eq!(*log.lock().unwrap(), [State::Open, State::Closed]);
}

#[test]
fn g5_calls_classifiers_and_clocks_run_with_no_lock_held() {
    struct Nosy(Arc<OnceLock<Breaker>>);
    impl Clock for Nosy {
        fn now(&self) -> std::time::Duration {
            secs(
                self.0
                    .get()
                    .map_or(0, |breaker| breaker.settings().min_requests().into()),
            )
        }
    }
    let own = Arc::new(OnceLock::new());
    let breaker = own.get_or_init(|| Breaker::builder().clock(Nosy(own.clone())).build().unwrap());
    let inner = || breaker.call(|| Err::<(), _>(()));
    let _ = breaker.call_with(inner, |_| breakerbox::Outcome::of(&inner()));
    assert_eq!(breaker.failures(), 3);
}

#[test]
fn g5_a_listener_that_always_causes_a_transition_lets_its_call_return() {
    let rig = Rig::new(fragile());
    let own = rig.breaker.clone();
    let subscription = rig.breaker.subscribe(move |_| own.reset());
    rig.fail(1);
    let delivered = rig.log.lock().unwrap().len();

    // The transition that was left waiting is not lost.
    subscription.cancel();
    rig.fail(1);
    let log = rig.log.lock().unwrap();
    let reasons = Vec::from_iter(log[delivered..].iter().map(|t| t.reason));
    assert_eq!(reasons, [Reason::Reset, Reason::ConsecutiveFailures]);
}

#[test]
fn g5_a_subscriber_that_opens_ever_more_breakers_does_not_overflow_the_stack() {
    for fan_out in ["a", "ab"] {
        let registry = Registry::builder().defaults(fragile()).build().unwrap();
        let own = registry.clone();
        registry.subscribe(move |t| {
            for letter in fan_out.chars() {
                let _ = (own.get(&format!("{}{letter}", t.name))).call(|| Err::<(), _>(()));
            }
        });
        let _ = registry.get("").call(|| Err::<(), _>(()));
        assert!((2..5000).contains(&registry.len()), "{}", registry.len());
    }
}

#[test]
fn g5_a_subscriber_may_change_any_number_of_other_breakers() {
    let (registry, log) = (Registry::new(), Arc::new(Mutex::new(Vec::new())));
    let (own, writer) = (registry.clone(), log.clone());
    registry.subscribe(move |t| {
        writer.lock().unwrap().push(t.to);
        if t.name == "main" {
            (0..2000).for_each(|n| own.get(&n.to_string()).set_mode(Mode::ForcedOpen));
        }
    });
    registry.get("main").set_mode(Mode::ForcedOpen);
    assert_eq!(*log.lock().unwrap(), [State::Open; 2001]);
}
