//! The model of a dependency with workers, against what queueing theory and arithmetic say of it.

use serde_json::Value;

use crate::support::{Folder, assert_near, figure};

fn scenario(keys: &str) -> Folder {
    Folder::new().with(
        "s.yml",
        format!("{{version: 1, failure-rate: 0, latency: 0s, {keys}}}"),
    )
}

fn unguarded(keys: &str) -> impl Fn(&str) -> f64 + use<> {
    let total = scenario(keys).total("s.yml --preset none");
    move |field| {
        total[field]
            .as_f64()
            .unwrap_or_else(|| figure(&total, "none", field))
    }
}

#[test]
fn with_no_queue_the_share_turned_away_is_erlangs() {
    let expected = (1..=5).fold(1.0, |lost, n| 4.0 * lost / (f64::from(n) + 4.0 * lost));
    let keys = "workers: 5, service-time: 10ms, rate: 400, phases: [{duration: 100s}]";
    let none = unguarded(&format!("{keys}, queue: 0"));
    assert_near(none("failed_let_through") / none("calls"), expected, 0.01);
    assert_near(none("goodput"), 1.0 - expected, 0.01);

    let total = scenario(keys).total("s.yml --preset none --bulkhead 5");
    assert_near(
        figure(&total, "bulkhead of 5", "good_refused") / none("calls"),
        expected,
        0.01,
    );
    assert_near(figure(&total, "none", "goodput"), 1.0, 0.005);
}

#[test]
fn service_times_have_the_spread_and_the_heavy_calls_that_are_asked_for() {
    let keys = "workers: 999, service-time: 1s, timeout: 1m, phases: [{duration: 200s}]";
    let varied = unguarded(keys);
    // The quantiles of a log-normal with a mean of 1 and a deviation of 0.5.
    assert_near(varied("latency_p50_s"), 0.894, 0.02);
    assert_near(varied("latency_p99_s"), 2.684, 0.1);
    let heavy = unguarded(&format!(
        "{keys}, spread: 0, heavy-calls: 5%, heavy-cost: 4"
    ));
    assert_near(heavy("latency_p50_s"), 1.0, 0.01);
    assert_near(heavy("latency_p99_s"), 4.0, 0.04);
}

#[test]
fn work_is_done_for_callers_who_have_left() {
    // The backlog of 10 s at twice the capacity takes 20 s to clear at half of it.
    let none = unguarded(
        "workers: 1, service-time: 10ms, phases:
         [{duration: 10s, rate: 200, scored: false}, {duration: 40s, rate: 50}]",
    );
    assert_near(none("goodput"), 0.5, 0.08);
    assert_eq!(none("duration_s"), 40.0);
    assert!(none("latency_p99_s") <= 0.101);
}

#[test]
fn thrashing_slows_the_work_by_the_length_of_the_queue() {
    let keys = "workers: 2, queue: 11, timeout: 1s, rate: 4000, phases: [{duration: 10s}]";
    assert_near(unguarded(keys)("goodput"), 1.0, 0.04);
    assert_near(
        unguarded(&format!("{keys}, thrashing: 20%"))("goodput"),
        0.5,
        0.03,
    );
}

#[test]
fn errors_that_load_does_not_cause_cost_no_goodput() {
    let none = unguarded("workers: 9, retries: 2, phases: [{duration: 50s, failure-rate: 30%}]");
    assert_eq!(none("goodput"), 1.0);
    assert_near(none("failed_calls") / none("calls"), 0.3, 0.02);
}

#[test]
fn a_retry_outlasts_a_stall() {
    let keys =
        "workers: 99, timeout: 1s, phases: [{duration: 2s, workers: 0}, {duration: 1s, rate: 0}]";
    let (once, twice) = (unguarded(keys), unguarded(&format!("{keys}, retries: 2")));
    assert_near(once("good_replies") / once("calls"), 0.5, 0.1);
    assert_eq!(twice("good_replies"), twice("calls"));
    assert_near(twice("latency_p99_s"), 2.0, 0.1);
}

