//! Recent traffic and outages, on the manual clock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use breakerbox::{Breaker, Bulkhead, Clock, ManualClock, Mode, Outcome, Registry, Settings};
use breakerbox_admin::Admin;
use breakerbox_admin::internals::{Limited, show_limits};
use serde_json::{Value, json};

use crate::support::{Site, call, call_taking, dashboard_data};

const SECOND: Duration = Duration::from_secs(1);

impl Site {
    async fn data(&self, query: &str) -> Value {
        dashboard_data(&self.admin, query).await
    }

    /// A request takes the sample that is due, so the test need not wait for the thread to.
    async fn pass(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
        self.data("").await;
    }

    async fn points(&self, name: &str, range: &str) -> Value {
        let data = self.data(&format!("selected={name}&range={range}")).await;
        let mut rows = data["breakers"].as_array().unwrap().iter();
        rows.find(|row| row["name"] == name).unwrap()["chart"]["points"].clone()
    }

    /// Each one's length in seconds, cause, end, openings, and calls failed and refused.
    async fn outages(&self, name: &str) -> Value {
        let data = self.data(&format!("selected={name}")).await;
        let all = data["selected"]["outages"].as_array().unwrap().iter();
        all.map(|it| {
            let (seconds, end) = (
                it["lengthMs"].as_u64().unwrap() / 1000,
                &it["end"]["reason"],
            );
            json!([
                seconds,
                it["cause"],
                end,
                it["openings"],
                it["failed"],
                it["refused"]
            ])
        })
        .collect()
    }

    /// Trips a breaker with the default settings, and closes it after that long.
    async fn outage(&self, breaker: &Breaker, seconds: u64) {
        call(breaker, 0, 10);
        self.pass(seconds).await;
        call(breaker, 3, 0);
    }
}

#[tokio::test]
async fn an_outage_is_one_entry_with_its_start_length_cause_and_cost() {
    let site = Site::start().await;
    let orders = site.registry.get("orders");
    let began = jiff::Timestamp::now().as_millisecond();
    for _ in 0..40 {
        call(&orders, 0, 20);
        site.pass(1).await;
    }
    // Ten calls open it, and a probe fails every five seconds.
    let during = json!([[40, "failure rate", null, 1, 17, 783]]);
    assert_eq!(site.outages("orders").await, during);
    call(&orders, 20, 0);
    site.pass(60).await;

    let after = json!([[40, "failure rate", "probes succeeded", 1, 17, 783]]);
    assert_eq!(site.outages("orders").await, after);
    let data = site.data("").await;
    let entry = &data["outages"]["entries"][0];
    assert_eq!(entry["end"]["agoMs"], 60_000);
    let at = entry["at"].as_i64().unwrap();
    assert!((began..=jiff::Timestamp::now().as_millisecond()).contains(&at));
    let points = &data["chart"]["points"];
    assert_eq!(points.as_array().unwrap().len(), 100);
    assert_eq!(points[0], json!([0.0, 10.0, 10.0]));
    assert_eq!(points[39], json!([0.0, 0.0, 20.0]));
}

#[tokio::test]
async fn an_outage_by_evidence_has_the_failures_that_were_evidence_and_no_older_ones() {
    let site = Site::start().await;
    let search = site.registry.configure("search", Settings::adaptive());
    let search = search.unwrap();
    for _ in 0..5 {
        call(&search, 0, 1);
        call(&search, 100, 0);
        site.pass(1).await;
    }
    while search.snapshot().retry_after.is_none() {
        call(&search, 1, 3);
    }
    site.pass(1).await;
    let failed = search.snapshot().total_failures - 5;
    assert!(failed > 6);
    assert_eq!(site.outages("search").await[0][4], failed);
}

#[tokio::test]
async fn an_outage_starts_with_the_failures_and_not_with_the_opening() {
    let site = Site::start().await;
    let orders = site.registry.get("orders");
    for (seconds, good, bad) in [(30, 19, 1), (40, 0, 20)] {
        for _ in 0..seconds {
            call(&orders, good, bad);
            site.pass(1).await;
        }
    }
    let data = site.data("").await;
    assert_eq!(data["breakers"][0]["sinceMs"], 36_000);
    assert_eq!(data["outages"]["entries"][0]["lengthMs"], 40_000);
}

