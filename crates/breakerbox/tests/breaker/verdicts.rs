//! Messy traffic with nothing configured, played through permits on the manual clock.

mod streams;

use std::collections::{BTreeMap, VecDeque};

use breakerbox::{Breaker, Outcome, OwnedPermit, Settings, State};
use fastrand::Rng;

use crate::support::{Rig, ms, secs};

/// What becomes of a call, and after how many milliseconds.
#[derive(Clone, Copy)]
enum Fate {
    Succeeds(u64),
    Fails(u64),
    Dropped(u64),
    /// Confirmed after 5 ms, and then ended.
    Streams(u64, Outcome),
}
use Fate::*;

struct Played {
    /// The time of each call in milliseconds, and whether it was refused.
    calls: Vec<(u64, bool)>,
    openings: usize,
}

impl Played {
    fn refused_from(&self, second: u64) -> f64 {
        let calls = || self.calls.iter().filter(|call| call.0 >= second * 1000);
        calls().filter(|call| call.1).count() as f64 / calls().count() as f64
    }
}

/// Offers `rate` calls a second at random times. `fate` gets the second in which a call starts.
fn play(
    settings: &Settings,
    rate: f64,
    seconds: u64,
    fate: impl Fn(f64, &mut Rng) -> Fate,
) -> Played {
    let (rig, mut rng) = (Rig::new(settings.clone()), Rng::with_seed(7));
    let mut running = BTreeMap::<(u64, usize), (OwnedPermit, Fate, bool)>::new();
    let (mut calls, mut next_call) = (Vec::new(), 0.0);
    for now in 0..seconds * 1000 {
        while next_call <= now as f64 {
            next_call -= (1.0 - rng.f64()).ln() * 1000.0 / rate;
            let (fate, permit) = (
                fate(now as f64 / 1000.0, &mut rng),
                rig.breaker.try_acquire_owned(),
            );
            calls.push((now, permit.is_err()));
            let wait = match fate {
                Succeeds(wait) | Fails(wait) | Dropped(wait) => wait,
                Streams(..) => 5,
            };
            running.extend(permit.map(|permit| ((now + wait, calls.len()), (permit, fate, false))));
        }
        while let Some(entry) = running.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((_, number), (mut permit, fate, is_confirmed)) = entry.remove_entry();
            match fate {
                Succeeds(_) => permit.record(Outcome::Success),
                Fails(_) => permit.record(Outcome::Failure),
                Dropped(_) => drop(permit),
                Streams(_, outcome) if is_confirmed => permit.record(outcome),
                Streams(wait, _) => {
                    permit.confirm();
                    running.insert((now + wait, number), (permit, fate, true));
                }
            }
        }
        rig.clock.advance(ms(1));
    }
    let log = rig.log.lock().unwrap().clone();
    let openings = log.iter().filter(|t| t.from == State::Closed).count();
    Played { calls, openings }
}

fn presets() -> [Settings; 2] {
    [Settings::default(), Settings::adaptive()]
}

fn about(millis: u64, rng: &mut Rng) -> u64 {
    rng.u64(millis * 8 / 10..=millis * 12 / 10)
}

#[test]
fn a_hang_behind_the_callers_timeout_opens_and_recovers() {
    for settings in presets() {
        for (rate, latency, timeout) in [
            (50.0, 10, 300),
            (5.0, 200, 300),
            (500.0, 1, 25),
            (500.0, 1, 10),
            (20.0, 1, 5),
            (20.0, 2000, 3000),
        ] {
            for healthy in [0.0, 15.0] {
                let case =
                    format!("{rate}/s, {latency} ms, {timeout} ms, {healthy} s, {settings:?}");
                let fate = |second, rng: &mut Rng| match second >= healthy && second < 80.0 {
                    true => Dropped(timeout),
                    false => Succeeds(about(latency, rng)),
                };
                let refused = play(&settings, rate, 80, fate).refused_from(healthy as u64);
                assert!(refused > 0.8, "{refused} at {case}");
                assert_eq!(
                    play(&settings, rate, 110, fate).refused_from(100),
                    0.0,
                    "{case}"
                );
            }
        }
    }
}

#[test]
fn a_hang_opens_though_calls_came_close_to_the_timeout() {
    let with_tail: fn(f64, &mut Rng) -> u64 = |_, rng| (10.0 / rng.f64().powi(2)) as u64;
    let slowing_down: fn(f64, &mut Rng) -> u64 = |second, _| (second * 15.0) as u64;
    for settings in presets() {
        for latency in [with_tail, slowing_down] {
            let played = play(&settings, 50.0, 60, |second, rng| {
                match latency(second, rng) {
                    latency @ ..300 if second < 20.0 => Succeeds(latency),
                    _ => Dropped(300),
                }
            });
            assert!(played.refused_from(20) > 0.8, "{settings:?}");
        }
    }
}

