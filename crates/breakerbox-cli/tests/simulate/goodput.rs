//! What the manual promises of the adaptive pipeline. The seeds are fixed, so nothing here is chance.

use fastrand::Rng;
use serde_json::Value;

use crate::support::{Folder, figure};

const PIPELINE: &str = "adaptive-pipeline";

/// Prints and returns the goodput of each scenario.
fn goodputs(report: &Value, policy: &str) -> Vec<f64> {
    let goodput = |section: &Value| {
        let goodput = figure(section, policy, "goodput");
        println!("{policy} on {}: {:.1}%", section["name"], goodput * 100.0);
        goodput
    };
    report["traffic"]
        .as_array()
        .unwrap()
        .iter()
        .map(goodput)
        .collect()
}

fn mean_and_worst(goodputs: &[f64]) -> (f64, f64) {
    let mean = goodputs.iter().sum::<f64>() / goodputs.len() as f64;
    let worst = goodputs.iter().copied().fold(f64::MAX, f64::min);
    println!("mean {:.1}%, worst {:.1}%", mean * 100.0, worst * 100.0);
    (mean, worst)
}

#[test]
fn under_overload_it_keeps_the_dependency_at_full_speed() {
    let report = Folder::new().json(&format!("overload --preset {PIPELINE}"));
    let (mean, worst) = mean_and_worst(&goodputs(&report, PIPELINE));
    assert!(mean >= 0.93);
    assert!(worst >= 0.85);
}

#[test]
fn in_health_it_stays_out_of_the_way() {
    let report = Folder::new().json(&format!("health --preset {PIPELINE}"));
    let goodputs = goodputs(&report, PIPELINE);
    // The first three have steady traffic and latency.
    assert!(mean_and_worst(&goodputs[..3]).1 >= 0.995);
    assert!(mean_and_worst(&goodputs).1 >= 0.95);
}

#[test]
fn in_outages_it_does_about_as_well_as_its_breaker_alone() {
    let ratios = [(5, 20), (100, 3), (1_000, 1)].map(|(rate, runs)| {
        let total = Folder::new().total(&format!(
            "suite --rate {rate} --runs {runs} --preset adaptive,{PIPELINE}"
        ));
        figure(&total, PIPELINE, "regret_s") / figure(&total, "adaptive", "regret_s")
    });
    println!("{ratios:.3?} times the regret");
    assert!(ratios.iter().all(|ratio| *ratio <= 1.1));
}

const OVERLOAD: [&str; 9] = [
    "surge",
    "creep",
    "lost-workers",
    "slowdown",
    "shedding",
    "thrashing",
    "cold-start",
    "stall",
    "many-clients",
];
const STEADY: [&str; 3] = ["steady", "mixed-costs", "errors"];
const CHANGING: [&str; 2] = ["traffic-steps", "latency-step"];

