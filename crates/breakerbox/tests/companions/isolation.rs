//! One key, or one hung thread, must not take what others need.

use std::future::{pending, ready};
use std::pin::pin;
use std::task::Poll;

use breakerbox::{
    Breaker, Bulkhead, Error, Hedge, ManualClock, Mode, Pipeline, Rate, RateLimiter, Registry,
    Retry, RetryBudget, Settings, State,
};

use crate::support::{drive, ms, poll};

fn refusal<T, E>(polled: Poll<Result<T, Error<E>>>) -> Option<String> {
    match polled {
        Poll::Ready(Err(Error::Rejected(rejected))) => Some(rejected.to_string()),
        _ => None,
    }
}

#[test]
fn each_key_has_its_own_slots_permits_and_breaker() {
    let (clock, registry) = (ManualClock::new(), Registry::new());
    let limiter = RateLimiter::builder(Rate::per_second(2)).clock(clock.clone());
    let hosts = Pipeline::builder()
        .rate_limiter(limiter.build().unwrap())
        .bulkhead(Bulkhead::new(1).unwrap())
        .build_keyed(registry.clone())
        .unwrap();
    let hung = hosts.get("hung");
    let mut call = pin!(hung.run(pending::<Result<(), ()>>));
    assert!(poll(call.as_mut()).is_pending());
    registry.get("down").set_mode(Mode::ForcedOpen);
    let try_on = |host| {
        refusal(poll(pin!(
            hosts.clone().get(host).run(|| ready(Ok::<_, ()>(())))
        )))
    };
    assert_eq!(
        ["hung", "hung", "down", "up"].map(|host| try_on(host).unwrap_or_default()),
        [
            r#"bulkhead full: "hung""#,
            r#"rate limited: "hung""#,
            r#"circuit open: "down""#,
            ""
        ]
    );
}

#[test]
fn each_key_has_one_budget_for_its_retries_and_backups() {
    let (clock, budget) = (ManualClock::new(), RetryBudget::new(3, 0.1).unwrap());
    let hosts = Pipeline::builder()
        .retry(Retry::builder().budget(budget.clone()).build().unwrap())
        .hedge(Hedge::builder(ms(5)).budget(budget).build().unwrap())
        .timer(clock.clone())
        .build_keyed(Registry::new())
        .unwrap();
    let attempts_on = |host| {
        let mut attempts = 0;
        let call = || {
            attempts += 1;
            ready(Err::<(), _>(()))
        };
        let _ = drive(&clock, hosts.get(host).run(call));
        attempts
    };
    assert_eq!(["a", "a", "b"].map(attempts_on), [4, 1, 4]);
}

#[test]
fn keys_are_evicted_with_their_breakers_and_two_pipelines_can_share_a_registry() {
    let registry = Registry::builder().capacity(2).build().unwrap();
    let [one, other] = [(); 2].map(|()| {
        let limiter = RateLimiter::builder(Rate::per_second(1)).clock(ManualClock::new());
        let builder = Pipeline::builder().rate_limiter(limiter.build().unwrap());
        builder.build_keyed_blocking(registry.clone()).unwrap()
    });
    let admits = |pipeline: breakerbox::BlockingPipeline| pipeline.run(|| Ok::<_, ()>(())).is_ok();
    assert_eq!(
        [one.get("a"), one.get("a"), other.get("a")].map(admits),
        [true, false, true]
    );
    assert_eq!(registry.get("a").successes(), 2);
    assert!((0..100).all(|key| admits(one.get(&key.to_string()))));
    assert!(registry.len() == 2 && admits(one.get("a")));
}

#[test]
fn a_key_whose_calls_hang_is_not_evicted_for_being_idle() {
    let registry = Registry::builder().capacity(4).build().unwrap();
    let hosts = Pipeline::builder().bulkhead(Bulkhead::new(1).unwrap());
    let hosts = hosts.build_keyed(registry).unwrap();
    let hung = hosts.get("hung");
    let mut call = pin!(hung.run(pending::<Result<(), ()>>));
    assert!(poll(call.as_mut()).is_pending());
    (0..100).for_each(|key| drop(hosts.get(&key.to_string())));
    assert_eq!(hosts.get("hung").bulkhead().unwrap().available(), 0);
}

#[test]
fn a_keyed_pipeline_refuses_a_breaker_that_no_key_would_use() {
    let built = Pipeline::builder()
        .breaker(Breaker::new())
        .build_keyed(Registry::new());
    assert_eq!(built.unwrap_err().setting(), "breaker");
}

