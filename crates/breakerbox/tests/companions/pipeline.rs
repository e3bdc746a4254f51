//! The order of a pipeline's policies, pinned by what each pair does to the other.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use breakerbox::{
    Bulkhead, Clock, Error, Hedge, ManualClock, Mode, Outcome, Pipeline, PipelineBuilder,
    RejectedKind, Retry, RetryBudget, RetryDecision, Sleep, TimedOutKind, Timeout, Timer,
};

use crate::rig::{Got, Rig};
use crate::support::{NEVER, Script, drive, ms, poll};

#[test]
fn each_attempt_has_its_own_timeout_and_fails_the_breaker_in_either_builder_order() {
    for retry_first in [true, false] {
        let rig = Rig::new();
        let pipeline = match retry_first {
            true => rig.pipeline().retry(rig.retry()).timeout(ms(50)),
            false => rig.pipeline().timeout(ms(50)).retry(rig.retry()),
        };
        let seen = rig.run(pipeline, &[(NEVER, true), (NEVER, true), (50, true)]);
        assert_eq!(
            (seen, rig.totals()),
            ((Got::Value(2), 350, vec![0, 150, 300]), [1, 2, 0, 0])
        );
    }
}

#[test]
fn the_deadline_spans_retries_and_fails_the_attempt_that_it_cuts() {
    let rig = Rig::new();
    let seen = rig.run(
        rig.pipeline().retry(rig.retry()).deadline(ms(150)),
        &[(10, false), (NEVER, true)],
    );
    assert_eq!(
        seen,
        (Got::TimedOut(TimedOutKind::Deadline), 150, vec![0, 110])
    );
    assert_eq!(rig.totals(), [0, 2, 0, 0]);
}

#[test]
fn no_sleep_is_begun_that_would_pass_the_deadline() {
    let rig = Rig::new();
    let seen = rig.run(
        rig.pipeline().retry(rig.retry()).deadline(ms(200)),
        &[(10, false)],
    );
    assert_eq!(seen, (Got::Failed(1), 120, vec![0, 110]));

    let limiter = rig.limiter(1, 1, 5000);
    limiter.try_acquire(1).unwrap();
    let seen = rig.run(
        rig.pipeline().rate_limiter(limiter).deadline(ms(1000)),
        &[(1, true)],
    );
    assert_eq!(
        seen,
        (Got::Rejected(RejectedKind::RateLimited), 120, vec![])
    );
}

#[test]
fn retry_repeats_a_whole_hedged_race() {
    let rig = Rig::new();
    let seen = rig.run(
        rig.pipeline().hedge(Hedge::new(ms(10))).retry(rig.retry()),
        &[(20, false), (20, false), (1, true)],
    );
    assert_eq!(seen, (Got::Value(2), 131, vec![0, 10, 130]));
}

#[test]
fn what_one_attempt_of_a_race_says_against_a_retry_holds() {
    for (decision, starts) in [
        (RetryDecision::Stop, vec![0, 10]),
        (RetryDecision::After(ms(500)), vec![0, 10, 520]),
    ] {
        let rig = Rig::new();
        let pipeline = rig
            .pipeline()
            .hedge(Hedge::new(ms(10)))
            .retry(rig.retry())
            .build()
            .unwrap();
        let script = Script::new(&rig.clock, &[(20, false), (1, false), (1, true)]);
        let classify = |result: &Result<usize, usize>| match result {
            Err(1) => (Outcome::Failure, decision),
            _ => (Outcome::of(result), result.is_err().into()),
        };
        let _ = drive(&rig.clock, pipeline.run_with(|| script.call(), classify));
        assert_eq!(script.starts(), starts);
    }
}

#[test]
fn a_timer_can_be_chosen_at_run_time() {
    let rig = Rig::new();
    let timer: Arc<dyn Timer> = Arc::new(Box::new(rig.clock.clone()) as Box<dyn Timer>);
    let seen = rig.run(rig.pipeline().timer(timer).timeout(ms(5)), &[(NEVER, true)]);
    assert_eq!(seen, (Got::TimedOut(TimedOutKind::Attempt), 5, vec![0]));
}

#[test]
fn losers_are_ignored_and_give_their_slots_back() {
    let (rig, bulkhead) = (Rig::new(), Bulkhead::new(2).unwrap());
    let pipeline = rig
        .pipeline()
        .hedge(Hedge::new(ms(3000)))
        .bulkhead(bulkhead.clone())
        .deadline(ms(9000));
    assert_eq!(
        rig.run(pipeline, &[(NEVER, true), (1, true)]),
        (Got::Value(1), 3001, vec![0, 3000])
    );
    assert_eq!((rig.totals(), bulkhead.available()), ([1, 0, 1, 0], 2));
}