/// The built-in scenario of this kind, with each of its numbers drawn at random.
fn random_scenario(kind: &str, random: &mut Rng) -> String {
    let mut between = |low: f64, high: f64| low * (high / low).powf(random.f64());
    let (mut workers, time) = (between(4.0, 64.0).round(), between(5.0, 1_000.0).round());
    let (spread, errors) = (between(0.1, 1.0), between(0.001, 0.02));
    let (mut timeout, factor) = (between(8.0, 20.0), between(2.0, 6.0));
    let clients = between(2.0, 12.0).round().min(workers);
    let capacity = workers / time * 1_000.0;
    let mut rate = capacity * between(0.45, 0.7);
    let ms = |service_times: f64| format!("{:.0}ms", service_times * time);
    let length = between(400.0, 1_200.0);
    let (long, short, slower) = (ms(length), ms(length / 2.0), ms(factor.min(timeout / 2.5)));
    let over = |keys: String| format!("{{duration: {long}, {keys}}}");
    let (surge, usual) = (
        over(format!("rate: {}", capacity * factor)),
        over(String::new()),
    );
    let (top, middle) = match kind {
        "surge" => (String::new(), surge),
        "creep" => (
            String::new(),
            over(format!("end-rate: {}", capacity * between(1.3, 3.0))),
        ),
        "lost-workers" => (
            String::new(),
            over(format!("workers: {}", (workers / factor).round())),
        ),
        "slowdown" => (String::new(), over(format!("service-time: {slower}"))),
        "shedding" => (format!("queue: {:.0}", workers * between(0.5, 4.0)), surge),
        "thrashing" => (format!("thrashing: {:.3}", between(0.02, 0.15)), surge),
        "cold-start" => {
            let down = ms(between(20.0, 200.0));
            let down = format!("{{duration: {down}, failure-rate: 1, failure-latency: 1ms}}");
            let cold = over(format!(
                "service-time: {slower}, end-service-time: {time}ms"
            ));
            (String::new(), format!("{down}, {cold}"))
        }
        "stall" => {
            let stall = format!("{{duration: {}, workers: 0}}", ms(between(20.0, 100.0)));
            (format!("retries: {:.0}", between(1.0, 4.0)), stall)
        }
        "many-clients" => (format!("clients: {clients}"), surge),
        "steady" => (String::new(), usual),
        "mixed-costs" => {
            let (share, cost) = (between(0.03, 0.2), between(4.0, 15.0));
            rate /= 1.0 + share * (cost - 1.0);
            timeout *= cost / 2.0;
            (
                format!("heavy-calls: {share:.3}\nheavy-cost: {cost}"),
                usual,
            )
        }
        "errors" => (
            String::new(),
            over(format!("failure-rate: {:.3}", between(0.03, 0.2))),
        ),
        "traffic-steps" => {
            let busy = format!("{{duration: {short}, rate: {rate}}}");
            rate /= between(10.0, 50.0);
            (
                String::new(),
                format!("{busy}, {{duration: {short}}}, {busy}"),
            )
        }
        "latency-step" => {
            workers *= 10.0;
            timeout *= 2.0;
            (String::new(), over(format!("service-time: {slower}")))
        }
        _ => unreachable!("{kind}"),
    };
    format!(
        "version: 1
workers: {workers}
service-time: {time}ms
spread: {spread:.2}
failure-rate: {errors:.4}
rate: {rate}
timeout: {}
{top}
phases: [{{duration: {short}, scored: false}}, {middle}, {{duration: {short}}}]",
        ms(timeout)
    )
}

/// `DRAWS` in the environment sets how many of each kind are drawn.
fn play_random(kinds: &[&str]) -> Value {
    let draws = std::env::var("DRAWS").map_or(4, |draws| draws.parse().unwrap());
    let (mut random, mut folder, mut files) = (Rng::with_seed(1), Folder::new(), String::new());
    for index in 0..draws {
        for kind in kinds {
            let (name, text) = (
                format!("{kind}-{index}.yml"),
                random_scenario(kind, &mut random),
            );
            println!(
                "{name}: {{{}}}",
                text.replace("\n\n", "\n").replace('\n', ", ")
            );
            folder = folder.with(&name, text);
            files += &format!("{name} ");
        }
    }
    folder.json(&format!("{files} --preset {PIPELINE}"))
}

#[test]
fn on_random_overloads_it_keeps_the_dependency_at_full_speed() {
    let (mean, worst) = mean_and_worst(&goodputs(&play_random(&OVERLOAD), PIPELINE));
    assert!(mean >= 0.93);
    assert!(worst >= 0.85);
}

#[test]
fn in_random_health_it_stays_out_of_the_way() {
    let worst = |kinds| mean_and_worst(&goodputs(&play_random(kinds), PIPELINE)).1;
    let (steady, changing) = (worst(&STEADY[..]), worst(&CHANGING[..]));
    assert!(steady >= 0.995);
    assert!(changing >= 0.95);
}
