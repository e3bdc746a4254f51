use crate::support::{Folder, assert_near, figure};

fn scenario(body: &str) -> Folder {
    Folder::new().with("s.yml", format!("version: 1\n{body}"))
}

#[test]
fn with_no_breaker_each_scenario_costs_its_trouble() {
    let report = Folder::new().json("suite --preset none");
    let expected = [
        ("outage", 160.0, 1.0, 60.0),
        ("hang", 160.0, 1.0, 60.0),
        ("restart", 163.0, 3.0, 9.0),
        ("blips", 180.1, 9.0, 0.9),
        ("brownout", 160.0, 1.0, 30.0),
        ("noisy", 220.0, 0.0, 0.0),
        ("flapping", 188.0, 6.0, 48.0),
    ];
    for (index, (name, duration, troubles, regret)) in expected.into_iter().enumerate() {
        let section = &report["traffic"][index];
        assert_eq!(section["name"], name);
        assert_eq!(
            (section["duration_s"].as_f64(), section["troubles"].as_f64()),
            (Some(duration), Some(troubles))
        );
        assert_near(section["calls"].as_f64().unwrap(), 100.0 * duration, 500.0);
        assert_near(
            figure(section, "none", "regret_s"),
            regret,
            0.4 * f64::sqrt(regret),
        );
    }
}

#[test]
fn the_figures_of_a_known_case_are_right() {
    let folder = scenario(
        "rate: 2000\nfailure-rate: 0\nphases:\n- duration: 20s\n- {duration: 7s, failure-rate: 1}\n- duration: 10s",
    );
    let total = folder.total("s.yml --preset default");
    // Half of the window has failed after 5 s, and the cooldown ends 3 s after the trouble.
    for (field, expected, tolerance) in [
        ("time_to_open_s", 5.0, 0.15),
        ("time_to_recover_s", 3.0, 0.2),
        ("time_not_closed_s", 5.0, 0.03),
        ("openings", 1.0, 0.0),
        ("failed_let_through", 10_000.0, 400.0),
        ("failed_refused", 4_000.0, 400.0),
        ("good_refused", 6_000.0, 400.0),
        ("troubles_caught", 1.0, 0.0),
        ("troubles_not_recovered", 0.0, 0.0),
    ] {
        assert_near(figure(&total, "default", field), expected, tolerance);
    }
    let mistakes =
        figure(&total, "default", "failed_let_through") + figure(&total, "default", "good_refused");
    assert_near(
        figure(&total, "default", "regret_s"),
        mistakes / 2_000.0,
        1e-6,
    );
}

#[test]
fn troubles_that_were_missed_or_outlasted_are_counted_apart() {
    let report = Folder::new().json("blips flapping --preset resilience4j");
    let (blips, flapping) = (&report["traffic"][0], &report["traffic"][1]);
    assert_eq!(figure(blips, "resilience4j", "troubles_caught"), 0.0);
    assert!(blips["breakers"][0]["time_to_open_s"].is_null());
    assert_eq!(figure(flapping, "resilience4j", "troubles_caught"), 6.0);
    assert_eq!(
        figure(flapping, "resilience4j", "troubles_not_recovered"),
        4.0
    );
}

#[test]
fn slow_failures_are_seen_later() {
    let report = Folder::new().json("outage hang --preset resilience4j");
    let to_open =
        |index: usize| figure(&report["traffic"][index], "resilience4j", "time_to_open_s");
    assert_near(to_open(1) - to_open(0), 0.99, 0.02);
}

#[test]
fn the_break_even_rate_decides_what_is_trouble() {
    let total = Folder::new().total("noisy --preset none --break-even 20%");
    assert_eq!(total["troubles"], 1.0);
    assert_near(figure(&total, "none", "regret_s"), 120.0 * 0.05 / 0.8, 0.3);
}

#[test]
fn a_file_can_say_what_a_built_in_scenario_does() {
    let folder = scenario(
        "phases:
  - duration: 30s
  - repeat: 5
    phases:
      - {duration: 8s, failure-rate: 100%}
      - duration: 8000ms
  - {duration: PT8S, failureRate: 1}
  - duration: 1m10s",
    );
    assert_eq!(
        folder.total("s.yml --rate 20"),
        folder.total("flapping --rate 20")
    );
}

#[test]
fn rates_of_phases_keep_their_proportion_and_may_be_zero() {
    let folder = scenario(
        "rate: 10\nphases: [{duration: 10s}, {duration: 1h, rate: 0}, {duration: 10s, rate: 30/s}]",
    );
    let total = folder.total("s.yml --rate 100 --preset none");
    assert_near(total["calls"].as_f64().unwrap(), 4_000.0, 200.0);
    assert_eq!(figure(&total, "none", "regret_s"), 0.0);
}

