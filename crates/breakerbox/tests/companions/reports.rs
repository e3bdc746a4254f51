//! Names, totals and events.

use std::pin::pin;
use std::sync::{Arc, Mutex};

use breakerbox::{
    Breaker, Bulkhead, Error, Hedge, ManualClock, Mode, Outcome, Pipeline, PolicyEvent, Rate,
    RateLimiter, Registry, Retry, RetryBudget, RetryBuilder, RetryDecision, Timeout,
};

use crate::support::{Script, drive, ms, poll};

#[derive(Clone, Default)]
struct Heard(Arc<Mutex<Vec<String>>>);

impl Heard {
    fn listener(&self) -> impl Fn(&PolicyEvent<'_>) + Send + Sync + use<> {
        let lines = Arc::clone(&self.0);
        move |event| lines.lock().unwrap().push(event.to_string())
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

fn retry(retries: u32) -> RetryBuilder {
    let retry = Retry::builder().retries(retries).backoff(ms(5));
    retry.clock(ManualClock::new())
}

/// Successful without and with retries, failed likewise, retries, and calls given up.
fn totals(retry: &Retry) -> [u64; 6] {
    let seen = retry.snapshot();
    [
        seen.successful_without_retry,
        seen.successful_with_retry,
        seen.failed_without_retry,
        seen.failed_with_retry,
        seen.retries,
        seen.gave_up,
    ]
}

fn ends(timeout: Option<&Timeout>) -> [u64; 3] {
    let seen = timeout.unwrap().snapshot();
    [seen.successful, seen.failed, seen.timed_out]
}

fn down() -> Result<(), ()> {
    Err(())
}

#[test]
fn a_retry_tells_its_attempt_delay_and_cause() {
    let (retry, heard) = (retry(2).name("db").build().unwrap(), Heard::default());
    retry.clone().on_event(heard.listener());
    retry.call(|| Ok::<_, ()>(())).unwrap();
    retry.call_with(down, |_| false).unwrap_err();
    assert_eq!((totals(&retry), heard.take()), ([1, 0, 1, 0, 0, 0], vec![]));

    let mut results = [Err(()), Ok(())].into_iter();
    retry.call(|| results.next().unwrap()).unwrap();
    heard.take();
    // An `Ok` that still calls for a retry is no success.
    retry.call_with(|| Ok::<_, ()>(503), |_| true).unwrap();
    let expected = [
        r#""db": retrying in 5ms after attempt 1 (failure)"#,
        r#""db": retrying in 5ms after attempt 2 (failure)"#,
        r#""db": giving up after attempt 3 (failure): no retries left"#,
    ];
    assert_eq!(heard.take(), expected);
    assert_eq!(totals(&retry), [1, 1, 1, 1, 3, 1]);
}

#[test]
fn a_retry_says_why_it_gives_up() {
    let heard = Heard::default();
    let budget = RetryBudget::new(1, 0.1).unwrap().with_name("all").unwrap();
    budget.on_event(heard.listener());
    let retry = retry(1).budget(budget.clone()).retry_rejections(true);
    let retry = retry.name("db").build().unwrap();
    retry.on_event(heard.listener());

    _ = retry.call_with(down, |_| RetryDecision::After(ms(31_000)));
    _ = retry.call(down);
    let breaker = Breaker::new();
    breaker.set_mode(Mode::ForcedOpen);
    _ = retry.call_guarded(|| breaker.call(down));
    let expected = [
        r#""db": giving up after attempt 1 (failure): no time left"#,
        r#""db": retrying in 5ms after attempt 1 (failure)"#,
        r#""db": giving up after attempt 2 (failure): no retries left"#,
        r#""all": budget spent"#,
        r#""db": giving up after attempt 1 (circuit open): no budget left"#,
    ];
    assert_eq!(heard.take(), expected);
    let seen = budget.snapshot();
    assert_eq!(
        (seen.permitted, seen.rejected, seen.available, seen.capacity),
        (1, 1, 0, 1)
    );
}

#[test]
fn a_hedge_tells_of_its_backups() {
    let (clock, heard) = (ManualClock::new(), Heard::default());
    let hedge = Hedge::builder(ms(10))
        .backups(2)
        .name("db")
        .build()
        .unwrap();
    hedge.on_event(heard.listener());
    let script = Script::new(&clock, &[(1, true), (100, true), (2, false), (1, true)]);
    for winner in [0, 3] {
        let (result, _) = drive(&clock, hedge.call_async(&clock, || script.call()));
        assert_eq!(result, Ok(winner));
    }
    let expected = [
        r#""db": backing up attempt 1 (slow)"#,
        r#""db": backing up attempt 2 (failure)"#,
    ];
    assert_eq!(heard.take(), expected);
    let seen = hedge.snapshot();
    assert_eq!((seen.calls, seen.backups, seen.backups_won), (2, 2, 1));
    assert_eq!(hedge.budget().unwrap().name(), "db/hedge");
}

#[test]
fn rate_limiters_count_calls_and_waiters() {
    let (clock, heard) = (ManualClock::new(), Heard::default());
    let builder = RateLimiter::builder(Rate::per_second(10).with_burst(2));
    let builder = builder.name("api").max_wait(ms(100)).clock(clock.clone());
    let (one, keyed) = (
        builder.clone().build().unwrap(),
        builder.build_keyed(10).unwrap(),
    );
    one.on_event(heard.listener());
    // The listener would deadlock if the buckets were still locked.
    let (same, listener) = (keyed.clone(), heard.listener());
    keyed.on_event(move |event| (same.available("a") == 0).then(|| listener(event)).unwrap());

    assert!(one.try_acquire(2).is_ok() && keyed.try_acquire("a", 2).is_ok());
    let figures = || {
        [one.snapshot(), keyed.snapshot()]
            .map(|it| (it.permitted, it.rejected, it.waiting, it.available))
    };
    {
        let mut first = pin!(one.acquire_async(&clock, 1));
        let mut second = pin!(keyed.acquire_async(&clock, "a", 1));
        assert!(poll(first.as_mut()).is_pending() && poll(second.as_mut()).is_pending());
        assert!(one.acquire(1).is_err() && keyed.acquire("a", 1).is_err());
        assert_eq!(figures(), [(2, 1, 1, Some(0)), (2, 1, 1, None)]);
    }
    assert_eq!(figures(), [(2, 1, 0, Some(0)), (2, 1, 0, None)]);
    assert_eq!(heard.take(), [r#""api": rate limited"#; 2]);
}

#[test]
fn a_bulkhead_counts_each_call_once_however_it_waits() {
    let (clock, heard) = (ManualClock::new(), Heard::default());
    let bulkhead = Bulkhead::builder(1).queue(1).max_wait(ms(10)).name("db");
    let bulkhead = bulkhead.build().unwrap();
    bulkhead.on_event(heard.listener());
    let figures = || {
        let seen = bulkhead.snapshot();
        (
            seen.permitted,
            seen.rejected,
            seen.in_flight,
            seen.waiting,
            seen.limit,
        )
    };
    let held = bulkhead.acquire().unwrap();
    assert!(bulkhead.try_acquire().is_err());
    assert!(drive(&clock, bulkhead.acquire_async(&clock)).0.is_err());
    let mut waiter = pin!(bulkhead.acquire_async(&clock));
    assert!(poll(waiter.as_mut()).is_pending() && bulkhead.acquire().is_err());
    assert_eq!(figures(), (1, 3, 1, 1, Some(1)));
    drop(held);
    assert!(drive(&clock, waiter).0.is_ok());
    assert_eq!(figures(), (2, 3, 0, 0, Some(1)));
    assert_eq!(heard.take(), [r#""db": bulkhead full"#; 3]);
}

#[test]
fn a_pipeline_names_hands_out_and_speaks_for_its_policies() {
    let (clock, heard) = (ManualClock::new(), Heard::default());
    let pipeline = Pipeline::builder()
        .name("db")
        .adaptive()
        .deadline(ms(25))
        .retry(retry(3).build().unwrap())
        .bulkhead(Bulkhead::builder(5).name("pool").build().unwrap())
        .timeout(ms(10))
        .timer(clock.clone());
    let pipeline = pipeline.build().unwrap();
    pipeline.on_event(heard.listener());
    let script = Script::new(&clock, &[(1, true), (11, true), (1, false), (11, true)]);
    assert_eq!(drive(&clock, pipeline.run(|| script.call())).0, Ok(0));
    let (result, _) = drive(&clock, pipeline.run(|| script.call()));
    assert!(matches!(result, Err(Error::TimedOut(_))));

    let expected = [
        r#""db": timed out after 10ms"#,
        r#""db": retrying in 5ms after attempt 1 (timeout)"#,
        r#""db": retrying in 5ms after attempt 2 (failure)"#,
        r#""db": deadline of 25ms passed"#,
    ];
    assert_eq!(heard.take(), expected);
    assert_eq!(totals(pipeline.retry().unwrap()), [1, 0, 0, 1, 2, 0]);
    assert_eq!(ends(pipeline.timeout()), [1, 1, 1]);
    assert_eq!(ends(pipeline.deadline()), [1, 0, 1]);
    let bulkhead = pipeline.bulkhead().unwrap();
    assert_eq!(
        (bulkhead.name(), bulkhead.snapshot().permitted),
        ("pool", 4)
    );
    assert_eq!(pipeline.breaker().unwrap().name(), "db");
}

#[test]
fn pipelines_that_share_a_policy_count_apart_and_it_counts_for_all() {
    let (shared, registry) = (retry(1).build().unwrap(), Registry::new());
    let builder = Pipeline::builder().retry(shared.clone());
    let build = |name| builder.clone().breaker(registry.get(name)).build_blocking();
    let [a, b] = ["a", "b"].map(|name| build(name).unwrap());
    let (by_a, by_all) = (Heard::default(), Heard::default());
    a.on_event(by_a.listener());
    shared.on_event(by_all.listener());
    _ = (a.run(|| Ok::<_, ()>(())), b.run(down));

    assert_eq!(totals(a.retry().unwrap()), [1, 0, 0, 0, 0, 0]);
    assert_eq!(totals(b.retry().unwrap()), [0, 0, 0, 1, 1, 1]);
    assert_eq!(totals(&shared), [1, 0, 0, 1, 1, 1]);
    assert!(by_a.take().is_empty());
    assert_eq!(
        by_all.take()[0],
        r#""b": retrying in 5ms after attempt 1 (failure)"#
    );
}

#[test]
fn keys_report_under_their_names_and_outlive_eviction_in_the_template() {
    let (template, heard) = (retry(1).name("hosts").build().unwrap(), Heard::default());
    let registry = Registry::builder().capacity(2).build().unwrap();
    let hosts = Pipeline::builder().retry(template.clone());
    let hosts = hosts.build_keyed_blocking(registry).unwrap();
    _ = hosts.get("early");
    hosts.on_event(heard.listener());
    for key in ["early", "b", "c", "d"] {
        _ = hosts.get(key).run(down);
        let first = format!(r#""{key}": retrying in 5ms after attempt 1 (failure)"#);
        assert_eq!(heard.take()[0], first);
        assert_eq!(totals(hosts.get(key).retry().unwrap()), [0, 0, 0, 1, 1, 1]);
    }
    assert_eq!(totals(&template), [0, 0, 0, 4, 4, 4]);
}

#[test]
fn a_budget_that_two_policies_share_is_heard_once() {
    let (clock, heard) = (ManualClock::new(), Heard::default());
    let budget = RetryBudget::new(1, 0.1).unwrap().with_name("all").unwrap();
    let pipeline = Pipeline::builder()
        .retry(retry(1).budget(budget.clone()).build().unwrap())
        .hedge(Hedge::builder(ms(10)).budget(budget).build().unwrap());
    let pipeline = pipeline.timer(clock.clone()).build().unwrap();
    pipeline.on_event(heard.listener());
    _ = drive(&clock, pipeline.run_with(|| async { down() }, Outcome::of));
    let expected = [
        "backing up attempt 1 (failure)",
        r#""all": budget spent"#,
        "giving up after attempt 1 (failure): no budget left",
    ];
    assert_eq!(heard.take(), expected);
}

#[test]
fn a_listener_that_panics_harms_neither_the_call_nor_the_next_listener() {
    let (bulkhead, heard) = (Bulkhead::new(1).unwrap(), Heard::default());
    bulkhead.on_event(|_| panic!("a faulty listener"));
    bulkhead.on_event(heard.listener());
    let _held = bulkhead.try_acquire().unwrap();
    assert!(bulkhead.try_acquire().is_err());
    assert_eq!(heard.take(), ["bulkhead full"]);
}

#[test]
fn a_name_has_a_limit() {
    let long = "n".repeat(1025);
    let errors = [
        Retry::builder().name(&long).build().err(),
        Hedge::builder(ms(1)).name(&long).build().err(),
        RetryBudget::default().with_name(&long).err(),
        Timeout::new(ms(1)).unwrap().with_name(&long).err(),
        Pipeline::builder().name(&long).build_blocking().err(),
    ];
    assert!(
        errors
            .into_iter()
            .all(|error| error.unwrap().setting() == "name")
    );
}

#[test]
fn a_call_whose_retry_is_refused_has_given_up() {
    let (clock, heard) = (ManualClock::new(), Heard::default());
    let limiter = RateLimiter::builder(Rate::per_second(1)).clock(clock);
    let pipeline = Pipeline::builder().retry(retry(3).build().unwrap());
    let pipeline = pipeline.rate_limiter(limiter.build().unwrap());
    let pipeline = pipeline.build_blocking().unwrap();
    let retry = pipeline.retry().unwrap();
    retry.on_event(heard.listener());
    assert_eq!(pipeline.run(down), Err(Error::Inner(())));
    // A refused first attempt needs no retry, so the retry has not given up.
    assert!(matches!(pipeline.run(down), Err(Error::Rejected(_))));
    let expected = [
        "retrying in 5ms after attempt 1 (failure)",
        "giving up after attempt 2 (rate limited): not repeatable",
    ];
    assert_eq!(heard.take(), expected);
    assert_eq!(totals(retry), [0, 0, 1, 1, 1, 1]);
}

#[test]
fn a_listener_does_not_hear_of_the_events_that_it_causes_but_other_listeners_do() {
    let retry = Retry::builder().retries(1).clock(ManualClock::new());
    let limiter = RateLimiter::builder(Rate::per_second(1)).clock(ManualClock::new());
    let pipelines = [
        Pipeline::builder().retry(retry.build().unwrap()),
        Pipeline::builder().rate_limiter(limiter.build().unwrap()),
    ];
    // Each failed call is a retry and a giving up, or after the first a refusal.
    for (pipeline, expected) in pipelines.into_iter().zip([[2, 6], [1, 2]]) {
        let pipeline = pipeline.name("audit").build_blocking().unwrap();
        let _ = pipeline.run(|| Ok::<_, ()>(()));
        let heard = Arc::new(Mutex::new([0, 0]));
        let (own, caller, other) = (pipeline.clone(), heard.clone(), heard.clone());
        pipeline.on_event(move |_| {
            caller.lock().unwrap()[0] += 1;
            let _ = own.run(|| Err::<(), _>(()));
        });
        pipeline.on_event(move |_| other.lock().unwrap()[1] += 1);
        let _ = pipeline.run(|| Err::<(), _>(()));
        assert_eq!(*heard.lock().unwrap(), expected);
    }
}

#[test]
fn listeners_that_cause_each_others_events_come_to_an_end() {
    let bulkheads = [(); 2].map(|()| Bulkhead::new(1).unwrap());
    let _slots = bulkheads.each_ref().map(|it| it.try_acquire().unwrap());
    for (own, other) in [(0, 1), (1, 0)] {
        let other = bulkheads[other].clone();
        bulkheads[own].on_event(move |_| drop(other.try_acquire()));
    }
    assert!(bulkheads[0].try_acquire().is_err());
    assert_eq!(
        bulkheads.each_ref().map(|it| it.snapshot().rejected),
        [2, 1]
    );
}
