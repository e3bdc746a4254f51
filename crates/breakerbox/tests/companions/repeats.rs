//! What a breaker and a caller make of a call that takes several attempts.

use std::future::ready;
use std::pin::pin;

use breakerbox::{
    Breaker, Clock, Error, Hedge, Mode, Outcome, Pipeline, Retry, RetryDecision, Settings, State,
};

use crate::rig::{Got, Rig};
use crate::support::{NEVER, drive, ms, poll};

#[test]
fn one_url_that_always_fails_opens_no_more_with_retries_than_without() {
    for settings in [Settings::default(), Settings::adaptive()] {
        let rig = Rig::new();
        rig.breaker.reconfigure(settings).unwrap();
        let pipeline = rig.pipeline().retry(Retry::new()).build().unwrap();
        let mut calls = Vec::new();
        for tick in 0..60_000 {
            if tick % 50 == 0 {
                let result = if tick % 250 == 0 { Err(500) } else { Ok(200) };
                calls.push(Box::pin(pipeline.run(move || ready(result))));
            }
            calls.retain_mut(|call| poll(call.as_mut()).is_pending());
            rig.clock.advance(ms(10));
        }
        let [successes, failures, _, rejected] = rig.totals();
        assert_eq!((successes, rejected), (960, 0));
        assert!(failures > 400, "only {failures} attempts failed");
    }
}

#[test]
fn the_failures_of_one_call_count_once_however_it_is_repeated() {
    type Form = fn(&Rig);
    let forms: [(Form, u64); 6] = [
        (
            |rig| _ = rig.run(rig.pipeline().retry(rig.retry()), &[(1, false)]),
            4,
        ),
        (
            |rig| {
                _ = rig.run(
                    rig.pipeline().retry(rig.retry()).hedge(Hedge::new(ms(5))),
                    &[(9, false)],
                )
            },
            8,
        ),
        (
            |rig| {
                _ = rig.run(
                    rig.pipeline().hedge(Hedge::new(ms(5))).deadline(ms(50)),
                    &[(NEVER, true)],
                )
            },
            2,
        ),
        (
            |rig| _ = rig.retry().call(|| rig.breaker.call(|| Err::<(), _>(()))),
            4,
        ),
        (
            |rig| {
                let (retry, call) = (rig.retry(), || {
                    rig.breaker.call_async(ready(Err::<(), _>(())))
                });
                let _ = drive(&rig.clock, retry.call_async_guarded(&rig.clock, call));
            },
            4,
        ),
        (
            |rig| {
                let inner = Pipeline::builder()
                    .breaker(rig.breaker.clone())
                    .retry(rig.retry());
                let inner = inner.build_blocking().unwrap();
                let _ = rig.retry().call(|| inner.run(|| Err::<(), _>(())));
            },
            16,
        ),
    ];
    for (form, attempts) in forms {
        let rig = Rig::new();
        for calls in 1..=2 {
            form(&rig);
            assert_eq!(
                (rig.breaker.failures(), rig.totals()[1]),
                (calls, calls * attempts)
            );
        }
    }
}

#[test]
fn a_retried_job_of_many_calls_still_opens_the_circuit() {
    let (rig, mut calls) = (Rig::new(), [1, 20].into_iter());
    let other = Breaker::new();
    let _ = rig.retry().call(|| {
        let Some(calls) = calls.next() else {
            return Ok(());
        };
        (0..calls).for_each(|_| _ = rig.breaker.call(|| Err::<(), _>(())));
        // This breaker has seen no failure in an earlier attempt.
        other.call(|| if calls == 1 { Ok(()) } else { Err(()) })?;
        Err(Error::Inner(()))
    });
    assert_eq!((rig.breaker.state(), other.failures()), (State::Open, 1));
}