#[test]
fn callers_who_leave_before_a_healthy_call_ends_open_nothing() {
    let steady: fn(&mut Rng) -> u64 = |_| 2000;
    let spread: fn(&mut Rng) -> u64 = |rng| rng.u64(1000..3000);
    let cached: fn(&mut Rng) -> u64 = |rng| if rng.f64() < 0.3 { 10 } else { 2000 };
    for settings in presets() {
        for (rate, latency) in [5.0, 50.0, 500.0]
            .into_iter()
            .flat_map(|rate| [(rate, steady), (rate, spread), (rate, cached)])
        {
            let played = play(&settings, rate, 120, |second, rng| match latency(rng) {
                1200.. if second >= 10.0 => Dropped(1200),
                latency => Succeeds(latency),
            });
            assert_eq!(played.openings, 0, "{rate}/s, {settings:?}");
        }
    }
}

#[test]
fn a_majority_that_cancels_early_opens_nothing_even_from_the_first_call() {
    for settings in presets() {
        for (rate, patience, latency) in [
            (50.0, 3, 1),
            (50.0, 3, 2000),
            (1000.0, 10, 50),
            (200.0, 100, 2000),
        ] {
            let played = play(&settings, rate, 30, |_, rng| match rng.f64() < 0.85 {
                true => Dropped(patience),
                false => Succeeds(latency),
            });
            assert_eq!(played.openings, 0, "{rate}/s, {patience} ms, {settings:?}");
        }
    }
}

#[test]
fn the_usual_duration_follows_a_dependency_that_gets_quicker() {
    for settings in presets() {
        let played = play(&settings, 50.0, 90, |second, rng| match second {
            _ if rng.f64() < 0.3 => Dropped(100),
            ..10.0 => Succeeds(2000),
            ..30.0 => Succeeds(200),
            _ => Dropped(1000),
        });
        assert!(played.refused_from(30) > 0.8, "{settings:?}");
    }
}

#[test]
fn a_fixed_age_is_kept_exactly_whatever_calls_take() {
    for (age, openings) in [(301, 0), (300, 1)] {
        for latency in [10, 2000] {
            let settings = Settings::default().with_abandoned_after(ms(age));
            let played = play(&settings, 50.0, 30, |second, _| match second {
                ..5.0 => Succeeds(latency),
                _ => Dropped(300),
            });
            assert_eq!(played.openings, openings);
        }
    }
}

#[test]
fn quick_failures_among_slow_successes_open_nothing_at_the_start_or_in_a_surge() {
    for settings in presets() {
        for (rate, latency, share) in [(1000.0, 1000, 0.05), (200.0, 5000, 0.1), (3000.0, 100, 0.2)]
        {
            let played = play(&settings, rate, 25, |_, rng| match rng.f64() < share {
                true => Fails(0),
                false => Succeeds(about(latency, rng)),
            });
            assert!(played.refused_from(0) < 0.02, "{rate}/s, {settings:?}");
        }
        let rig = Rig::new(settings);
        for _ in 0..3 {
            let mut burst = Vec::from_iter((0..200).map(|_| rig.breaker.try_acquire().unwrap()));
            burst
                .drain(..20)
                .for_each(|permit| permit.record(Outcome::Failure));
            rig.clock.advance(secs(1));
            burst
                .into_iter()
                .for_each(|permit| permit.record(Outcome::Success));
            rig.clock.advance(secs(60));
        }
        assert_eq!(rig.log.lock().unwrap().len(), 0);
    }
}

#[test]
fn nor_do_they_reopen_it_after_an_outage() {
    for settings in presets() {
        let played = play(&settings, 1000.0, 30, |second, rng| {
            match second < 3.0 || rng.f64() < 0.05 {
                true => Fails(0),
                false => Succeeds(1000),
            }
        });
        assert_eq!((played.openings, played.refused_from(20)), (1, 0.0));
    }
}

