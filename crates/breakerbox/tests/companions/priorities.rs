//! Who gets the slots of a full bulkhead.

use std::pin::Pin;
use std::task::Poll;

use breakerbox::Priority::{self, *};
use breakerbox::internals::Claim;
use breakerbox::{Bulkhead, BulkheadPermit, CallOptions, ManualClock, Pipeline, Rejected, Retry};

use crate::support::*;

type Wait = Pin<Box<dyn Future<Output = Result<BulkheadPermit, Rejected>>>>;

fn level(priority: Priority) -> Claim {
    Claim {
        priority,
        ..Claim::default()
    }
}

fn client(client: u64) -> Claim {
    Claim {
        client,
        ..Claim::default()
    }
}

fn ask(bulkhead: &Bulkhead, claim: Claim, clock: &ManualClock) -> Wait {
    let (bulkhead, clock) = (bulkhead.clone(), clock.clone());
    Box::pin(async move { bulkhead.acquire_async_as(claim, Some(&clock), None).await })
}

#[track_caller]
fn waiting(bulkhead: &Bulkhead, claim: Claim, clock: &ManualClock) -> Wait {
    let mut wait = ask(bulkhead, claim, clock);
    assert!(poll(wait.as_mut()).is_pending(), "{claim:?} does not wait");
    wait
}

fn is_refused(wait: &mut Wait) -> bool {
    matches!(poll(wait.as_mut()), Poll::Ready(Err(_)))
}

#[track_caller]
fn served(wait: &mut Wait) -> BulkheadPermit {
    match poll(wait.as_mut()) {
        Poll::Ready(Ok(permit)) => permit,
        other => panic!("{other:?}"),
    }
}

fn fill(bulkhead: &Bulkhead, claim: Claim) -> Vec<BulkheadPermit> {
    std::iter::from_fn(|| bulkhead.take_free_slot(claim)).collect()
}

#[test]
fn any_level_alone_gets_every_slot() {
    let bulkhead = Bulkhead::new(8).unwrap();
    for priority in Priority::ALL {
        assert_eq!(fill(&bulkhead, level(priority)).len(), 8);
    }
}

#[test]
fn a_better_claim_gets_the_next_slot_of_a_bulkhead_with_no_queue() {
    let repeat = Claim {
        is_repeat: true,
        ..Claim::default()
    };
    for (holder, better) in [
        (level(Low), level(Normal)),
        (level(Normal), level(Critical)),
        (repeat, level(Normal)),
        (level(Low), repeat),
        (client(1), client(2)),
    ] {
        let (bulkhead, clock) = (Bulkhead::new(3).unwrap(), ManualClock::new());
        let mut slots = fill(&bulkhead, holder);
        assert!(is_refused(&mut ask(&bulkhead, holder, &clock)));
        let mut wait = waiting(&bulkhead, better, &clock);
        slots.pop();
        assert!(bulkhead.take_free_slot(holder).is_none());
        let _slot = served(&mut wait);
        assert_eq!(bulkhead.in_flight(), 3);
    }
}

#[test]
fn the_wait_for_a_slot_that_yields_is_bounded_in_time_and_in_number() {
    let (bulkhead, clock) = (Bulkhead::new(2).unwrap(), ManualClock::new());
    let _slots = fill(&bulkhead, level(Low));
    let mut waits = [(); 2].map(|()| waiting(&bulkhead, level(Critical), &clock));
    assert!(is_refused(&mut ask(&bulkhead, level(Critical), &clock)));
    clock.advance(ms(1_000));
    assert!(waits.iter_mut().all(is_refused));
    assert!(bulkhead.with_priority(Low).try_acquire().is_err());
    let totals = bulkhead.snapshot();
    let by_level = [
        totals.rejected_critical,
        totals.rejected_normal,
        totals.rejected_low,
    ];
    assert_eq!(
        (by_level, totals.rejected, totals.waiting),
        ([3, 0, 1], 4, 0)
    );
}

#[test]
fn clients_with_equal_shares_are_refused_at_once() {
    let (bulkhead, clock) = (Bulkhead::new(4).unwrap(), ManualClock::new());
    let _slots = [1, 1, 2, 2].map(|number| bulkhead.take_free_slot(client(number)).unwrap());
    assert!(is_refused(&mut ask(&bulkhead, client(1), &clock)));
    let _third = waiting(&bulkhead, client(3), &clock);
}

#[test]
fn a_queue_is_served_by_level_and_a_full_queue_drops_its_worst_waiter() {
    let bulkhead = Bulkhead::builder(1).queue(3).build().unwrap();
    let (clock, slot) = (ManualClock::new(), bulkhead.try_acquire().unwrap());
    let [mut older, mut newer, mut normal, mut critical] =
        [Low, Low, Normal, Critical].map(|it| waiting(&bulkhead, level(it), &clock));
    assert!(is_refused(&mut newer));
    assert!(is_refused(&mut ask(&bulkhead, level(Low), &clock)));
    drop(slot);
    for wait in [&mut critical, &mut normal, &mut older] {
        drop(served(wait));
    }
    assert_eq!((bulkhead.in_flight(), bulkhead.waiting()), (0, 0));
}

#[test]
fn a_queue_serves_the_client_with_the_fewest_slots_first() {
    let bulkhead = Bulkhead::builder(2).queue(9).build().unwrap();
    let (clock, mut slots) = (ManualClock::new(), fill(&bulkhead, client(1)));
    let [mut first, mut second, mut other] =
        [1, 1, 2].map(|it| waiting(&bulkhead, client(it), &clock));
    slots.pop();
    let _slot = served(&mut other);
    slots.pop();
    assert!(poll(second.as_mut()).is_pending());
    drop(served(&mut first));
}

