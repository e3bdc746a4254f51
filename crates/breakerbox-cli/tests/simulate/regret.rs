//! What the manual promises of the adaptive preset. The seeds are fixed, so nothing here is chance.

use crate::support::{Folder, assert_near, figure};

const TUNED: &str = include_str!("tuned.yml");

/// The adaptive preset's regret on the suite, as shares of the best other preset's and the tuned one's.
fn shares(rate: u32, runs: u32) -> (f64, f64) {
    let folder = Folder::new().with("tuned.yml", TUNED);
    let presets = "default,hystrix,resilience4j,adaptive";
    let total = folder.total(&format!(
        "suite --rate {rate} --runs {runs} --preset {presets} --config tuned.yml"
    ));
    let regret = |breaker| figure(&total, breaker, "regret_s");
    let best_preset = regret("default")
        .min(regret("hystrix"))
        .min(regret("resilience4j"));
    (
        regret("adaptive") / best_preset,
        regret("adaptive") / regret("tuned"),
    )
}

#[test]
fn at_five_calls_a_second_it_is_no_worse_than_any() {
    let (of_preset, of_tuned) = shares(5, 20);
    assert!(
        of_preset <= 1.0 && of_tuned <= 1.0,
        "{of_preset}, {of_tuned}"
    );
}

#[test]
fn at_a_hundred_it_loses_a_sixth_of_the_best_preset() {
    let (of_preset, of_tuned) = shares(100, 10);
    assert!(
        of_preset <= 1.0 / 6.0 && of_tuned <= 0.7,
        "{of_preset}, {of_tuned}"
    );
}

#[test]
fn at_a_thousand_it_loses_a_sixth_of_the_best_preset() {
    let (of_preset, of_tuned) = shares(1_000, 1);
    assert!(
        of_preset <= 1.0 / 6.0 && of_tuned <= 0.7,
        "{of_preset}, {of_tuned}"
    );
}

/// A rate from 2 to 1,000 a second, a latency, and one kind of trouble, which may come several times.
fn random_scenario(random: &mut fastrand::Rng) -> String {
    let mut between = |low: f64, high: f64| low * (high / low).powf(random.f64());
    let (rate, latency) = (between(2.0, 1_000.0), between(1.0, 500.0).round());
    let failure_latency = between(1.0, 3_000.0).round();
    let (usual, unusual) = (between(0.001, 0.1), between(0.2, 2.0).min(1.0));
    let (trouble, pause) = (
        between(50.0, 60_000.0).round(),
        between(2_000.0, 30_000.0).round(),
    );
    let repeat = (60_000.0 / (trouble + pause)).ceil();
    format!(
        "version: 1
rate: {rate}
latency: {latency}ms
failure-rate: {usual}
phases:
  - duration: 20s
  - repeat: {repeat}
    phases:
      - {{duration: {trouble}ms, failure-rate: {unusual}, failure-latency: {failure_latency}ms}}
      - duration: {pause}ms
  - duration: 60s"
    )
}

#[test]
fn on_random_scenarios_it_loses_least_in_all() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut folder, mut files) = (Folder::new().with("tuned.yml", TUNED), String::new());
    for index in 0..100 {
        folder = folder.with(&format!("{index}.yml"), random_scenario(&mut random));
        files += &format!("{index}.yml ");
    }
    let report = folder.json(&format!("{files} --config tuned.yml"));
    let regret = |section, breaker| figure(section, breaker, "regret_s");
    for other in ["none", "default", "hystrix", "resilience4j", "tuned"] {
        let sections = report["traffic"].as_array().unwrap().iter();
        let leads: Vec<_> = sections
            .map(|one| regret(one, other) - regret(one, "adaptive"))
            .collect();
        let wins = leads.iter().filter(|lead| **lead > 1.0).count();
        let losses = leads.iter().filter(|lead| **lead < -1.0).count();
        let (own, others) = (
            regret(&report["total"], "adaptive"),
            regret(&report["total"], other),
        );
        println!(
            "{own:.0} s against {other}'s {others:.0} s; a second better in {wins}, worse in {losses}"
        );
        assert!(own < others && wins > losses, "{other}");
    }
}

#[test]
fn false_alarms_come_as_often_as_the_formula_says() {
    for p in [0.35, 0.4_f64] {
        // Under this verdict the sum starts from zero after each opening, as in the formula.
        let folder = Folder::new().with("s.yml", format!("version: 1\nrate: 1\nfailure-rate: {p}\nphases: [{{duration: 5d}}]"))
            .with("app.yml", "breakerbox.breakers.bare: {preset: adaptive, verdict: all-succeed, cooldown: 1ms, half-open-max: 1}");
        let total = folder.total("s.yml --preset none --config app.yml");
        let calls = total["calls"].as_f64().unwrap() / figure(&total, "bare", "openings");
        let q = 1.0 - p;
        let expected = (((q / p).powi(8) - 1.0) * q / (q - p) - 8.0) / (q - p);
        assert_near(calls / expected, 1.0, 0.15);
    }
}