#[test]
fn a_rejection_keeps_both_ends_of_a_long_name_and_quotes_it() {
    let name_of = |name: &str| {
        let bulkhead = Bulkhead::builder(1).name(name).build().unwrap();
        let _slot = bulkhead.try_acquire();
        bulkhead.try_acquire().unwrap_err()
    };
    assert_eq!(name_of("").to_string(), "bulkhead full");
    assert_eq!(name_of("a\nb").to_string(), r#"bulkhead full: "a\nb""#);
    assert_eq!(name_of(&"x".repeat(54)).name().len(), 54);
    let long = name_of(&format!("start{}end", "é".repeat(100)));
    assert_eq!(
        long.name(),
        format!("start{}…{}end", "é".repeat(10), "é".repeat(11))
    );
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn a_blocking_call_keeps_its_slot_until_its_thread_is_done() {
    use std::sync::{Arc, Barrier};

    let (clock, bulkhead, breaker) = (
        ManualClock::new(),
        Bulkhead::builder(4).build().unwrap(),
        Breaker::new(),
    );
    let pipeline = Pipeline::builder()
        .bulkhead(bulkhead.clone())
        .breaker(breaker.clone())
        .timeout(ms(100))
        .timer(clock.clone())
        .build()
        .unwrap();
    let (started, released) = (Arc::new(Barrier::new(2)), Arc::new(Barrier::new(5)));
    for _ in 0..4 {
        let barriers = [started.clone(), released.clone()];
        let mut call = pin!(pipeline.run_blocking(move || {
            barriers.iter().for_each(|barrier| _ = barrier.wait());
            Ok::<_, ()>(())
        }));
        assert!(poll(call.as_mut()).is_pending());
        started.wait();
        clock.advance(ms(100));
        assert!(matches!(call.await, Err(Error::TimedOut(_))));
    }
    let fail = || Err::<(), _>("no such file");
    assert!(matches!(
        pipeline.run_blocking(fail).await,
        Err(Error::Rejected(_))
    ));

    released.wait();
    while bulkhead.available() < 4 {
        std::thread::yield_now();
    }
    assert_eq!(
        pipeline.run_blocking(fail).await,
        Err(Error::Inner("no such file"))
    );
    let boom = || -> Result<(), ()> { std::panic::resume_unwind(Box::new(())) };
    let task = tokio::spawn(async move { pipeline.run_blocking(boom).await });
    assert!(task.await.unwrap_err().is_panic());
    assert_eq!(
        (
            breaker.successes(),
            breaker.failures(),
            bulkhead.available()
        ),
        (0, 6, 4)
    );
}

#[test]
fn an_adaptive_keyed_pipeline_changes_no_other_breaker_and_runs_on_its_own_timer() {
    let (clock, registry) = (ManualClock::new(), Registry::new());
    let earlier = registry.get("earlier");
    let hosts = Pipeline::builder().adaptive().timer(clock.clone());
    let host = hosts.build_keyed(registry.clone()).unwrap().get("host");
    assert_eq!(earlier.settings(), Settings::default());
    assert_eq!(registry.get("later").settings(), Settings::default());
    assert_eq!(registry.get("host").settings(), Settings::adaptive());

    // The registry's own clock is far ahead, and must not leak into the key's breaker.
    registry.configure("host", Settings::adaptive()).unwrap();
    let call = |result: Result<(), ()>| poll(pin!(host.run(|| ready(result))));
    (0..8).for_each(|_| assert_eq!(refusal(call(Err(()))), None));
    assert!(refusal(call(Ok(()))).is_some());
    clock.advance(ms(60));
    (0..3).for_each(|_| assert_eq!(call(Ok(())), Poll::Ready(Ok(()))));
    assert_eq!(registry.get("host").state(), State::Closed);
}

#[test]
fn an_adaptive_keyed_pipeline_keeps_the_defaults_and_the_clock_that_its_registry_was_given() {
    let (clock, settings) = (ManualClock::new(), Settings::consecutive(1, ms(500)));
    let registry = Registry::builder().defaults(settings).clock(clock.clone());
    let hosts = Pipeline::builder().adaptive().timer(ManualClock::new());
    let hosts = hosts
        .build_keyed_blocking(registry.build().unwrap())
        .unwrap();
    assert!(hosts.get("host").run(|| Err::<(), _>(())).is_err());
    assert!(hosts.get("host").run(|| Ok::<_, ()>(())).is_err());
    clock.advance(ms(500));
    assert!(hosts.get("host").run(|| Ok::<_, ()>(())).is_ok());
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn an_adaptive_keyed_pipeline_recovers_under_paused_time() {
    let hosts = Pipeline::builder().adaptive().build_keyed(Registry::new());
    let host = hosts.unwrap().get("host");
    for _ in 0..100 {
        assert!(host.run(|| ready(Err::<(), _>(()))).await.is_err());
        tokio::time::sleep(ms(1000)).await;
    }
    tokio::time::sleep(ms(6000)).await;
    assert_eq!(host.run(|| ready(Ok::<_, ()>(()))).await, Ok(()));
}