#[test]
fn no_slot_is_lost_or_shared_whatever_the_claims_do() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (limit, queue, clock) = (random.u32(1..6), random.u32(0..4), ManualClock::new());
        let bulkhead = Bulkhead::builder(limit).queue(queue).build().unwrap();
        let (mut slots, mut waits) = (Vec::new(), Vec::<Wait>::new());
        for _ in 0..300 {
            let claim = Claim {
                priority: Priority::ALL[random.usize(..3)],
                is_repeat: random.bool(),
                client: random.u64(..3),
            };
            match random.u8(..6) {
                0 if !slots.is_empty() => drop(slots.swap_remove(random.usize(..slots.len()))),
                1 if !waits.is_empty() => drop(waits.swap_remove(random.usize(..waits.len()))),
                2 => clock.advance(ms(300)),
                _ => waits.push(ask(&bulkhead, claim, &clock)),
            }
            // Some waiters are dropped before they hear of their slot, or of losing their place.
            waits.retain_mut(|wait| match random.bool().then(|| poll(wait.as_mut())) {
                Some(Poll::Ready(result)) => {
                    slots.extend(result);
                    false
                }
                _ => true,
            });
            assert!(slots.len() as u32 <= bulkhead.in_flight() && bulkhead.in_flight() <= limit);
            assert!(
                bulkhead.waiting() == 0 || bulkhead.in_flight() == limit,
                "seed {seed}"
            );
        }
        drop((slots, waits));
        assert_eq!(
            fill(&bulkhead, level(Low)).len() as u32,
            limit,
            "seed {seed}"
        );
    }
}

#[test]
fn a_pipeline_passes_on_the_priority_and_a_retry_yields_to_a_first_attempt() {
    let clock = ManualClock::new();
    let retry = Retry::builder().backoff(ms(0)).build().unwrap();
    let builder = Pipeline::builder().timer(clock.clone()).retry(retry);
    let pipeline = builder.bulkhead(Bulkhead::new(1).unwrap()).build().unwrap();
    let script = Script::new(&clock, &[(0, false), (50, true)]);
    let mut retried = Box::pin(pipeline.run(|| script.call()));
    while script.starts().len() < 2 {
        assert!(poll(retried.as_mut()).is_pending());
    }
    let low = pipeline.with(Low);
    assert!(
        drive(&clock, low.run(|| script.call()))
            .0
            .unwrap_err()
            .is_rejected()
    );
    let mut first = Box::pin(pipeline.run(|| script.call()));
    assert!(poll(first.as_mut()).is_pending());
    assert_eq!(drive(&clock, retried), (Ok(1), 50));
    assert_eq!(drive(&clock, first), (Ok(2), 100));
    let totals = pipeline.snapshot();
    assert_eq!(
        (totals.served, totals.bulkhead_full, totals.failed),
        (2, 1, 0)
    );
}

#[test]
fn an_adaptive_limit_lends_slots_to_critical_calls_and_says_when_it_engages_and_lifts() {
    let clock = ManualClock::new();
    let bulkhead = Bulkhead::adaptive_builder()
        .clock(clock.clone())
        .build()
        .unwrap();
    let (sender, events) = std::sync::mpsc::channel();
    bulkhead.on_event(move |event| sender.send(event.to_string()).unwrap());
    // Calls that never end bring a limit.
    let mut hung = Vec::new();
    while let Some(slot) = bulkhead.take_free_slot(level(Normal)) {
        hung.push(slot);
        clock.advance(ms(100));
    }
    let limit = bulkhead.limit().unwrap();
    assert!(bulkhead.take_free_slot(level(Low)).is_none());
    let borrowed = fill(&bulkhead, level(Critical));
    assert_eq!(hung.len() as u32, limit);
    assert!(borrowed.len() as u32 > limit - 3);
    // However long the hang lasts, borrowing at most doubles the calls in flight.
    for _ in 0..20 {
        clock.advance(ms(60_000));
        hung.extend(fill(&bulkhead, level(Critical)));
    }
    assert!(bulkhead.in_flight() <= 2 * limit + 20);
    drop((hung, borrowed));
    drop(bulkhead.try_acquire().unwrap());
    let engaged = format!("overloaded: limited to {limit} calls at once");
    assert_eq!(
        Vec::from_iter(events.try_iter()),
        [&engaged, "limit lifted"]
    );
}

#[test]
fn a_wait_for_a_slot_leaves_the_call_most_of_its_deadline() {
    let queued = Bulkhead::builder(1).queue(9).max_wait(ms(1_000));
    for (bulkhead, refused_at) in [(Bulkhead::builder(1), 100), (queued, 400)] {
        let (clock, bulkhead) = (ManualClock::new(), bulkhead.build().unwrap());
        let _slot = bulkhead.try_acquire().unwrap();
        let pipeline = Pipeline::builder()
            .timer(clock.clone())
            .bulkhead(bulkhead)
            .build()
            .unwrap();
        let hurried =
            pipeline.with(CallOptions::from(Critical).with_deadline_on(clock.clone(), ms(800)));
        let (result, at) = drive(&clock, hurried.run(|| async { Ok::<_, ()>(()) }));
        assert!(
            result.unwrap_err().is_rejected() && at == refused_at,
            "{at}"
        );
    }
}

#[test]
fn unknown_clients_neither_yield_nor_go_first_within_their_level() {
    let low = |client| Claim {
        client,
        ..level(Low)
    };
    for (holder, newcomer) in [(low(0), low(1)), (low(1), low(0))] {
        let (bulkhead, clock) = (Bulkhead::new(4).unwrap(), ManualClock::new());
        let _slots = fill(&bulkhead, holder);
        assert!(is_refused(&mut ask(&bulkhead, newcomer, &clock)));
    }
}
