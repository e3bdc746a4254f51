//! The defaults on random traffic. The seeds are fixed, so nothing here is chance.

use serde_json::Value;

use crate::support::{Folder, figure};

fn section(arguments: &str) -> Value {
    Folder::new().json(arguments)["traffic"][0].take()
}

#[test]
fn each_fate_finds_a_policy_that_is_wrong_for_it() {
    for (traffic, wrong, right) in [
        ("random-healthy --bulkhead 1", "bulkhead of 1", "none"),
        ("random-dead --preset adaptive", "none", "adaptive"),
        (
            "random-overloaded --preset sized-bulkhead",
            "none",
            "sized-bulkhead",
        ),
    ] {
        let section = section(&format!("{traffic} --preset none --runs 4"));
        let wrong_runs = |policy| figure(&section, policy, "wrong_runs");
        assert!(wrong_runs(wrong) > wrong_runs(right), "{section:#}");
    }
}

#[test]
fn a_seed_is_the_same_run_alone_and_among_others() {
    let run = |arguments: &str, index: usize| {
        let section = section(&format!("random-dead --preset default {arguments}"));
        section["breakers"][0]["runs"][index].clone()
    };
    let mut alone = run("--seed 3 --runs 1", 0);
    let parts = alone.as_object_mut().unwrap().remove("parts").unwrap();
    assert_eq!(parts.as_array().unwrap().len(), 20);
    assert_eq!(alone, run("--seed 2 --runs 2", 1));
}

#[test]
fn options_that_would_have_no_effect_are_refused() {
    let folder = Folder::new();
    folder.assert_refuses("random outage", 2, &["apart from other traffic"]);
    folder.assert_refuses("random --rate 5", 2, &["takes no --rate"]);
    folder.assert_refuses("random --plot a.svg", 2, &["--runs 1"]);
}

/// Plays the first seeds, and checks the share that each policy gets wrong.
fn assert_mostly_right(traffic: &str, runs: u32, most_wrong: f64) {
    let section = section(&format!("{traffic} --runs {runs}"));
    for row in section["breakers"].as_array().unwrap() {
        let runs = row["runs"].as_array().unwrap();
        let wrong = Vec::from_iter(runs.iter().filter(|run| !run["fault"].is_null()));
        assert!(
            wrong.len() as f64 <= most_wrong * runs.len() as f64,
            "{}: {wrong:#?}",
            row["name"]
        );
        if traffic.starts_with("random-healthy") {
            assert!(row["most_refused_in_health"].as_f64().unwrap() <= 0.05);
        }
    }
}

#[test]
fn a_healthy_dependency_is_left_alone() {
    assert_mostly_right("random-healthy --preset default,adaptive", 12, 0.02);
    assert_mostly_right("random-healthy --preset adaptive-pipeline", 30, 0.02);
}

#[test]
fn a_dead_dependency_is_cut_off() {
    assert_mostly_right("random-dead --preset default,adaptive", 12, 0.02);
    assert_mostly_right("random-dead --preset adaptive-pipeline", 30, 0.02);
}

#[test]
fn an_overloaded_dependency_is_kept_at_full_speed() {
    assert_mostly_right("random-overloaded --preset adaptive-pipeline", 20, 0.05);
}
