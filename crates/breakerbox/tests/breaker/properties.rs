//! Seeded random histories, on which the breaker must agree with the naive model at every step.

use std::time::Duration;

use breakerbox::{Backoff, Mode, Outcome, Settings, State, Verdict, Window};
use fastrand::Rng;

use crate::model::Model;
use crate::support::{Rig, ms};

const RATES: [f64; 6] = [0.1, 0.3, 1.0 / 3.0, 0.5, 0.75, 1.0];

fn random_window(rng: &mut Rng) -> Window {
    match rng.u8(..3) {
        0 => Window::count(rng.u32(1..25)),
        1 => Window::buckets(ms(rng.u64(1..120)), rng.u32(1..8)),
        _ => Window::fixed(ms(rng.u64(1..120))),
    }
}

fn random_settings(rng: &mut Rng, window: Window) -> Settings {
    let cooldown = Backoff::exponential(ms(rng.u64(1..20))).with_factor(rng.u8(1..3).into());
    let lease = if rng.bool() {
        ms(rng.u64(1..20))
    } else {
        Duration::MAX
    };
    let mut settings = Settings::default()
        .with_window(window)
        .with_threshold(rng.choice(RATES).unwrap())
        .with_min_requests(rng.u32(1..15))
        .with_cooldown(cooldown.with_max(ms(50)))
        .with_half_open_max(rng.u32(1..5))
        .with_verdict(if rng.bool() {
            Verdict::Rate
        } else {
            Verdict::AllSucceed
        })
        .with_probe_lease(lease)
        .with_abandoned_after(ms(rng.u64(1..30)));
    if rng.u8(..3) == 0 {
        settings = settings.with_half_open_timeout(ms(rng.u64(1..40)));
    }
    if rng.u8(..3) == 0 {
        return with_evidence(rng, settings);
    }
    match rng.u8(..6) {
        0 => settings
            .without_window()
            .with_consecutive_failures(rng.u32(1..5)),
        1 => settings.with_consecutive_failures(rng.u32(1..5)),
        2 | 3 => settings.with_slow_calls(ms(rng.u64(1..10)), rng.choice(RATES).unwrap()),
        _ => settings,
    }
}

/// The evidence rule, its verdict, or both.
fn with_evidence(rng: &mut Rng, settings: Settings) -> Settings {
    let rate = |rng: &mut Rng| rng.choice([0.2, 0.5, 0.8]).unwrap();
    let mut settings = settings
        .with_threshold(rate(rng))
        .with_evidence(rng.u32(1..7));
    if rng.u8(..4) > 0 {
        // The model does not fit cooldowns to the traffic, which leaves a constant one as it is.
        settings = settings
            .with_verdict(Verdict::Evidence)
            .with_cooldown(ms(rng.u64(1..20)));
    }
    match rng.u8(..6) {
        0 => settings.without_evidence(),
        1 => settings.with_slow_calls(ms(rng.u64(1..10)), rate(rng)),
        2 => settings,
        _ => settings.without_window(),
    }
}

fn has_window_or_streak(settings: &Settings) -> bool {
    settings.window().is_some() || settings.evidence().is_none()
}

/// Returns how often the circuit closed after probing.
fn compare_history(seed: u64) -> usize {
    let rng = &mut Rng::with_seed(seed);
    let window = random_window(rng);
    let settings = random_settings(rng, window);
    let (
        Rig {
            breaker,
            clock,
            log,
        },
        mut model,
    ) = (Rig::new(settings.clone()), Model::new(settings));
    let mut permits = Vec::new();
    let mut failure_rate = 0.1;
    // A snapshot hands waiting successes to the machine, so some histories take few.
    let watchfulness = rng.choice([0.02, 1.0]).unwrap();
    for step in 0..400 {
        let place = format!("seed {seed}, step {step}");
        let outcome = match rng.f64() {
            draw if draw < failure_rate => Outcome::Failure,
            draw if draw > 0.95 => Outcome::Ignore,
            _ => Outcome::Success,
        };
        let held = (!permits.is_empty()).then(|| rng.usize(..permits.len()));
        // The model knows nothing of a verdict that is held for the calls in flight. With a window
        // that takes more than 24 of them.
        let is_exact = has_window_or_streak(&breaker.settings());
        match (rng.u8(..100), held) {
            (0..35, _) => {
                let result = breaker.call_with(|| Ok::<_, ()>(()), |_| outcome);
                let id = model.acquire();
                assert_eq!(result.is_ok(), id.is_some(), "{place}");
                id.into_iter().for_each(|id| model.record(id, outcome));
            }
            (35..55, _) if permits.len() < 24 && (is_exact || model.state != State::Closed) => {
                let (permit, id) = (breaker.try_acquire().ok(), model.acquire());
                assert_eq!(permit.is_some(), id.is_some(), "{place}");
                permits.extend(permit.zip(id));
            }
            (55..70, Some(index)) => {
                let (permit, id) = permits.swap_remove(index);
                permit.record(outcome);
                model.record(id, outcome);
            }
            (70..73, Some(index)) => {
                permits[index].0.confirm();
                model.confirm(permits[index].1);
            }
            (73..76, Some(index)) => model.abandon(permits.swap_remove(index).1),
            (76..79, _) => assert_eq!(breaker.state(), model.catch_up(), "{place}"),
            (79..81, _) => failure_rate = rng.choice([0.0, 0.05, 0.3, 0.9]).unwrap(),
            (81, _) if rng.bool() => {
                let modes = [
                    Mode::Auto,
                    Mode::Auto,
                    Mode::ForcedOpen,
                    Mode::Disabled,
                    Mode::MetricsOnly,
                ];
                let mode = rng.choice(modes).unwrap();
                breaker.set_mode(mode);
                model.set_mode(mode);
            }
            (82, _) => {
                breaker.reset();
                model.reset();
            }
            (83, _) => {
                let window = if rng.bool() {
                    window
                } else {
                    random_window(rng)
                };
                let settings = random_settings(rng, window);
                if has_window_or_streak(&settings) || !is_exact || permits.is_empty() {
                    breaker.reconfigure(settings.clone()).unwrap();
                    model.reconfigure(settings);
                }
            }
            _ => {
                let wait = if rng.u8(..20) == 0 {
                    rng.u64(..300)
                } else {
                    rng.u64(..8)
                };
                clock.advance(ms(wait));
                model.now += wait;
            }
        }
        let transitions: Vec<_> = log.lock().unwrap().iter().map(|t| (t.from, t.to)).collect();
        assert_eq!(transitions, model.transitions, "{place}");
        if rng.f64() < watchfulness {
            let s = breaker.snapshot();
            assert_eq!((s.state, s.mode), (model.state, model.mode), "{place}");
            let counts = [s.successes, s.failures, s.slow_calls, s.slow_failures];
            assert_eq!(counts, model.counts(), "{place}");
            assert_eq!(s.evidence, model.evidence(), "{place}");
            let totals = [
                s.total_successes,
                s.total_failures,
                s.total_ignored,
                s.total_rejected,
            ];
            assert_eq!(totals, model.totals, "{place}");
        }
    }
    model
        .transitions
        .iter()
        .filter(|step| **step == (State::HalfOpen, State::Closed))
        .count()
}

#[test]
fn agrees_with_a_model_that_keeps_every_call() {
    let recoveries: usize = (0..1500).map(compare_history).sum();
    assert!(
        recoveries > 1500,
        "the histories are too tame: {recoveries} recoveries"
    );
}
