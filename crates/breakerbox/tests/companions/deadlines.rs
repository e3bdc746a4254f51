//! A deadline that belongs to one call.

use breakerbox::{Breaker, CallOptions, Error, ManualClock, Pipeline, PipelineBuilder};
use breakerbox::{Clock, Rate, RateLimiter, Retry, TimedOutKind};

use crate::support::*;

fn rig() -> (PipelineBuilder, Breaker, ManualClock) {
    let clock = ManualClock::new();
    let breaker = Breaker::builder().clock(clock.clone()).build().unwrap();
    (Pipeline::builder().breaker(breaker.clone()), breaker, clock)
}

fn within(clock: &ManualClock, millis: u64) -> CallOptions {
    CallOptions::new().with_deadline_on(clock.clone(), ms(millis))
}

#[test]
fn the_earlier_deadline_ends_the_call_and_only_the_pipelines_own_is_a_failure() {
    for (callers, ended_at, failures) in [(30, 30, 0), (500, 100, 1)] {
        let (builder, breaker, clock) = rig();
        let pipeline = builder
            .timer(clock.clone())
            .deadline(ms(100))
            .build()
            .unwrap();
        let (script, call) = (
            Script::new(&clock, &[(200, true)]),
            pipeline.with(within(&clock, callers)),
        );
        let (Err(Error::TimedOut(timed_out)), at) = drive(&clock, call.run(|| script.call()))
        else {
            panic!("the call has not timed out");
        };
        assert_eq!((timed_out.kind(), at), (TimedOutKind::Deadline, ended_at));
        assert_eq!(breaker.snapshot().total_failures, failures);
        assert_eq!(pipeline.snapshot().timed_out, 1);
    }
}

#[test]
fn short_deadlines_open_no_circuit_but_a_hang_behind_deadlines_does() {
    let (builder, breaker, clock) = rig();
    let pipeline = builder.timer(clock.clone()).build().unwrap();
    let call = |deadline, took, succeeds| {
        let (script, hurried) = (
            Script::new(&clock, &[(took, succeeds)]),
            pipeline.with(within(&clock, deadline)),
        );
        drive(&clock, hurried.run(|| script.call())).0
    };
    (0..50).for_each(|_| assert!(call(1_000, 40, true).is_ok()));
    for _ in 0..100 {
        assert!(call(10, 40, true).unwrap_err().is_timed_out());
        // The dependency was told the deadline, and gives up just before it.
        assert_eq!(call(10, 8, false), Err(Error::Inner(0)));
    }
    assert_eq!(breaker.snapshot().total_failures, 0);
    assert!((0..50).any(|_| call(2_000, 60_000, true).unwrap_err().is_rejected()));
}

#[test]
fn a_call_whose_time_has_passed_takes_no_permit() {
    let (builder, breaker, clock) = rig();
    let limiter = RateLimiter::new(Rate::per_second(1)).unwrap();
    let builder = builder.rate_limiter(limiter.clone());
    let (blocking, late) = (builder.clone().build_blocking().unwrap(), within(&clock, 5));
    let pipeline = builder.timer(clock.clone()).build().unwrap().with(&late);
    clock.advance(ms(5));
    let script = Script::new(&clock, &[(0, true)]);
    assert!(
        drive(&clock, pipeline.run(|| script.call()))
            .0
            .unwrap_err()
            .is_timed_out()
    );
    assert!(
        blocking
            .with(late)
            .run(|| Ok::<_, ()>(1))
            .unwrap_err()
            .is_timed_out()
    );
    assert_eq!((limiter.available(), breaker.successes()), (1, 0));
}

#[test]
fn each_attempt_learns_its_number_and_its_time() {
    let (builder, _, clock) = rig();
    let retry = Retry::builder().backoff(ms(10)).build().unwrap();
    let pipeline = builder
        .timer(clock.clone())
        .retry(retry)
        .timeout(ms(100))
        .build()
        .unwrap();
    let (script, mut seen) = (Script::new(&clock, &[(1_000, true)]), Vec::new());
    let hurried = pipeline.with(within(&clock, 250));
    let call = hurried.run_attempts(|attempt| {
        seen.push((attempt.number(), attempt.time_left().unwrap()));
        script.call()
    });
    assert_eq!(drive(&clock, call).1, 250);
    assert_eq!(seen, [(1, ms(100)), (2, ms(100)), (3, ms(30))]);
}

#[test]
fn a_blocking_call_is_not_retried_past_its_deadline() {
    let (builder, breaker, clock) = rig();
    let retry = Retry::builder().backoff(ms(10)).clock(clock.clone());
    let pipeline = builder
        .retry(retry.build().unwrap())
        .build_blocking()
        .unwrap();
    let result = pipeline.with(within(&clock, 70)).run_attempts(|attempt| {
        clock.advance(attempt.time_left().unwrap().min(ms(40)));
        Err::<(), _>(attempt.number())
    });
    assert_eq!((result, clock.now()), (Err(Error::Inner(2)), ms(70)));
    assert_eq!(breaker.snapshot().total_failures, 1);
}

#[test]
fn a_later_deadline_never_loosens_an_earlier_one() {
    let clock = ManualClock::new();
    for (first, second) in [(10, 90), (90, 10)] {
        let both = within(&clock, first).and(within(&clock, second));
        let again = within(&clock, first).with_deadline_on(clock.clone(), ms(second));
        assert_eq!([both.time_left(), again.time_left()], [Some(ms(10)); 2]);
    }
}

#[test]
fn hasty_callers_of_a_slower_dependency_cut_off_no_patient_caller() {
    let (builder, breaker, clock) = rig();
    let pipeline = builder
        .timer(clock.clone())
        .timeout(ms(2_000))
        .build()
        .unwrap();
    let call = |pipeline: &Pipeline, took| {
        let script = Script::new(&clock, &[(took, true)]);
        drive(&clock, pipeline.run(|| script.call())).0
    };
    let hasty = |took| call(&pipeline.with(within(&clock, 100)), took);
    (0..100).for_each(|_| assert!(call(&pipeline, 20).is_ok()));
    for _ in 0..30 {
        (0..9).for_each(|_| assert!(hasty(150).unwrap_err().is_timed_out()));
        assert!(call(&pipeline, 150).is_ok());
    }
    assert_eq!(breaker.snapshot().total_failures, 0);
    // Once the patient callers have gone, missed deadlines can show a hang again.
    let late = || call(&pipeline.with(within(&clock, 500)), 60_000).unwrap_err();
    assert!((0..80).any(|_| late().is_rejected()));
}
