//! The guarantees, under random histories and racing threads.

use super::*;

fn any_settings(random: &mut Rng) -> Settings {
    let threshold = random
        .choice([1e-300, 0.1, 0.3, 0.5, 0.5, 0.9, 1.0])
        .unwrap();
    let settings = Settings::adaptive()
        .with_threshold(threshold)
        .with_evidence(random.choice([1, 2, 2, 8, u32::MAX]).unwrap())
        .with_half_open_max(random.choice([1, 2, 3, u32::MAX]).unwrap());
    match random.u8(..10) {
        0 => settings
            .with_window(Window::count(6))
            .with_slow_calls(ms(40), 0.7),
        1 => settings.with_half_open_timeout(ms(300)),
        2 => settings.with_cooldown(Backoff::exponential(ms(1)).with_factor(f64::MAX)),
        3 => settings.with_verdict(Verdict::Rate),
        4 => settings.without_evidence().with_consecutive_failures(2),
        _ => settings,
    }
}

fn assert_legal(log: &[Transition]) {
    let mut state = (State::Closed, Mode::Auto);
    for transition in log {
        assert_eq!((transition.from, transition.from_mode), state);
        state = (transition.to, transition.to_mode);
        let by_itself = matches!(
            (transition.from, transition.to),
            (State::Closed | State::HalfOpen, State::Open)
                | (State::Open, State::HalfOpen)
                | (State::HalfOpen, State::Closed)
        );
        let on_request = matches!(transition.reason, Reason::Reset | Reason::ModeChanged);
        assert!(
            on_request || (by_itself && transition.from_mode == Mode::Auto),
            "{transition:?}"
        );
    }
}

/// Plays a random history, checks each step, and returns the transitions.
fn history(seed: u64, watched: bool) -> Vec<Transition> {
    let mut random = Rng::with_seed(seed);
    let rig = Rig::new(any_settings(&mut random));
    let transitions = || rig.log.lock().unwrap().len();
    let state = || {
        rig.log
            .lock()
            .unwrap()
            .last()
            .map_or(State::Closed, |last| last.to)
    };
    let watch = || watched.then(|| rig.breaker.snapshot());
    // Each permit, with the number of transitions before it and the time it was handed out.
    let mut running = Vec::<(OwnedPermit, usize, Duration)>::new();
    let (mut failure_rate, mut round_max, mut last_admitted) = (0.9, 0, Duration::ZERO);
    for _ in 0..600 {
        let (before, was) = (transitions(), watch());
        match random.u8(..100) {
            0..40 => {
                let permit = rig.breaker.try_acquire_owned();
                if transitions() > before {
                    round_max = rig.breaker.settings().half_open_max() as usize;
                }
                let now = rig.clock.now();
                let holds_slot = |(_, since, at): &&(_, usize, Duration)| {
                    *since == transitions() && now - *at < ms(30_000)
                };
                let held = running.iter().filter(holds_slot).count();
                if state() == State::HalfOpen {
                    assert!(
                        permit.is_err() || held < round_max,
                        "too many probes, seed {seed}"
                    );
                    let is_probing = running.iter().any(|(_, since, _)| *since == transitions());
                    let may_reject = is_probing && now - last_admitted < ms(30_000);
                    assert!(permit.is_ok() || may_reject, "stuck half-open, seed {seed}");
                }
                if permit.is_ok() {
                    last_admitted = now;
                }
                running.extend(permit.ok().map(|permit| (permit, transitions(), now)));
            }
            40..78 if !running.is_empty() => {
                let (mut permit, since, _) = running.swap_remove(random.usize(..running.len()));
                if random.u8(..10) == 0 {
                    permit.confirm();
                }
                let outcome = if random.f64() < failure_rate {
                    Failure
                } else {
                    Success
                };
                permit.record(if random.u8(..10) == 0 {
                    Ignore
                } else {
                    outcome
                });
                if let Some((was, is)) = was.zip(watch()).filter(|_| since < before) {
                    let decided =
                        is.state != was.state && is.reason != Some(Reason::HalfOpenTimeout);
                    assert!(
                        !decided && is.evidence == was.evidence,
                        "a late result counted, seed {seed}"
                    );
                }
            }
            78..95 => rig
                .clock
                .advance(ms(random.choice([1, 20, 20, 200, 6_000, 31_000]).unwrap())),
            95..97 => failure_rate = random.f64(),
            97 => {
                rig.breaker.reconfigure(any_settings(&mut random)).unwrap();
                let kept = |it: breakerbox::Snapshot| {
                    (it.state, it.mode, it.retry_after, it.total_failures)
                };
                assert_eq!(was.map(kept), watch().map(kept), "seed {seed}");
            }
            98 if random.u8(..4) == 0 => {
                rig.breaker.set_mode(
                    random
                        .choice([Mode::ForcedOpen, Mode::Disabled, Mode::MetricsOnly])
                        .unwrap(),
                );
            }
            99 => rig.breaker.reset(),
            _ => {}
        }
        if let Some(is) = watch() {
            assert_eq!(is.state, state(), "listeners lag, seed {seed}");
            assert!(
                is.evidence.is_none_or(|share| (0.0..=1.0).contains(&share)),
                "seed {seed}"
            );
        }
    }
    rig.log.lock().unwrap().clone()
}

#[test]
fn they_hold_in_random_histories_which_watching_does_not_change() {
    let mut reasons = std::collections::HashSet::new();
    for seed in 0..300 {
        let log = history(seed, true);
        assert_legal(&log);
        assert_eq!(log, history(seed, false), "seed {seed}");
        reasons.extend(log.iter().map(|transition| transition.reason));
    }
    let wanted = [
        Reason::Evidence,
        Reason::ProbeFailed,
        Reason::ProbeSlow,
        Reason::ProbesSucceeded,
        Reason::HalfOpenTimeout,
    ];
    assert!(
        wanted.iter().all(|reason| reasons.contains(reason)),
        "{reasons:?}"
    );
}

#[test]
fn racing_threads_lose_no_result_and_make_no_illegal_transition() {
    let rig = Rig::new(Settings::adaptive());
    let work = |seed| {
        let mut random = Rng::with_seed(seed);
        for _ in 0..20_000 {
            rig.clock.advance(ms(5));
            let _ = rig
                .breaker
                .call(|| if random.bool() { Err(()) } else { Ok(()) });
        }
    };
    thread::scope(|scope| (0..4).for_each(|seed| _ = scope.spawn(move || work(seed))));
    let (log, totals) = (rig.log.lock().unwrap(), rig.breaker.snapshot());
    assert_legal(&log);
    assert!(log.len() > 100);
    assert_eq!(
        totals.total_successes + totals.total_failures + totals.total_rejected,
        80_000
    );
}

#[test]
fn no_gap_overflows() {
    let rig = Rig::new(Settings::adaptive());
    let ages = Duration::from_secs(u64::MAX / 8);
    assert!(
        rig.cooldowns(ages, 6)
            .iter()
            .all(|cooldown| *cooldown <= 6_000)
    );
    rig.clock.advance(Duration::MAX);
    assert_eq!(rig.until(State::Closed, Success), 3);
    assert_eq!(rig.until(State::Open, Failure), 4);
}
