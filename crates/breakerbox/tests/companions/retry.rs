use breakerbox::{
    Backoff, Breaker, Clock, Error, ManualClock, Mode, Retry, RetryBudget, RetryBuilder,
    RetryDecision, Settings,
};

use crate::support::{Script, drive, ms};

fn doubling(clock: &ManualClock) -> RetryBuilder {
    Retry::builder()
        .backoff(Backoff::exponential(ms(100)))
        .clock(clock.clone())
}

fn attempts_of(retry: &Retry, result: Result<(), ()>) -> u32 {
    let mut attempts = 0;
    let _ = retry.call(|| {
        attempts += 1;
        result
    });
    attempts
}

#[test]
fn three_retries_follow_the_backoff_and_the_last_error_is_returned() {
    let clock = ManualClock::new();
    let (retry, script) = (
        doubling(&clock).build().unwrap(),
        Script::new(&clock, &[(10, false)]),
    );
    assert_eq!(
        drive(&clock, retry.call_async(&clock, || script.call())),
        (Err(3), 740)
    );
    assert_eq!(script.starts(), [0, 110, 320, 730]);

    assert_eq!(retry.call(|| Err::<(), _>(clock.now())), Err(ms(740 + 700)));
    assert_eq!(clock.now(), ms(740 + 700));
}

#[test]
fn the_predicate_can_stop_name_the_delay_and_retry_an_ok() {
    let clock = ManualClock::new();
    let mut replies = [Ok(429), Err("reset"), Err("forbidden"), Ok(200)].into_iter();
    let result = doubling(&clock).build().unwrap().call_with(
        || replies.next().unwrap(),
        |reply| match reply {
            Ok(429) => RetryDecision::After(ms(7000)),
            Err("reset") => RetryDecision::Retry,
            _ => RetryDecision::Stop,
        },
    );
    assert_eq!((result, clock.now()), (Err("forbidden"), ms(7200)));
}

#[test]
fn no_sleep_passes_the_limit() {
    let clock = ManualClock::new();
    let retry = doubling(&clock).give_up_after(ms(700)).build().unwrap();
    assert_eq!((attempts_of(&retry, Err(())), clock.now()), (3, ms(300)));
}

#[test]
fn a_rejection_is_retried_only_on_request_and_no_sooner_than_it_says() {
    let clock = ManualClock::new();
    let settings = Settings::consecutive(1, ms(5000));
    let breaker = Breaker::builder()
        .settings(settings)
        .clock(clock.clone())
        .build()
        .unwrap();
    let script = Script::new(&clock, &[(0, false), (0, true)]);
    let call = || breaker.call_async(async { script.call().await });

    let retry = doubling(&clock).build().unwrap();
    let result = drive(&clock, retry.call_async_guarded(&clock, call));
    assert_eq!(result, (Err(Error::Inner(0)), 100));

    let retry = doubling(&clock).retry_rejections(true).build().unwrap();
    assert_eq!(
        drive(&clock, retry.call_async_guarded(&clock, call)),
        (Ok(1), 5100)
    );
}

#[test]
fn an_outage_does_not_multiply_traffic_and_successes_earn_retries_back() {
    let retry = Retry::builder().clock(ManualClock::new()).build().unwrap();
    assert_eq!(
        (0..10_000)
            .map(|_| attempts_of(&retry, Err(())))
            .sum::<u32>(),
        10_100
    );
    (0..29).for_each(|_| assert_eq!(attempts_of(&retry.clone(), Ok(())), 1));
    assert_eq!(attempts_of(&retry, Err(())), 3);

    let unlimited = Retry::builder()
        .clock(ManualClock::new())
        .without_budget()
        .build()
        .unwrap();
    assert_eq!(
        (0..100)
            .map(|_| attempts_of(&unlimited, Err(())))
            .sum::<u32>(),
        400
    );
}

#[test]
fn a_budget_never_holds_more_than_its_tokens() {
    let budget = RetryBudget::new(3, 2.0).unwrap();
    let retry = doubling(&ManualClock::new())
        .budget(budget.clone())
        .build()
        .unwrap();
    let available = [Err(()), Ok(()), Ok(())].map(|result| {
        attempts_of(&retry, result);
        budget.available()
    });
    assert_eq!(available, [0, 2, 3]);
}

#[test]
fn zero_retries_make_one_attempt() {
    assert_eq!(
        attempts_of(&Retry::builder().retries(0).build().unwrap(), Err(())),
        1
    );
}

#[test]
fn rejected_retries_cost_no_token() {
    let (breaker, budget) = (Breaker::new(), RetryBudget::default());
    breaker.set_mode(Mode::ForcedOpen);
    let retry = doubling(&ManualClock::new())
        .budget(budget.clone())
        .retry_rejections(true)
        .build()
        .unwrap();
    assert!(
        retry
            .call_guarded(|| breaker.call(|| Ok::<_, ()>(())))
            .is_err()
    );
    assert_eq!(
        (breaker.snapshot().total_rejected, budget.available()),
        (4, 100)
    );
}

#[test]
fn clones_of_a_builder_get_a_default_budget_each() {
    let builder = doubling(&ManualClock::new()).retries(100);
    let (one, other) = (builder.clone().build().unwrap(), builder.build().unwrap());
    let attempts = [&one, &one, &other].map(|retry| attempts_of(retry, Err(())));
    assert_eq!(attempts, [101, 1, 101]);
}

#[test]
fn invalid_settings_are_named() {
    let errors = [
        Retry::builder().retries(101).build().unwrap_err(),
        Retry::builder()
            .backoff(Backoff::default().with_factor(f64::NAN))
            .build()
            .unwrap_err(),
        Retry::builder().give_up_after(ms(0)).build().unwrap_err(),
        RetryBudget::new(0, 0.1).unwrap_err(),
        RetryBudget::new(1, f64::NAN).unwrap_err(),
    ];
    let names = [
        "retries",
        "backoff.factor",
        "give_up_after",
        "budget.tokens",
        "budget.per_success",
    ];
    assert_eq!(errors.each_ref().map(|error| error.setting()), names);
}