#[tokio::test]
async fn a_hang_is_seen_while_it_lasts_and_its_outage_has_every_call_that_timed_out() {
    let site = Site::start_with(Registry::builder().timed(true), |admin| admin).await;
    let orders = site.registry.get("orders");
    // A stream that outlasts it all is no sign of trouble.
    let _stream = orders.try_acquire().unwrap();
    site.pass(1).await;
    site.pass(100).await;
    assert!(site.data("").await["breakers"][0]["silence"].is_null());

    // For 33 s calls hang, each until its timeout of 30 s.
    let mut waiting = std::collections::VecDeque::new();
    for second in 0..70 {
        while waiting.front().is_some_and(|(due, _)| *due == second) {
            let (_, permit): (_, breakerbox::Permit<'_>) = waiting.pop_front().unwrap();
            permit.record(Outcome::Failure);
        }
        if second < 33 {
            let admitted = (0..10).filter_map(|_| orders.try_acquire().ok());
            waiting.extend(admitted.map(|permit| (second + 30, permit)));
        } else {
            call(&orders, 100, 0);
        }
        site.pass(1).await;
        if second == 14 {
            let silence = json!({"ms": 15_000, "waiting": 151});
            assert_eq!(site.data("").await["breakers"][0]["silence"], silence);
        }
    }
    // Failures that come later are not the outage's.
    call(&orders, 100, 1);
    site.pass(1).await;
    let refused = orders.snapshot().total_rejected;
    let expected = json!([[37, "failure rate", "probes succeeded", 1, 320, refused]]);
    assert_eq!(site.outages("orders").await, expected);
}

#[tokio::test]
async fn calls_that_usually_take_long_are_no_silence_until_they_take_twice_that() {
    let site = Site::start_with(Registry::builder().timed(true), |admin| admin).await;
    let polls = site.registry.get("polls");
    call_taking(&polls, &site.clock, 30_000, Ok(()));
    site.pass(1).await;
    let _waiting = polls.try_acquire().unwrap();
    // The estimate rounds 30 s up to 32.8 s.
    for (seconds, silence) in [(65, Value::Null), (1, json!({"ms": 66_000, "waiting": 1}))] {
        site.pass(seconds).await;
        assert_eq!(site.data("").await["breakers"][0]["silence"], silence);
    }
}

#[tokio::test]
async fn a_disabled_breakers_uncounted_answers_are_no_silence() {
    let site = Site::start_with(Registry::builder().timed(true), |admin| admin).await;
    let orders = site.registry.get("orders");
    orders.set_mode(Mode::Disabled);
    site.pass(1).await;
    let _waiting = orders.try_acquire().unwrap();
    call(&orders, 100, 0);
    site.pass(10).await;
    assert!(site.data("").await["breakers"][0]["silence"].is_null());
}

#[tokio::test]
async fn an_outage_has_the_refusals_of_the_limit_from_its_start_to_its_end() {
    let site = Site::start().await;
    let orders = site.registry.get("orders");
    let (slots, count) = (Bulkhead::new(8).unwrap(), Arc::new(AtomicU64::new(100)));
    let refused = Arc::clone(&count);
    show_limits(&site.admin, move || {
        let (slots, refusals) = (slots.clone(), refused.load(Relaxed));
        [("orders".into(), Limited { slots, refusals })].into()
    });
    site.pass(1).await;
    for (good, bad, refusals, seconds) in
        [(0, 0, 30, 20), (0, 12, 7, 5), (3, 0, 0, 1), (9, 0, 50, 1)]
    {
        call(&orders, good, bad);
        count.fetch_add(refusals, Relaxed);
        site.pass(seconds).await;
    }
    let expected = json!([[25, "failure rate", "probes succeeded", 1, 10, 39]]);
    assert_eq!(site.outages("orders").await, expected);
}

#[tokio::test]
async fn the_bars_add_up_to_the_calls_after_a_late_sample() {
    let site = Site::start().await;
    let orders = site.registry.get("orders");
    call(&orders, 6, 0);
    site.clock.advance(Duration::from_millis(2990));
    site.pass(0).await;
    call(&orders, 30, 0);
    site.clock.advance(Duration::from_millis(10));
    let expected = json!([[3.0, 0.0, 0.0], [3.0, 0.0, 0.0], [30.0, 0.0, 0.0]]);
    assert_eq!(site.points("orders", "").await, expected);
}

#[tokio::test]
async fn a_quick_relapse_is_the_same_outage() {
    let site = Site::start().await;
    let orders = site.registry.get("orders");
    site.outage(&orders, 5).await;
    site.pass(10).await;
    call(&orders, 0, 12);
    site.pass(2).await;
    assert_eq!(site.data("").await["breakers"][0]["sinceMs"], 2000);
    site.pass(3).await;
    call(&orders, 3, 0);
    site.pass(11).await;
    site.outage(&orders, 6).await;
    let expected = json!([
        [6, "failure rate", "probes succeeded", 1, 10, 0],
        [20, "failure rate", "probes succeeded", 2, 20, 2]
    ]);
    assert_eq!(site.outages("orders").await, expected);
}

#[tokio::test]
async fn a_flapping_breaker_takes_three_lines_of_the_list_with_its_longest_outage() {
    let site = Site::start().await;
    let flapping = site.registry.get("flapping");
    site.outage(&site.registry.get("Quiet"), 7).await;
    site.outage(&flapping, 40).await;
    for _ in 0..100 {
        site.pass(20).await;
        site.outage(&flapping, 5).await;
    }
    let listed = async |query| {
        let list = &site.data(query).await["outages"];
        let entries = list["entries"].as_array().unwrap().iter();
        let entries = entries.map(|it| json!([it["name"], it["lengthMs"]]));
        json!([entries.collect::<Value>(), list["omitted"]])
    };
    let (short, quiet) = (json!(["flapping", 5000]), json!(["Quiet", 7000]));
    let expected = json!([[short, short, ["flapping", 40_000], quiet], 17]);
    assert_eq!(listed("").await, expected);
    assert_eq!(listed("filter=qUI").await, json!([[quiet], 0]));

    for index in 0..60 {
        site.outage(&site.registry.get(&index.to_string()), 5).await;
    }
    let entries = &listed("").await[0];
    assert_eq!([&entries[48], &entries[49]], [&expected[0][2], &quiet]);
}

#[tokio::test]
async fn an_outage_ends_by_an_order_or_with_its_breaker() {
    let site = Site::start().await;
    let [forced, disabled, removed] =
        ["forced", "disabled", "removed"].map(|name| site.registry.get(name));
    forced.set_mode(Mode::ForcedOpen);
    for breaker in [&forced, &disabled, &removed] {
        call(breaker, 0, 12);
    }
    site.pass(3).await;
    forced.reset();
    disabled.set_mode(Mode::Disabled);
    site.registry.remove("removed");
    call(&site.registry.get("removed"), 5, 0);
    site.pass(1).await;
    site.pass(60).await;
    for (name, expected) in [
        ("forced", json!([3, "forced open", "reset", 1, 0, 12])),
        (
            "disabled",
            json!([3, "failure rate", "mode changed", 1, 10, 2]),
        ),
        (
            "removed",
            json!([4, "failure rate", "breaker removed", 1, 10, 2]),
        ),
    ] {
        assert_eq!(site.outages(name).await, json!([expected]));
    }
}

#[tokio::test]
async fn what_came_before_the_service_is_no_traffic_but_an_open_circuit_is_an_outage() {
    let mut site = Site::start().await;
    call(&site.registry.get("orders"), 0, 500);
    site.clock.advance(3 * SECOND);
    site.admin = Admin::builder(site.registry.clone()).build().unwrap();
    site.pass(1).await;
    assert_eq!(site.points("orders", "").await, json!([[0.0, 0.0, 0.0]]));
    let expected = json!([[4, "failure rate", null, 1, 10, 0]]);
    assert_eq!(site.outages("orders").await, expected);
}

#[tokio::test]
async fn charts_hold_three_minutes_by_the_second_and_an_hour_by_the_minute() {
    let site = Site::start().await;
    site.pass(30).await;
    let orders = site.registry.get("orders");
    for minute in 1..=70 {
        call(&orders, minute * 60, 0);
        site.pass(60).await;
        if minute == 1 {
            let both_halves = json!([[1.0, 0.0, 0.0], [1.0, 0.0, 0.0]]);
            assert_eq!(site.points("orders", "hour").await, both_halves);
        }
    }
    let successes = async |range| -> Vec<f64> {
        let points = site.points("orders", range).await;
        let points = points.as_array().unwrap().iter();
        points.map(|point| point[0].as_f64().unwrap()).collect()
    };
    assert_eq!(
        successes("").await,
        [[68.0; 60], [69.0; 60], [70.0; 60]].concat()
    );
    let minutes = (11..70).map(|minute| f64::from(minute) + 0.5).chain([70.0]);
    assert_eq!(successes("hour").await, Vec::from_iter(minutes));
    site.pass(365 * 86_400).await;
    assert_eq!(successes("hour").await, [0.0; 60]);
}

#[tokio::test]
async fn a_disabled_breakers_seconds_are_not_counted_as_seconds_without_failures() {
    let site = Site::start().await;
    let orders = site.registry.get("orders");
    call(&orders, 0, 6);
    orders.set_mode(Mode::Disabled);
    site.pass(1).await;
    call(&orders, 0, 50);
    site.pass(1).await;
    let expected = json!([[0.0, 6.0, 0.0], [null, null, 0.0]]);
    assert_eq!(site.points("orders", "").await, expected);
    assert_eq!(site.data("").await["chart"]["points"], expected);
    assert_eq!(
        site.points("orders", "hour").await,
        json!([[0.0, 3.0, 0.0]])
    );
}

#[tokio::test]
async fn a_limits_refusals_are_charted_and_a_fixed_one_is_limiting_only_while_it_refuses() {
    let site = Site::start().await;
    site.registry.get("orders");
    let (slots, count) = (
        Bulkhead::builder(8).build().unwrap(),
        Arc::new(AtomicU64::new(100)),
    );
    let refused = Arc::clone(&count);
    show_limits(&site.admin, move || {
        let (slots, refusals) = (slots.clone(), refused.load(Relaxed));
        [("orders".into(), Limited { slots, refusals })].into()
    });
    for (refusals, seconds, is_limiting) in [(100, 1, false), (130, 1, true), (7, 5, false)] {
        count.store(refusals, Relaxed);
        site.pass(seconds).await;
        assert_eq!(
            site.data("").await["breakers"][0]["limit"],
            json!({"calls": 8, "inFlight": 0, "refusals": refusals, "isLimiting": is_limiting})
        );
    }
    let points = site.points("orders", "").await;
    assert_eq!(
        [&points[0][2], &points[1][2], &points[2][2]],
        [0.0, 30.0, 0.0]
    );
}

#[tokio::test]
async fn only_the_charts_that_are_asked_for_are_sent() {
    let site = Site::start().await;
    site.registry.get("a");
    site.registry.get("b");
    let key = site.data("").await["breakers"][1]["key"].clone();
    let rows = &site.data(&format!("charts=x..-1.{key}")).await["breakers"];
    assert!(rows[0]["chart"].is_null() && rows[1]["chart"].is_object());
}

#[test]
fn it_samples_with_no_viewer_and_no_runtime_and_leaves_nothing_behind() {
    let clock = Arc::new(ManualClock::new());
    let registry = Registry::builder()
        .clock(Arc::clone(&clock))
        .build()
        .unwrap();
    let admin = Admin::builder(registry.clone()).build().unwrap();
    // Each sample asks for the limits, which shows that it is being taken.
    let (sampling, samples) = mpsc::channel();
    let sample_clock = Arc::clone(&clock);
    show_limits(&admin, move || {
        _ = sampling.send(sample_clock.now());
        [].into()
    });
    call(&registry.get("orders"), 7, 0);
    for second in 1..=2 {
        clock.advance(SECOND);
        assert_eq!(samples.recv_timeout(120 * SECOND), Ok(second * SECOND));
    }

    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let data = runtime.block_on(dashboard_data(&admin, ""));
    assert_eq!(
        data["chart"]["points"],
        json!([[7.0, 0.0, 0.0], [0.0, 0.0, 0.0]])
    );
    drop((runtime, admin, registry));
    assert_eq!(Arc::strong_count(&clock), 1, "a thread or listener is left");
}