#[test]
fn calls_in_flight_hide_no_outage() {
    let first_refusal = |played: Played| played.calls.iter().find(|call| call.1).unwrap().0;
    for (share, within) in [(1.0, 200), (0.7, 200)] {
        let played = play(&Settings::adaptive(), 1000.0, 10, |second, rng| {
            match second >= 5.0 && rng.f64() < share {
                true => Fails(0),
                false => Succeeds(1000),
            }
        });
        let opened_at = first_refusal(played);
        assert!((5000..5000 + within).contains(&opened_at), "{opened_at} ms");
    }
    // The outage begins before any of the first calls has had time to succeed.
    for settings in presets() {
        let played = play(&settings, 100.0, 40, |second, rng| {
            match second >= 20.0 || rng.f64() < 0.05 {
                true => Fails(0),
                false => Succeeds(30_000),
            }
        });
        assert!((20_000..21_000).contains(&first_refusal(played)));
    }
}

#[test]
fn a_hang_opens_when_calls_come_in_overlapping_batches() {
    for settings in presets() {
        let (rig, mut running) = (Rig::new(settings), VecDeque::new());
        let opened_at = (0..100).find(|_| {
            let batch = (0..30).flat_map(|_| rig.breaker.try_acquire_owned());
            running.push_back(Vec::from_iter(batch));
            rig.clock.advance(ms(30));
            if running.len() == 10 {
                let timed_out = running.pop_front().into_iter().flatten();
                timed_out.for_each(|permit| permit.record(Outcome::Failure));
            }
            rig.breaker.snapshot().state == State::Open
        });
        // The first timeout comes in round 9.
        assert!(matches!(opened_at, Some(..15)), "{opened_at:?}");
    }
}

#[test]
fn a_failure_that_asks_for_a_pause_gets_it_up_to_the_limit() {
    let fixed = Settings::default().with_cooldown(secs(2));
    let [default, adaptive] = presets();
    for (settings, asked, open_for) in [
        (default.clone(), 20, 20),
        (adaptive, 20, 20),
        (default.clone(), 1, 5),
        (default.clone(), u64::MAX, 60),
        (default.with_max_retry_after(secs(0)), 20, 5),
        (fixed.clone(), 20, 2),
        (fixed.with_max_retry_after(secs(15)), 20, 15),
    ] {
        let rig = Rig::new(settings);
        // The opening, and then a probe.
        for _ in 0..2 {
            while let Ok(permit) = rig.breaker.try_acquire() {
                permit.record_retry_after(secs(asked));
            }
            assert_eq!(rig.breaker.snapshot().retry_after, Some(secs(open_for)));
            rig.clock.advance(secs(open_for));
        }
    }
}

#[test]
fn a_pause_holds_if_most_of_the_latest_failures_ask_for_it() {
    for (asking, open_for) in [(1, 5), (9, 50)] {
        let rig = Rig::new(Settings::default());
        (0..asking).for_each(|_| {
            rig.breaker
                .try_acquire()
                .unwrap()
                .record_retry_after(secs(50))
        });
        rig.fail(10 - asking);
        assert_eq!(rig.breaker.snapshot().retry_after, Some(secs(open_for)));
    }
}

#[test]
fn a_few_slow_successes_hide_no_hang() {
    let cold_start: fn(f64, &mut Rng) -> Fate = |second, _| match second {
        0.0 => Succeeds(2000),
        ..3.0 => Succeeds(10),
        _ => Dropped(1500),
    };
    let slow_endpoint: fn(f64, &mut Rng) -> Fate = |second, rng| match second {
        _ if rng.f64() < 0.03 => Succeeds(3000),
        ..20.0 => Succeeds(10),
        _ => Dropped(1500),
    };
    for settings in presets() {
        for (rate, fate) in [(3.0, cold_start), (50.0, slow_endpoint)] {
            assert!(
                play(&settings, rate, 100, fate).refused_from(20) > 0.8,
                "{rate}/s, {settings:?}"
            );
        }
    }
}

#[test]
fn a_few_quick_errors_open_nothing_while_the_other_callers_leave() {
    for settings in presets() {
        for (patience, errors) in [(1200, 0.01), (1200, 0.2), (3, 0.05)] {
            let fate = |second, rng: &mut Rng| match second {
                40.0.. => Fails(0),
                _ if rng.f64() < errors => Fails(0),
                ..10.0 => Succeeds(2000),
                _ => Dropped(patience),
            };
            assert_eq!(
                play(&settings, 200.0, 40, fate).openings,
                0,
                "{errors}, {settings:?}"
            );
            assert!(play(&settings, 200.0, 50, fate).refused_from(41) > 0.9);
        }
    }
}