#[test]
fn each_backup_needs_a_permit_and_a_refused_one_hides_no_real_result() {
    for (attempt, expected) in [
        ((50, true), Got::Value(0)),
        ((50, false), Got::Failed(0)),
        ((5, false), Got::Failed(0)),
    ] {
        let rig = Rig::new();
        let pipeline = rig
            .pipeline()
            .hedge(Hedge::new(ms(10)))
            .rate_limiter(rig.limiter(1, 1, 0));
        assert_eq!(
            rig.run(pipeline, &[attempt]),
            (expected, attempt.0, vec![0])
        );
    }
}

#[test]
fn the_rate_limit_refuses_first_then_the_bulkhead_then_the_breaker() {
    let rig = Rig::new();
    let (limiter, bulkhead) = (rig.limiter(1, 2, 0), Bulkhead::new(1).unwrap());
    let pipeline = rig
        .pipeline()
        .bulkhead(bulkhead.clone())
        .rate_limiter(limiter);
    let refusal = || rig.run(pipeline.clone(), &[(0, true)]).0;
    rig.breaker.set_mode(Mode::ForcedOpen);
    assert_eq!(refusal(), Got::Rejected(RejectedKind::CircuitOpen));
    let _taken = bulkhead.try_acquire().unwrap();
    assert_eq!(refusal(), Got::Rejected(RejectedKind::BulkheadFull));
    assert_eq!(refusal(), Got::Rejected(RejectedKind::RateLimited));
    assert_eq!(rig.totals(), [0, 0, 0, 1]);
}

#[test]
fn waiting_for_a_permit_is_not_part_of_the_timeout() {
    let rig = Rig::new();
    let limiter = rig.limiter(1, 1, 1000);
    limiter.try_acquire(1).unwrap();
    let seen = rig.run(
        rig.pipeline().rate_limiter(limiter).timeout(ms(10)),
        &[(5, true)],
    );
    assert_eq!(seen, (Got::Value(0), 1005, vec![1000]));
}

#[test]
fn the_classifier_decides_what_counts_and_what_is_repeated() {
    let rig = Rig::new();
    let pipeline = rig.pipeline().retry(rig.retry()).build().unwrap();
    let mut replies = [Ok(503), Ok(429), Err(404)].into_iter();
    let call = pipeline.run_with(
        || std::future::ready(replies.next().unwrap()),
        |reply| match reply {
            Ok(503) => (Outcome::Failure, RetryDecision::Retry),
            Ok(429) => (Outcome::Ignore, RetryDecision::After(ms(2000))),
            _ => (Outcome::Success, RetryDecision::Stop),
        },
    );
    assert_eq!(drive(&rig.clock, call), (Err(Error::Inner(404)), 2100));
    assert_eq!(rig.totals(), [1, 1, 1, 0]);
}

#[test]
fn the_fallback_sees_the_cause_and_outlives_the_deadline() {
    let rig = Rig::new();
    let (pipeline, script) = (
        rig.pipeline().deadline(ms(10)).build().unwrap(),
        Script::new(&rig.clock, &[(99, true)]),
    );
    let call = pipeline.run_or_else(
        || script.call(),
        Outcome::of,
        async |cause| {
            script.call().await.unwrap();
            Err(cause.to_string())
        },
    );
    assert_eq!(
        drive(&rig.clock, call),
        (Err("deadline of 10ms passed".to_owned()), 109)
    );
}

#[test]
fn a_shared_budget_earns_once_a_success() {
    let (rig, budget) = (Rig::new(), RetryBudget::new(10, 1.0).unwrap());
    let retry = Retry::builder()
        .backoff(ms(0))
        .budget(budget.clone())
        .build()
        .unwrap();
    let pipeline = rig.pipeline().retry(retry).hedge(
        Hedge::builder(ms(10))
            .budget(budget.clone())
            .build()
            .unwrap(),
    );
    assert_eq!(rig.run(pipeline.clone(), &[(0, false)]).0, Got::Failed(7));
    rig.run(pipeline, &[(0, true)]);
    assert_eq!(budget.available(), 10 - 7 + 1);
}

#[test]
fn a_panic_fails_the_breaker_and_frees_the_slot() {
    let (rig, bulkhead) = (Rig::new(), Bulkhead::new(1).unwrap());
    let policies = || {
        Pipeline::builder()
            .breaker(rig.breaker.clone())
            .bulkhead(bulkhead.clone())
    };
    let boom = || -> Result<(), ()> { std::panic::resume_unwind(Box::new(())) };
    let (pipeline, blocking) = (
        policies().build().unwrap(),
        policies().build_blocking().unwrap(),
    );
    assert!(
        catch_unwind(AssertUnwindSafe(|| poll(pin!(
            pipeline.run(|| async { boom() })
        ))))
        .is_err()
    );
    assert!(catch_unwind(AssertUnwindSafe(|| blocking.run(boom))).is_err());
    assert_eq!((rig.totals(), bulkhead.available()), ([0, 2, 0, 0], 1));
}