#[test]
fn the_seed_decides_everything_and_runs_take_the_next_seeds() {
    let folder = Folder::new();
    let with = |options: &str| folder.total(&format!("outage --rate 20 {options}"));
    let (seven, eight, both) = (
        with("--seed 7"),
        with("--seed 8"),
        with("--seed 7 --runs 2"),
    );
    assert_eq!(seven, with("--seed 7"));
    assert_ne!(seven, eight);
    let regret = |total| figure(total, "adaptive", "regret_s");
    assert_near(regret(&both), (regret(&seven) + regret(&eight)) / 2.0, 1e-9);
    assert_eq!(regret(&with("--seed 7 --preset adaptive")), regret(&seven));
}

#[test]
fn mistakes_in_a_file_are_named_with_their_line() {
    for (body, words) in [
        (
            "phases:\n- duration: soon",
            &["s.yml:3", "not a duration"][..],
        ),
        (
            "phases:\n- duration: 1s\n  failure-rate: 50",
            &["s.yml:4", "not a share"],
        ),
        (
            "phases:\n- duration: 1s\n  failure-rte: 1",
            &["s.yml:4", "failure-rate"],
        ),
        ("phases:\n- duration: 30", &["s.yml:3", "30s or 30ms"]),
        (
            "phases:\n- duration: 1s\n  failure-rate:",
            &["s.yml:4", "no value"],
        ),
        (
            "rate: 1.000\nphases:\n- duration: 1s",
            &["s.yml:2", "thousands"],
        ),
        ("phases:\n- rate: 5", &["s.yml:3", "no duration"]),
        ("phases:\n- duration: 0s", &["s.yml:3", "above zero"]),
        (
            "rate: -1\nphases:\n- duration: 1s",
            &["s.yml:2", "not a rate"],
        ),
        (
            "phases:\n- duration: 1s\n  phases: [{duration: 1s}]",
            &["s.yml:3", "unknown key"],
        ),
        (
            "phases:\n- phases:\n  - {duration: 1s, repeat: 2}",
            &["s.yml:4", "unknown key"],
        ),
        ("rate: 5", &["no phases"]),
        ("phases: [{duration: 3000d, repeat: 2}]", &["10 years"]),
        (
            "phases: [{duration: 1ms, repeat: 4000000000}]",
            &["10,000,000 phases"],
        ),
        (
            "phases: [{duration: 1d, rate: 1000000}]",
            &["10,000,000,000 calls"],
        ),
        (
            "phases: [{duration: 1s, rate: 2000000, latency: 1h}]",
            &["in flight"],
        ),
    ] {
        scenario(body).assert_refuses("s.yml --preset none", 1, words);
    }
    Folder::new()
        .with("s.yml", "version: 2\nsteps: []")
        .assert_refuses("s.yml", 1, &["s.yml:1", "upgrade"]);
    Folder::new()
        .with("s.yml", "server: {port: 80}")
        .assert_refuses("s.yml", 1, &["version: 1", "--config"]);
    Folder::new().assert_refuses("missing.yml", 1, &["missing.yml", "cannot be read"]);
}

#[test]
fn wrong_calls_exit_with_two() {
    let folder = Folder::new().with("calls.csv", "time,status\n1,200");
    for (arguments, words) in [
        ("outgae", "outage, hang"),
        ("--preset fast", "adaptive"),
        ("--rate 0", "above 0"),
        ("--rate NaN", "above 0"),
        ("--runs 0", "--runs"),
        ("--plot all.svg", "one scenario"),
        ("outage --plot calls.csv", ".svg"),
        ("outage --breaker orders", "--config"),
        ("outage --time-unit ms", "no log"),
        ("calls.csv --rate 5", "for scenarios"),
        ("calls.csv --failure-statuses 599-500", "not a status"),
    ] {
        folder.assert_refuses(arguments, 2, &[words]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn memory_does_not_grow_with_the_length_of_a_run() {
    use std::io::Write;
    use std::process::Stdio;

    let peak_kilobytes = |seconds: u32| {
        let folder = scenario(&format!(
            "rate: 1000\nphases: [{{duration: {seconds}s, failure-rate: 0.4}}]"
        ));
        let mut command = folder.command("s.yml - --preset adaptive");
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        // More than a pipe holds, so the scenario is over when this returns, and the process is not.
        let log = format!("time,status,path\n1,200,{}", "x".repeat(2 << 20));
        child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(log.as_bytes())
            .unwrap();
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        assert!(child.wait().unwrap().success());
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap();
        peak.trim_end_matches("kB").trim().parse::<f64>().unwrap()
    };
    assert_near(peak_kilobytes(1_000), peak_kilobytes(1), 8_000.0);
}