#[test]
fn each_client_has_policies_of_its_own() {
    let folder = scenario("workers: 8, clients: 4, rate: 8000, phases: [{duration: 3s}]");
    let total = folder.total("s.yml --preset none --bulkhead 1");
    assert_near(figure(&total, "bulkhead of 1", "goodput"), 0.5, 0.05);
}

#[test]
fn a_phase_can_change_evenly() {
    let none = unguarded(
        "workers: 99, spread: 0, phases: [{duration: 50s, rate: 0, end-rate: 400, end-service-time: 50ms}]",
    );
    assert_near(none("calls"), 10_000.0, 300.0);
    assert_near(none("latency_p50_s"), 0.01 + 0.04 * 0.5_f64.sqrt(), 0.001);
}

#[test]
fn the_total_weighs_scenarios_alike() {
    let report = Folder::new().json("few-calls steady --preset none");
    let goodput = |section: &Value| figure(section, "none", "goodput");
    let (few, steady) = (
        goodput(&report["traffic"][0]),
        goodput(&report["traffic"][1]),
    );
    assert_near(goodput(&report["total"]), (few + steady) / 2.0, 1e-9);
}

#[test]
fn the_plot_shows_a_limit_while_there_is_one() {
    let folder =
        scenario("workers: 4, rate: 200, phases: [{duration: 10s}, {duration: 10s, rate: 1600}]");
    folder.text("s.yml --preset none,adaptive-pipeline --plot out.svg");
    let text = folder.read("out.svg");
    let svg = roxmltree::Document::parse(&text).unwrap();
    let starts = |title| {
        let titles = svg
            .descendants()
            .filter(|it| it.has_tag_name("title") && it.text() == Some(title));
        let paths = titles.map(|it| it.parent().unwrap().attribute("d").unwrap());
        let edges = paths.map(|path| path[1..].split(' ').next().unwrap().parse::<f64>().unwrap());
        Vec::from_iter(edges.map(|x| ((x - 70.0) * 0.02).round()))
    };
    assert_eq!(
        (starts("capacity"), starts("limit")),
        (vec![0.0], vec![10.0])
    );
}

#[test]
fn mistakes_are_named() {
    for (keys, words) in [
        ("timeout: 1s", "needs \"workers\""),
        ("workers: -1", "from 0 to 1000000"),
        ("workers: 1, clients: 0", "from 1 to 1000"),
        ("workers: 1, retries: 11", "from 0 to 10"),
        ("workers: 1, service-time: 0s", "above zero"),
        ("workers: 1, queue: long", "or unlimited"),
        ("workers: 1, spread: NaN", "from 0 to 1000"),
        ("workers: 1, heavy-cost: 0", "from 1 to 1000"),
        ("workers: 0, rate: 2000000, timeout: 1h", "in flight"),
    ] {
        let folder = scenario(&format!("{keys}, phases: [{{duration: 1s}}]"));
        folder.assert_refuses("s.yml --preset none", 1, &[words]);
    }
    for (arguments, words) in [
        ("surge outage", "apart"),
        ("surge --break-even 0.3", "regret"),
        ("outage --preset sized-bulkhead", "--bulkhead"),
        ("surge --bulkhead 0", "--bulkhead"),
    ] {
        Folder::new().assert_refuses(arguments, 2, &[words]);
    }
}

#[test]
fn what_describes_the_callers_is_refused_in_a_phase() {
    for (top, phase, words) in [
        (
            "workers: 5",
            "{duration: 1s, timeout: 1s}",
            "move it to the top",
        ),
        (
            "workers: 5",
            "{retries: 1, phases: [{duration: 1s}]}",
            "move it to the top",
        ),
        (
            "rate: 5",
            "{duration: 1s, timeout: 1s}",
            "and belongs there too",
        ),
    ] {
        Folder::new()
            .with("s.yml", format!("version: 1\n{top}\nphases: [{phase}]"))
            .assert_refuses("s.yml", 1, &["s.yml:3", words]);
    }
}
