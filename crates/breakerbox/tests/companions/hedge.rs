use breakerbox::{Breaker, Hedge, ManualClock, Outcome, RetryBudget, RetryDecision};

use crate::support::{NEVER, Script, drive, ms};

/// The result, its time and the start of each attempt, with two backups 10 ms apart.
fn race(attempts: &[(u64, bool)]) -> (Result<usize, usize>, u64, Vec<u64>) {
    let clock = ManualClock::new();
    let (hedge, script) = (
        Hedge::builder(ms(10)).backups(2).build().unwrap(),
        Script::new(&clock, attempts),
    );
    let (result, time) = drive(&clock, hedge.call_async(&clock, || script.call()));
    (result, time, script.starts())
}

#[test]
fn a_quick_call_gets_no_backup() {
    assert_eq!(race(&[(10, true)]), (Ok(0), 10, vec![0]));
}

#[test]
fn backups_start_a_delay_apart_and_the_first_success_wins() {
    assert_eq!(
        race(&[(NEVER, true), (40, true), (5, true)]),
        (Ok(2), 25, vec![0, 10, 20])
    );
    assert_eq!(
        race(&[(30, true), (NEVER, true)]),
        (Ok(0), 30, vec![0, 10, 20])
    );
}

#[test]
fn a_failure_starts_a_backup_at_once_and_does_not_win() {
    assert_eq!(
        race(&[(3, false), (50, true), (1, false)]),
        (Ok(1), 53, vec![0, 3, 13])
    );
}

#[test]
fn if_all_fail_the_last_to_finish_is_returned() {
    assert_eq!(
        race(&[(99, false), (1, false)]),
        (Err(0), 99, vec![0, 10, 11])
    );
    assert_eq!(race(&[(0, false)]), (Err(2), 0, vec![0, 0, 0]));
}

#[test]
fn a_failure_that_must_not_be_repeated_starts_nothing() {
    let clock = ManualClock::new();
    let (hedge, script) = (Hedge::new(ms(10)), Script::new(&clock, &[(1, false)]));
    let call = hedge.call_async_with(
        &clock,
        || script.call(),
        |_| (Outcome::Failure, RetryDecision::Stop),
    );
    assert_eq!(drive(&clock, call), (Err(0), 1));
}

#[test]
fn a_breaker_ignores_losers_however_long_they_ran() {
    let clock = ManualClock::new();
    let breaker = Breaker::builder().clock(clock.clone()).build().unwrap();
    let (hedge, script) = (
        Hedge::new(ms(5000)),
        Script::new(&clock, &[(NEVER, true), (1, true)]),
    );
    let call = hedge.call_async(&clock, || breaker.call_async(script.call()));
    assert_eq!(drive(&clock, call), (Ok(1), 5001));
    let seen = breaker.snapshot();
    assert_eq!(
        (
            seen.total_successes,
            seen.total_failures,
            seen.total_ignored
        ),
        (1, 0, 1)
    );

    let hung = breaker.try_acquire().unwrap();
    clock.advance(ms(5000));
    drop(hung);
    assert_eq!(
        breaker.snapshot().total_failures,
        1,
        "the usual rule applies again"
    );
}

#[test]
fn an_ignored_result_does_not_win() {
    let clock = ManualClock::new();
    let script = Script::new(&clock, &[(20, true), (1, false)]);
    let classify = |result: &Result<_, _>| result.map_or(Outcome::Ignore, |_| Outcome::Success);
    let hedge = Hedge::builder(ms(10)).backups(2).build().unwrap();
    let seen = drive(
        &clock,
        hedge.call_async_with(&clock, || script.call(), classify),
    );
    assert_eq!((seen, script.starts()), ((Ok(0), 20), vec![0, 10]));
}

#[test]
fn a_loser_is_ignored_whatever_its_permit_says() {
    let (clock, breaker) = (ManualClock::new(), Breaker::new());
    let script = Script::new(&clock, &[(NEVER, true), (1, true)]);
    let call = || async {
        let mut permit = breaker.try_acquire().unwrap();
        permit.on_drop(Outcome::Failure);
        let result = script.call().await;
        permit.record(Outcome::of(&result));
        result
    };
    assert_eq!(
        drive(&clock, Hedge::new(ms(10)).call_async(&clock, call)).0,
        Ok(1)
    );
    assert_eq!((breaker.successes(), breaker.failures()), (1, 0));
}

#[test]
fn backups_draw_on_the_budget() {
    let (clock, budget) = (ManualClock::new(), RetryBudget::new(2, 0.1).unwrap());
    let hedge = Hedge::builder(ms(1)).budget(budget).build().unwrap();
    let script = Script::new(&clock, &[(5, true)]);
    (0..100).for_each(|_| {
        assert!(
            drive(&clock, hedge.call_async(&clock, || script.call()))
                .0
                .is_ok()
        )
    });
    assert_eq!(script.starts().len(), 100 + 2 + 9);
}

#[test]
fn invalid_settings_are_named() {
    for backups in [0, 101] {
        assert_eq!(
            Hedge::builder(ms(1))
                .backups(backups)
                .build()
                .unwrap_err()
                .setting(),
            "backups"
        );
    }
}