#[test]
fn the_first_quick_successes_do_not_stand_for_all() {
    let impatient: fn(f64, &mut Rng) -> Fate = |_, rng| match rng.f64() {
        ..0.3 => Succeeds(5),
        ..0.8 => Dropped(100),
        _ => Succeeds(800),
    };
    let failing: fn(f64, &mut Rng) -> Fate = |_, rng| match rng.f64() {
        ..0.2 => Fails(50),
        ..0.3 => Succeeds(5),
        _ => Succeeds(1000),
    };
    for settings in presets() {
        for (rate, fate) in [(100.0, impatient), (1000.0, failing)] {
            assert_eq!(
                play(&settings, rate, 20, fate).openings,
                0,
                "{rate}/s, {settings:?}"
            );
        }
    }
}

#[test]
fn a_cold_start_opens_nothing_however_long_the_first_success_takes() {
    for settings in presets() {
        for (rate, latency, share) in [
            (10.0, 30_000, 0.05),
            (200.0, 60_000, 0.2),
            (1.0, 120_000, 0.08),
        ] {
            let played = play(&settings, rate, 300, |_, rng| match rng.f64() < share {
                true => Fails(0),
                false => Succeeds(about(latency, rng)),
            });
            assert_eq!(played.openings, 0, "{rate}/s, {settings:?}");
        }
    }
}

#[test]
fn quick_calls_that_hang_are_failures_though_slow_calls_succeed() {
    for settings in presets() {
        for (rate, slow_share, quick, timeout, slow) in [
            (50.0, 0.3, 10, 300, 2000),
            (3.0, 0.3, 10, 300, 2000),
            (500.0, 0.2, 2, 50, 12_000),
            (50.0, 0.35, 200, 1500, 5000),
        ] {
            // The slow calls are there from the start, or come with the hang.
            for slow_from in [0.0, 30.0] {
                let fate = |second, rng: &mut Rng| match second {
                    _ if second >= slow_from && rng.f64() < slow_share => {
                        Succeeds(about(slow, rng))
                    }
                    30.0..200.0 => Dropped(timeout),
                    _ => Succeeds(about(quick, rng)),
                };
                let case = format!("{rate}/s, {slow} ms from {slow_from} s, {settings:?}");
                let refused = play(&settings, rate, 200, fate).refused_from(60);
                assert!(refused > 0.5, "{refused} at {case}");
                assert_eq!(
                    play(&settings, rate, 250, fate).refused_from(230),
                    0.0,
                    "{case}"
                );
            }
        }
    }
}

#[test]
fn a_quiet_host_opens_after_ten_failures_unless_a_window_or_a_minimum_is_set() {
    let default = Settings::default;
    for (settings, opens_after) in [
        (default(), Some(10)),
        (
            default().with_threshold(0.9).with_cooldown(secs(1)),
            Some(10),
        ),
        (default().with_consecutive_failures(15), Some(15)),
        (default().without_consecutive_failures(), None),
        (default().with_window(secs(10)), None),
        (default().with_min_requests(10), None),
        (Settings::hystrix(), None),
    ] {
        for gap in [2, 3600] {
            let rig = Rig::new(settings.clone());
            rig.succeed(3);
            let opened = (1..100).find(|_| {
                rig.clock.advance(secs(gap));
                rig.fail(1);
                rig.breaker.state() == State::Open
            });
            assert_eq!(opened, opens_after, "{gap} s, {settings:?}");
        }
    }
    // Busy traffic is judged by its rate alone.
    let rig = Rig::new(default());
    rig.succeed(100);
    rig.fail(99);
    assert_eq!(rig.breaker.state(), State::Closed);
}

#[test]
fn a_long_poll_among_the_probes_does_not_keep_quick_calls_waiting() {
    for settings in presets() {
        // The outage's calls fail at once, or at a timeout that the long poll is within.
        for failure_age in [0, 15] {
            let rig = Rig::new(settings.clone());
            rig.succeed(1);
            let failing = Vec::from_iter((0..10).flat_map(|_| rig.breaker.try_acquire()));
            rig.clock.advance(secs(failure_age));
            failing
                .into_iter()
                .for_each(|permit| permit.record(Outcome::Failure));
            rig.clock.advance(secs(5));
            let _long_poll = rig.breaker.try_acquire().unwrap();
            for _ in 0..15 {
                rig.clock.advance(ms(100));
                let _ = rig.breaker.call(|| Ok::<_, ()>(()));
            }
            assert_eq!(
                rig.breaker.state(),
                State::Closed,
                "{failure_age} s, {settings:?}"
            );
        }
    }
}