#[test]
fn a_call_that_is_ready_at_once_arms_no_timer() {
    struct Counting(ManualClock, Arc<AtomicU32>);
    impl Clock for Counting {
        fn now(&self) -> Duration {
            self.0.now()
        }
    }
    impl Timer for Counting {
        fn sleep_until(&self, deadline: Duration) -> Sleep {
            self.1.fetch_add(1, Relaxed);
            self.0.sleep_until(deadline)
        }
    }
    let (rig, armed) = (Rig::new(), Arc::new(AtomicU32::new(0)));
    let pipeline = rig
        .pipeline()
        .deadline(ms(99))
        .retry(rig.retry())
        .hedge(Hedge::new(ms(9)))
        .timeout(ms(9));
    let pipeline = pipeline.timer(Counting(rig.clock.clone(), armed.clone()));
    rig.run(pipeline.clone(), &[(0, true)]);
    assert_eq!(armed.load(Relaxed), 0);
    rig.run(pipeline, &[(2, true)]);
    assert_eq!(armed.load(Relaxed), 3);
}

#[test]
fn a_timeout_works_alone() {
    let clock = ManualClock::new();
    let (timeout, script) = (
        Timeout::new(ms(10)).unwrap(),
        Script::new(&clock, &[(10, false), (11, true)]),
    );
    assert_eq!(
        drive(&clock, timeout.call_async(&clock, script.call())),
        (Err(Error::Inner(0)), 10)
    );
    let (result, time) = drive(&clock, timeout.call_async(&clock, script.call()));
    assert_eq!(
        (result.unwrap_err().to_string().as_str(), time),
        ("timed out after 10ms", 20)
    );
}

#[test]
fn a_blocking_pipeline_has_the_same_order() {
    let rig = Rig::new();
    let pipeline = Pipeline::builder()
        .breaker(rig.breaker.clone())
        .rate_limiter(rig.limiter(2, 2, 300));
    let pipeline = pipeline.retry(rig.retry()).build_blocking().unwrap();
    let result = pipeline.run_or_else(
        || Err::<(), _>("down"),
        Outcome::of,
        |cause| Err(cause.to_string()),
    );
    assert_eq!(
        (result.unwrap_err().as_str(), rig.clock.now()),
        ("down", ms(600))
    );
    assert_eq!(rig.totals(), [0, 3, 0, 0]);
}

#[test]
fn what_cannot_work_fails_in_build() {
    let blocking = |builder: PipelineBuilder| builder.build_blocking().unwrap_err();
    assert_eq!(
        blocking(Pipeline::builder().timeout(ms(1))).setting(),
        "timeout"
    );
    assert_eq!(
        blocking(Pipeline::builder().deadline(ms(1))).setting(),
        "deadline"
    );
    assert_eq!(
        blocking(Pipeline::builder().hedge(Hedge::new(ms(1)))).setting(),
        "hedge"
    );
    assert_eq!(
        Rig::new()
            .pipeline()
            .timeout(ms(0))
            .build()
            .unwrap_err()
            .setting(),
        "timeout"
    );
    assert_eq!(
        Rig::new()
            .pipeline()
            .deadline(ms(0))
            .build()
            .unwrap_err()
            .setting(),
        "deadline"
    );
}

#[cfg(not(feature = "tokio"))]
#[test]
fn a_pipeline_that_would_sleep_needs_a_timer() {
    let rig = Rig::new();
    let sleepers = [
        Pipeline::builder().retry(rig.retry()),
        Pipeline::builder().timeout(ms(1)),
        Pipeline::builder().deadline(ms(1)),
        Pipeline::builder().hedge(Hedge::new(ms(1))),
        Pipeline::builder().rate_limiter(rig.limiter(1, 1, 5)),
        Pipeline::builder().bulkhead(
            Bulkhead::builder(1)
                .queue(1)
                .max_wait(ms(1))
                .build()
                .unwrap(),
        ),
    ];
    for builder in sleepers {
        assert_eq!(builder.build().unwrap_err().setting(), "timer");
    }
    let pipeline = Pipeline::builder()
        .rate_limiter(rig.limiter(1, 1, 0))
        .build()
        .unwrap();
    assert!(poll(pin!(pipeline.run(|| async { Ok::<_, ()>(()) }))).is_ready());
}
