//! The evidence rule of a closed circuit.

use super::*;

#[test]
fn eight_failures_open_whatever_came_before_and_however_slowly() {
    for gap in [ms(0), ms(1), ms(3_600_000)] {
        let rig = Rig::new(Settings::adaptive());
        rig.record(Success, 5_000);
        for failures in 0..8 {
            assert_eq!(rig.evidence(), Some(f64::from(failures) / 8.0));
            rig.clock.advance(gap);
            rig.record(Failure, 1);
        }
        assert_eq!(
            (rig.state(), rig.last_reason(), rig.evidence()),
            (State::Open, Reason::Evidence, Some(1.0))
        );
    }
}

#[test]
fn a_success_takes_back_one_failure_and_an_ignored_call_none() {
    let rig = Rig::new(Settings::adaptive());
    rig.record(Failure, 7);
    rig.record(Success, 2);
    rig.record(Ignore, 9);
    assert_eq!(rig.until(State::Open, Failure), 3);
}

#[test]
fn streams_that_all_break_open_it_and_keep_it_open() {
    let rig = Rig::new(Settings::adaptive());
    let breaks = |_: &u32| {
        let mut stream = rig.acquire();
        stream.confirm();
        stream.record(Failure);
        rig.state() == State::Open
    };
    assert_eq!((1..100).find(breaks), Some(7));
    rig.clock.advance(rig.cooldown());
    assert_eq!((1..100).find(breaks), Some(1));
}

#[test]
fn the_weights_follow_the_threshold() {
    let counts = |threshold| {
        let rig = Rig::new(Settings::adaptive().with_threshold(threshold));
        let failures = rig.until(State::Open, Failure);
        rig.clock.advance(rig.cooldown());
        let to_reopen = rig.until(State::Open, Failure);
        rig.clock.advance(rig.cooldown());
        (failures, to_reopen, rig.until(State::Closed, Success))
    };
    assert_eq!(counts(f64::MIN_POSITIVE), (8, 1, 300));
    assert_eq!(counts(0.1), (8, 1, 9));
    assert_eq!(counts(0.25), (8, 1, 6));
    assert_eq!(counts(0.5), (8, 1, 3));
    assert_eq!(counts(0.8), (16, 2, 2));
    assert_eq!(counts(0.9), (24, 3, 1));
    assert_eq!(counts(1.0), (80, 10, 1));
}

#[test]
fn an_even_failure_rate_opens_just_above_the_threshold_and_never_below() {
    for percent in [5, 10, 30, 50, 70, 90] {
        let opens_at = |rate: u32| {
            let rig = Rig::new(Settings::adaptive().with_threshold(f64::from(percent) / 100.0));
            (0..2_000).any(|call| {
                rig.record(
                    if call * rate % 100 < rate {
                        Failure
                    } else {
                        Success
                    },
                    1,
                );
                rig.state() == State::Open
            })
        };
        assert_eq!(
            (opens_at(percent - 1), opens_at(percent + 1)),
            (false, true),
            "{percent}%"
        );
    }
}

#[test]
fn ten_million_calls_with_five_percent_failing_never_open() {
    let (rig, mut random) = (Rig::new(Settings::adaptive()), Rng::with_seed(1));
    for _ in 0..10_000_000 {
        let _ = rig.breaker.call(|| {
            if random.u8(..20) == 0 {
                Err(())
            } else {
                Ok(())
            }
        });
    }
    assert_eq!(*rig.log.lock().unwrap(), []);
    assert!((495_000..505_000).contains(&rig.breaker.failures()));
}

#[test]
fn successes_read_no_clock_even_while_evidence_drains() {
    struct Counting(Arc<AtomicU32>);
    impl Clock for Counting {
        fn now(&self) -> Duration {
            self.0.fetch_add(1, SeqCst);
            Duration::ZERO
        }
    }
    let readings = Arc::new(AtomicU32::new(0));
    let builder = Breaker::builder().settings(Settings::adaptive());
    let breaker = builder.clock(Counting(readings.clone())).build().unwrap();
    (0..7).for_each(|_| _ = breaker.call(|| Err::<(), _>(())));
    readings.store(0, SeqCst);
    (0..1_000).for_each(|_| breaker.call(|| Ok::<_, ()>(())).unwrap());
    assert_eq!(readings.load(SeqCst), 0);
    assert_eq!(breaker.snapshot().evidence, Some(0.0));
}

#[test]
fn metrics_only_shows_the_evidence_and_never_opens() {
    let rig = Rig::new(Settings::adaptive());
    rig.breaker.set_mode(Mode::MetricsOnly);
    rig.record(Failure, 100);
    assert_eq!(rig.evidence(), Some(1.0));
    rig.record(Success, 2);
    assert_eq!(rig.evidence(), Some(0.75));
    rig.breaker.set_mode(Mode::Auto);
    assert_eq!(rig.evidence(), Some(0.0));
}