#[test]
fn the_lease_follows_how_long_calls_take_unless_it_or_the_probes_are_set() {
    let default = Settings::default;
    for (settings, latency, leases) in [
        (default(), 0, [1, 2, 4]),
        (default(), 4, [9, 17, 30]),
        (default().with_half_open_max(3), 0, [30; 3]),
        (default().with_probe_lease(secs(7)), 0, [7; 3]),
    ] {
        let rig = Rig::new(settings);
        let first = rig.breaker.try_acquire().unwrap();
        rig.clock.advance(secs(latency));
        first.record(Outcome::Success);
        rig.fail(9);
        rig.clock.advance(secs(5));
        let lose_probes = || {
            (0..3)
                .flat_map(|_| rig.breaker.try_acquire())
                .map(std::mem::forget)
                .count()
        };
        assert_eq!(lose_probes(), 3);
        let waits = [(); 3].map(|()| {
            (1..).find(|_| {
                rig.clock.advance(secs(1));
                lose_probes() > 0
            })
        });
        assert_eq!(waits, leases.map(Some));
    }
}

#[test]
fn callers_who_call_again_after_a_quick_failure_open_nothing_at_the_start() {
    for settings in presets() {
        let (rig, mut rng) = (Rig::new(settings), Rng::with_seed(7));
        let mut running = Vec::from_iter((0..1000).flat_map(|_| rig.breaker.try_acquire()));
        rig.clock.advance(ms(1));
        for permit in running.drain(..80) {
            permit.record(Outcome::Failure);
            while let Ok(again) = rig.breaker.try_acquire() {
                if rng.f64() >= 0.08 {
                    std::mem::forget(again);
                    break;
                }
                again.record(Outcome::Failure);
            }
        }
        assert_eq!(rig.breaker.state(), State::Closed);
    }
}

#[test]
fn a_few_callers_who_leave_open_nothing_when_slow_calls_follow_health_checks() {
    for settings in presets() {
        let played = play(&settings, 20.0, 200, |second, rng| match second {
            ..60.0 => Succeeds(5),
            _ if rng.f64() < 0.1 => Dropped(rng.u64(..30_000)),
            _ => Succeeds(about(30_000, rng)),
        });
        assert_eq!(played.openings, 0, "{settings:?}");
    }
}

#[test]
fn a_high_threshold_is_met_though_calls_are_always_in_flight() {
    for settings in presets() {
        for timeout in [0, 300, 5000] {
            let strict = settings.clone().with_threshold(1.0);
            let played = play(&strict, 500.0, 60, |second, _| match second {
                ..0.01 => Succeeds(100_000),
                _ => Fails(timeout),
            });
            assert!(played.refused_from(15) > 0.9, "{timeout} ms, {settings:?}");
        }
    }
}

#[test]
fn callers_who_leave_before_the_failures_come_hide_no_outage() {
    for settings in presets() {
        let played = play(&settings, 100.0, 40, |second, rng| match second {
            _ if rng.f64() < 0.8 => Dropped(3),
            ..10.0 => Succeeds(100),
            _ => Fails(50),
        });
        assert!(played.refused_from(20) > 0.8, "{settings:?}");
    }
}

#[test]
fn blocking_calls_count_as_in_flight_at_the_start() {
    /// Makes `calls` calls inside each other, as so many threads would. The innermost ten fail.
    fn nest(breaker: &Breaker, calls: u32) {
        let _ = breaker.call(|| {
            if calls > 1 {
                nest(breaker, calls - 1);
            }
            if calls > 10 { Ok(()) } else { Err(()) }
        });
    }
    for settings in presets() {
        let rig = Rig::new(settings);
        nest(&rig.breaker, 100);
        assert_eq!(
            (rig.breaker.failures(), rig.breaker.state()),
            (10, State::Closed)
        );
    }
}

#[test]
fn a_single_caller_sees_quick_calls_hang_between_slow_ones() {
    for settings in presets() {
        let rig = Rig::new(settings);
        let refused_at = (0..400).find(|call| {
            let Ok(permit) = rig.breaker.try_acquire() else {
                return true;
            };
            let (wait, is_answered) = match call {
                _ if call % 4 == 0 => (2000, true),
                ..200 => (10, true),
                _ => (300, false),
            };
            rig.clock.advance(ms(wait));
            if is_answered {
                permit.record(Outcome::Success);
            }
            false
        });
        assert!(matches!(refused_at, Some(200..260)), "{refused_at:?}");
    }
}
