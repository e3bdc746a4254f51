//! Waits for local limits inside a pipeline: they must not be blamed on the dependency.

use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use breakerbox::{Bulkhead, Error, Hedge, RejectedKind, RetryBudget, State, TimedOutKind};

use crate::rig::{Got, Rig};
use crate::support::{NEVER, Script, ms, poll};

fn patient_bulkhead() -> Bulkhead {
    Bulkhead::builder(1)
        .queue(1)
        .max_wait(Duration::MAX)
        .build()
        .unwrap()
}

#[test]
fn a_deadline_in_the_queue_is_not_the_dependencys_fault() {
    let (rig, bulkhead) = (Rig::new(), patient_bulkhead());
    let _taken = bulkhead.try_acquire().unwrap();
    let pipeline = rig
        .pipeline()
        .bulkhead(bulkhead.clone())
        .timeout(ms(5))
        .deadline(ms(2000));
    let seen = rig.run(pipeline, &[(1, true)]);
    assert_eq!(seen, (Got::TimedOut(TimedOutKind::Deadline), 2000, vec![]));
    assert_eq!((rig.totals(), bulkhead.waiting()), ([0; 4], 0));
}

#[test]
fn a_slot_that_comes_with_the_deadline_starts_nothing() {
    let (rig, bulkhead) = (Rig::new(), patient_bulkhead());
    let taken = bulkhead.try_acquire().unwrap();
    let pipeline = rig
        .pipeline()
        .bulkhead(bulkhead.clone())
        .deadline(ms(100))
        .build()
        .unwrap();
    let script = Script::new(&rig.clock, &[(1, true)]);
    let mut call = pin!(pipeline.run(|| script.call()));
    assert!(poll(call.as_mut()).is_pending());
    rig.clock.advance(ms(100));
    drop(taken);
    assert!(matches!(poll(call), Poll::Ready(Err(Error::TimedOut(_)))));
    assert_eq!(
        (script.starts(), rig.totals(), bulkhead.available()),
        (vec![], [0; 4], 1)
    );
}

#[test]
fn no_backup_starts_at_the_deadline() {
    let rig = Rig::new();
    let pipeline = rig.pipeline().deadline(ms(100)).hedge(Hedge::new(ms(100)));
    let seen = rig.run(pipeline, &[(NEVER, true)]);
    assert_eq!(seen, (Got::TimedOut(TimedOutKind::Deadline), 100, vec![0]));
    assert_eq!(rig.totals(), [0, 1, 0, 0]);
}

#[test]
fn a_queue_without_a_limit_leaves_half_the_time_for_the_call() {
    let (rig, bulkhead) = (Rig::new(), Bulkhead::builder(1).queue(1).build().unwrap());
    let _taken = bulkhead.try_acquire().unwrap();
    let seen = rig.run(
        rig.pipeline().bulkhead(bulkhead).deadline(ms(2000)),
        &[(1, true)],
    );
    assert_eq!(
        seen,
        (Got::Rejected(RejectedKind::BulkheadFull), 1000, vec![])
    );
}

/// Three seconds of a call every 10 ms, on two slots and with 200 ms each.
fn overload(latency: u64) -> Rig {
    let (rig, bulkhead) = (Rig::new(), Bulkhead::builder(2).queue(100).build().unwrap());
    let pipeline = rig
        .pipeline()
        .bulkhead(bulkhead)
        .deadline(ms(200))
        .build()
        .unwrap();
    let script = Script::new(&rig.clock, &[(latency, true)]);
    let mut calls = Vec::new();
    for now in 0..3000 {
        if now % 10 == 0 {
            calls.push(Box::pin(pipeline.run(|| script.call())));
        }
        calls.retain_mut(|call| poll(call.as_mut()).is_pending());
        rig.clock.advance(ms(1));
    }
    rig
}

#[test]
fn overload_keeps_a_healthy_dependency_busy_and_still_shows_a_hung_one() {
    let [successes, failures, ..] = overload(30).totals();
    assert!(successes >= 190 && failures == 0, "{successes}, {failures}");
    assert_eq!(overload(NEVER).breaker.state(), State::Open);
}

#[test]
fn a_backup_takes_no_turn_and_no_token_from_other_calls() {
    let (rig, budget) = (Rig::new(), RetryBudget::new(5, 0.001).unwrap());
    let hedge = Hedge::builder(ms(20))
        .budget(budget.clone())
        .build()
        .unwrap();
    let pipeline = rig
        .pipeline()
        .hedge(hedge)
        .rate_limiter(rig.limiter(10, 1, 1000));
    let starts: Vec<_> = (0..4)
        .flat_map(|_| rig.run(pipeline.clone(), &[(1, true)]).2)
        .collect();
    assert_eq!((starts, budget.available()), (vec![0, 100, 200, 300], 5));
}
