//! What the manual promises of the adaptive pipeline. The seeds are fixed, so nothing here is chance.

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
    assert!(mean >= 0.95);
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