#[test]
fn a_repeat_that_is_a_probe_counts() {
    let rig = Rig::new();
    rig.breaker
        .reconfigure(Settings::consecutive(1, ms(50)))
        .unwrap();
    rig.run(rig.pipeline().retry(rig.retry()), &[(0, false)]);
    assert_eq!(
        (rig.breaker.snapshot().state, rig.totals()[1]),
        (State::Open, 4)
    );
}

#[test]
fn a_call_that_opens_the_circuit_gets_its_own_error_at_once() {
    let rig = Rig::new();
    rig.breaker
        .reconfigure(Settings::consecutive(1, ms(5000)))
        .unwrap();
    let seen = rig.run(rig.pipeline().retry(rig.retry()), &[(0, false)]);
    assert_eq!(seen, (Got::Failed(0), 0, vec![0]));
}

#[test]
fn a_call_whose_retry_is_rejected_gets_its_last_real_result() {
    let rig = Rig::new();
    let pipeline = rig.pipeline().retry(rig.retry()).build().unwrap();
    let mut call = pin!(pipeline.run_with(|| ready(Ok::<_, ()>(503)), |_| Outcome::Failure));
    assert!(poll(call.as_mut()).is_pending());
    rig.breaker.set_mode(Mode::ForcedOpen);
    assert_eq!(drive(&rig.clock, call), (Ok(503), 100));

    let fail_and_open = || {
        rig.breaker.set_mode(Mode::ForcedOpen);
        Err::<(), _>("down")
    };
    let retry = rig.retry();
    let blocking = Pipeline::builder()
        .breaker(rig.breaker.clone())
        .retry(rig.retry());
    let forms: [&dyn Fn() -> _; 3] = [
        &|| {
            blocking
                .clone()
                .build_blocking()
                .unwrap()
                .run(fail_and_open)
        },
        &|| retry.call_guarded(|| rig.breaker.call(fail_and_open)),
        &|| {
            let call = || rig.breaker.call_async(async { fail_and_open() });
            drive(&rig.clock, retry.call_async_guarded(&rig.clock, call)).0
        },
    ];
    for form in forms {
        rig.breaker.reset();
        assert_eq!(form(), Err(Error::Inner("down")));
        assert!(matches!(form(), Err(Error::Rejected(_))));
    }
}

#[test]
fn the_earlier_result_is_gone_before_the_next_attempt_starts() {
    let (rig, connection) = (Rig::new(), std::sync::Arc::new(()));
    let take = || {
        assert_eq!(std::sync::Arc::strong_count(&connection), 1);
        Err::<(), _>(connection.clone())
    };
    let pipeline = rig.pipeline().retry(rig.retry()).build().unwrap();
    drop(drive(&rig.clock, pipeline.run(|| ready(take()))));
    let blocking = Pipeline::builder().retry(rig.retry()).build_blocking();
    assert!(blocking.unwrap().run(take).is_err());
    assert_eq!(rig.totals()[1], 4);
}

#[test]
fn a_pause_that_a_result_asks_for_has_a_limit_and_reaches_the_breaker() {
    for (asked, limit, slept) in [
        (30_000, None, 90_000),
        (30_001, None, 0),
        (40_000, Some(40_000), 120_000),
    ] {
        let rig = Rig::new();
        let retry = Retry::builder().clock(rig.clock.clone());
        let retry = limit
            .into_iter()
            .fold(retry, |retry, limit| retry.max_retry_after(ms(limit)));
        let decide = |_: &Result<(), ()>| RetryDecision::After(ms(asked));
        assert_eq!(
            retry.build().unwrap().call_with(|| Err(()), decide),
            Err(())
        );
        assert_eq!(rig.clock.now(), ms(slept));
    }
    let rig = Rig::new();
    let pipeline = rig.pipeline().build().unwrap();
    let classify = |_: &Result<(), ()>| (Outcome::Failure, RetryDecision::After(ms(20_000)));
    (0..10).for_each(|_| _ = drive(&rig.clock, pipeline.run_with(|| ready(Err(())), classify)));
    assert_eq!(rig.breaker.snapshot().retry_after, Some(ms(20_000)));
}
