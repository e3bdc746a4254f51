//! Recent traffic, states and outages, on the manual clock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use breakerbox::internals::describe::Fields;
use breakerbox::{Breaker, Clock, ManualClock, Mode, Outcome, Pipeline, Registry};
use breakerbox_admin::Admin;
use breakerbox_admin::internals::{BreakerReading, Counter, RouteSource, StatusUnit, Totals};
use serde_json::{Value, json};

use crate::support::{Site, call, call_taking, status};

const SECOND: Duration = Duration::from_secs(1);
const TRIPPED: &str =
    "The call ended in an error; the circuit opened because too many calls failed";

impl Site {
    async fn selected(&self, name: &str, range: &str) -> Value {
        self.status(&format!("route={name}&range={range}")).await["page"]["selected"].take()
    }

    async fn points(&self, name: &str, range: &str) -> Value {
        self.selected(name, range).await["route"]["chart"]["points"].take()
    }

    /// These fields of each outage, the latest first.
    async fn outages(&self, name: &str, fields: &[&str]) -> Value {
        let all = self.selected(name, "").await["outages"].take();
        let pick = |outage: &Value| Value::from_iter(fields.iter().map(|it| outage[it].clone()));
        all.as_array().unwrap().iter().map(pick).collect()
    }

    async fn costs(&self, name: &str) -> Value {
        self.outages(name, &["length", "ongoing", "failed", "refused"])
            .await
    }

    async fn headline(&self) -> Value {
        let status = self.status("").await;
        json!([status["level"], status["headline"]])
    }

    /// Trips a breaker with the default settings, and closes it after that long.
    async fn outage(&self, breaker: &Breaker, seconds: u64) {
        call(breaker, 0, 10);
        self.pass(seconds).await;
        call(breaker, 3, 0);
        self.pass(20).await;
    }
}

/// A source whose one route has the totals that a test gives it.
#[derive(Default)]
struct Route(Mutex<Totals>);

impl RouteSource for Route {
    fn units(&self) -> Vec<StatusUnit> {
        let (name, totals) = ("r".to_owned(), *self.0.lock().unwrap());
        vec![StatusUnit {
            name,
            totals,
            ..StatusUnit::default()
        }]
    }

    fn totals(&self) -> Totals {
        *self.0.lock().unwrap()
    }

    fn settings_of(&self, _: &str) -> Fields {
        Fields::new()
    }
}

impl Route {
    async fn start() -> (Site, Arc<Self>) {
        let route = Arc::<Self>::default();
        let site = Site::start_with(Registry::builder(), |it| it.routes(route.clone()));
        (site.await, route)
    }

    /// In each of these seconds, so many requests are served, and so many end in another way.
    async fn play(&self, site: &Site, seconds: u64, served: u64, others: (Counter, u64)) {
        for _ in 0..seconds {
            self.0.lock().unwrap()[Counter::Served] += served;
            self.0.lock().unwrap()[others.0] += others.1;
            site.pass(1).await;
        }
    }
}

#[tokio::test]
async fn an_outage_is_one_entry_with_its_start_length_cause_and_cost() {
    let site = Site::start().await;
    let orders = site.registry.get("orders");
    for _ in 0..40 {
        call(&orders, 0, 20);
        site.pass(1).await;
    }
    // Ten calls open it, and a probe fails every five seconds.
    assert_eq!(site.costs("orders").await, json!([["40 s", true, 17, 783]]));
    assert_eq!(site.headline().await, json!(["bad", "1 circuit open"]));
    call(&orders, 20, 0);
    site.pass(3).await;
    assert_eq!(
        site.headline().await,
        json!(["warn", "1 breaker recovering"])
    );
    site.pass(57).await;

    assert_eq!(
        site.costs("orders").await,
        json!([["40 s", false, 17, 783]])
    );
    let words = site.outages("orders", &["title", "cause"]).await;
    assert_eq!(words, json!([["Outage", TRIPPED]]));
    let points = &site.status("").await["chart"]["points"];
    assert_eq!(points.as_array().unwrap().len(), 100);
    assert_eq!(points[0], json!([0.0, 10.0, 10.0]));
    assert_eq!(points[39], json!([0.0, 0.0, 20.0]));
}

#[tokio::test]
async fn an_outage_starts_with_its_own_failures_and_not_with_the_opening() {
    let site = Site::start().await;
    let orders = site.registry.get("orders");
    for (seconds, good, bad) in [(30, 19, 1), (40, 0, 20)] {
        for _ in 0..seconds {
            call(&orders, good, bad);
            site.pass(1).await;
        }
    }
    let status = site.status("").await;
    let story = status["routes"][0]["parts"][0]["text"].as_str().unwrap();
    assert!(story.starts_with("Opened 36 s ago"), "{story}");
    assert_eq!(status["outages"][0]["lengthMs"], 40_000);
    assert_eq!(
        status["outages"][0]["failed"],
        orders.snapshot().total_failures - 30
    );
}

#[tokio::test]
async fn a_quiet_routes_outage_starts_at_its_first_failure_and_lasts_until_it_serves() {
    let (site, route) = Route::start().await;
    // A failure that a success follows is no part of it.
    for (served, failed) in [(0, 1), (1, 0), (0, 1), (0, 1), (0, 1), (0, 1), (0, 1)] {
        route
            .play(&site, 1, served, (Counter::Unreachable, failed))
            .await;
        site.pass(29).await;
    }
    assert_eq!(site.costs("r").await, json!([["2 min 1 s", true, 5, 0]]));
    assert_eq!(site.headline().await, json!(["bad", "1 route failing"]));
    let summary = "The latest requests failed, the last of them 29 s ago.";
    assert_eq!(site.status("").await["routes"][0]["summary"], summary);
    route.play(&site, 1, 1, (Counter::Unreachable, 0)).await;
    assert_eq!(site.costs("r").await, json!([["2 min 1 s", false, 5, 0]]));
    assert_eq!(site.headline().await, json!(["good", "Serving normally"]));
}

#[tokio::test]
async fn an_overload_is_called_that_and_is_kept_with_its_share() {
    let (site, route) = Route::start().await;
    route
        .play(&site, 20, 70, (Counter::AdaptiveLimit, 30))
        .await;
    assert_eq!(site.headline().await, json!(["warn", "1 route overloaded"]));
    assert_eq!(
        site.status("").await["routes"][0]["summary"],
        "In the last 10 s, 30% refused (the upstream was overloaded)."
    );
    // The load ends altogether, and a later overload is another.
    site.pass(30).await;
    assert_eq!(site.headline().await, json!(["good", "No requests now"]));
    route.play(&site, 2, 0, (Counter::Bulkhead, 1000)).await;
    let expected = json!([
        ["Overload", "2 s", "0 failed, 2,000 refused (100%)"],
        ["Overload", "20 s", "0 failed, 600 refused (30%)"]
    ]);
    assert_eq!(
        site.outages("r", &["title", "length", "cost"]).await,
        expected
    );
}

#[tokio::test]
async fn few_losses_and_bad_requests_make_no_outage() {
    for (others, headline) in [
        ((Counter::ErrorStatus, 2), ["good", "Serving normally"]),
        ((Counter::ErrorStatus, 8), ["warn", "1 route failing"]),
        ((Counter::Auth, 2), ["good", "Serving normally"]),
        ((Counter::Auth, 500), ["warn", "1 route refusing"]),
    ] {
        let (site, route) = Route::start().await;
        route.play(&site, 15, 100, others).await;
        assert_eq!(site.headline().await, json!(headline));
        assert_eq!(site.costs("r").await, json!([]));
    }
}

#[tokio::test]
async fn a_unit_whose_only_request_was_bad_is_refusing_under_a_green_headline() {
    for reason in [Counter::NoRoute, Counter::Auth] {
        let (site, route) = Route::start().await;
        route.play(&site, 1, 0, (reason, 1)).await;
        assert_eq!(site.headline().await, json!(["good", "Serving normally"]));
        let card = &site.status("").await["routes"][0];
        assert_eq!([&card["level"], &card["state"]], ["note", "Refusing"]);
    }
}

#[tokio::test]
async fn one_failure_on_a_quiet_unit_leaves_a_busy_headline_green() {
    let site = Site::start().await;
    call(&site.registry.get("busy"), 200, 0);
    call(&site.registry.get("quiet"), 0, 1);
    site.pass(1).await;
    assert_eq!(site.headline().await, json!(["good", "Serving normally"]));
    let quiet = &site.status("").await["routes"][0];
    assert_eq!([&quiet["level"], &quiet["state"]], ["note", "Failing"]);
}

#[tokio::test]
async fn an_opening_soon_after_a_reset_is_not_the_orders_outage() {
    let site = Site::start().await;
    let orders = site.registry.get("orders");
    orders.set_mode(Mode::ForcedOpen);
    for _ in 0..2 {
        call(&orders, 20, 0);
        site.pass(1).await;
        orders.reset();
    }
    call(&orders, 0, 40);
    site.pass(1).await;
    let titles = site.outages("orders", &["title", "ongoing"]).await;
    assert_eq!(titles, json!([["Outage", true], ["Forced open", false]]));
}

#[tokio::test]
async fn a_hang_is_seen_while_it_lasts_and_its_outage_has_every_call_that_timed_out() {
    let site = Site::start_with(Registry::builder().timed(true), |admin| admin).await;
    let orders = site.registry.get("orders");
    // A stream that outlasts it all is no sign of trouble.
    let _stream = orders.try_acquire().unwrap();
    call(&orders, 1, 0);
    site.pass(1).await;
    site.pass(100).await;
    assert_eq!(site.status("").await["routes"][0]["state"], "Idle");

    // For 33 s calls hang, each until its timeout of 30 s.
    let mut waiting = std::collections::VecDeque::new();
    for second in 0..80 {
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
            let summary = "No answer for 15 s, with 151 calls waiting.";
            assert_eq!(site.status("").await["routes"][0]["summary"], summary);
        }
    }
    // Failures that come later are not the outage's.
    call(&orders, 100, 1);
    site.pass(1).await;
    let (snapshot, costs) = (orders.snapshot(), site.costs("orders").await);
    let (failed, refused) = (snapshot.total_failures - 1, snapshot.total_rejected);
    assert_eq!(costs, json!([["1 min 0 s", false, failed, refused]]));
}

#[tokio::test]
async fn calls_that_usually_take_long_are_no_stall_until_they_take_twice_that() {
    let site = Site::start_with(Registry::builder().timed(true), |admin| admin).await;
    let polls = site.registry.get("polls");
    call_taking(&polls, &site.clock, 30_000, Ok(()));
    site.pass(1).await;
    let _waiting = polls.try_acquire().unwrap();
    // The estimate rounds 30 s up to 32.8 s.
    for (seconds, state) in [(65, "Idle"), (1, "Not answering")] {
        site.pass(seconds).await;
        assert_eq!(site.status("").await["routes"][0]["state"], state);
    }
}

#[tokio::test]
async fn a_disabled_breakers_uncounted_answers_are_no_stall() {
    let site = Site::start_with(Registry::builder().timed(true), |admin| admin).await;
    let orders = site.registry.get("orders");
    orders.set_mode(Mode::Disabled);
    site.pass(1).await;
    let _waiting = orders.try_acquire().unwrap();
    call(&orders, 100, 0);
    site.pass(10).await;
    assert_eq!(
        site.headline().await,
        json!(["note", "1 breaker unguarded"])
    );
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
    call(&orders, 0, 10);
    site.pass(5).await;
    call(&orders, 3, 0);
    site.pass(4).await;
    site.outage(&orders, 5).await;
    site.outage(&orders, 6).await;
    let expected = json!([["6 s", false, 10, 0], ["14 s", false, 20, 0]]);
    assert_eq!(site.costs("orders").await, expected);
}

#[tokio::test]
async fn a_flapping_breaker_takes_three_lines_of_the_list_with_its_longest_outage() {
    let site = Site::start().await;
    let flapping = site.registry.get("flapping");
    site.outage(&site.registry.get("Quiet"), 7).await;
    site.outage(&flapping, 40).await;
    for _ in 0..100 {
        site.outage(&flapping, 5).await;
    }
    let listed = async |query| {
        let status = site.status(query).await;
        let entries = status["outages"].as_array().unwrap().iter();
        let entries = entries.map(|it| json!([it["name"], it["lengthMs"]]));
        json!([entries.collect::<Value>(), status["omittedOutages"]])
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
async fn an_outage_says_what_an_operator_did_and_ends_with_its_breaker() {
    let site = Site::start().await;
    let [forced, prolonged, removed] =
        ["forced", "prolonged", "removed"].map(|name| site.registry.get(name));
    forced.set_mode(Mode::ForcedOpen);
    for breaker in [&forced, &prolonged, &removed] {
        call(breaker, 0, 12);
    }
    site.pass(3).await;
    prolonged.set_mode(Mode::ForcedOpen);
    site.registry.remove("removed");
    site.pass(20).await;
    forced.reset();
    prolonged.set_mode(Mode::Disabled);
    site.pass(60).await;
    let ended = "an operator closed the circuit";
    let expected = [
        json!([
            "forced",
            "Forced open",
            "23 s",
            format!("Forced open by an operator; {ended}")
        ]),
        json!([
            "prolonged",
            "Outage",
            "23 s",
            format!("{TRIPPED}; prolonged by an operator, forced open for 20 s; {ended}")
        ]),
        json!(["removed", "Outage", "3 s", TRIPPED]),
    ];
    let outages = site.status("").await["outages"].take();
    let outages = outages
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["ongoing"] == false);
    let outages = outages.map(|it| json!([it["name"], it["title"], it["length"], it["cause"]]));
    assert_eq!(Vec::from_iter(outages), expected);
}

#[tokio::test]
async fn what_came_before_the_service_is_no_traffic_but_an_open_circuit_is_an_outage() {
    let mut site = Site::start().await;
    call(&site.registry.get("orders"), 0, 500);
    site.clock.advance(3 * SECOND);
    site.admin = Admin::builder(site.registry.clone()).build().unwrap();
    site.pass(1).await;
    assert_eq!(site.points("orders", "").await, json!([[0.0, 0.0, 0.0]]));
    assert_eq!(site.costs("orders").await, json!([["4 s", true, 0, 0]]));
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
async fn a_plain_request_gets_every_unit_and_no_chart() {
    let site = Site::start().await;
    (0..60).for_each(|index| _ = site.registry.get(&index.to_string()));
    let (plain, page) = (site.get("/status").await.json(), site.status("").await);
    let lengths = [&plain, &page].map(|it| it["routes"].as_array().unwrap().len());
    assert_eq!(lengths, [60, 48]);
    assert!(plain["routes"][0]["chart"].is_null() && page["routes"][0]["chart"].is_object());
}

#[tokio::test]
async fn an_evicted_key_changes_no_count_of_another_pipeline_with_its_name() {
    let keyed = || Pipeline::builder().build_keyed_blocking(Registry::new());
    let (reads, writes) = (keyed().unwrap(), keyed().unwrap());
    let site = Site::start_with(Registry::builder(), |admin| {
        admin.watch(reads.clone()).watch(writes.clone())
    });
    let site = site.await;
    // In the last second, the sum of the totals still grows although a key is evicted.
    for (read, written, is_evicted) in
        [(100, 10, false), (3, 0, true), (0, 5, false), (20, 0, true)]
    {
        (0..read).for_each(|_| _ = reads.get("a").run(|| Ok::<_, ()>(())));
        (0..written).for_each(|_| _ = writes.get("a").run(|| Ok::<_, ()>(())));
        if is_evicted {
            writes.registry().remove("a");
        }
        site.pass(1).await;
    }
    let expected = json!([110.0, 3.0, 5.0, 20.0].map(|served| [served, 0.0, 0.0]));
    assert_eq!(site.points("a", "").await, expected);
    assert_eq!(site.status("").await["chart"]["points"], expected);
}

/// A source whose one route guards the breaker, until a test takes the breaker away.
struct Removable(Mutex<Option<Breaker>>);

impl RouteSource for Removable {
    fn units(&self) -> Vec<StatusUnit> {
        let route = |breaker| StatusUnit {
            name: "route".into(),
            circuits: vec![BreakerReading::of(breaker)],
            ..StatusUnit::default()
        };
        Vec::from_iter(self.0.lock().unwrap().clone().map(route))
    }

    fn totals(&self) -> Totals {
        Totals::default()
    }

    fn settings_of(&self, _: &str) -> Fields {
        Fields::new()
    }
}

#[tokio::test]
async fn a_breaker_that_outlives_its_route_shows_only_its_later_calls() {
    let route = Arc::new(Removable(Mutex::default()));
    let site = Site::start_with(Registry::builder(), |it| it.routes(route.clone())).await;
    let orders = site.registry.get("orders");
    *route.0.lock().unwrap() = Some(orders.clone());
    call(&orders, 60, 20);
    site.pass(1).await;
    *route.0.lock().unwrap() = None;
    site.pass(1).await;
    call(&orders, 4, 0);
    site.pass(1).await;
    let expected = json!([[0.0, 0.0, 0.0], [4.0, 0.0, 0.0]]);
    assert_eq!(site.points("orders", "").await, expected);
    assert_eq!(site.costs("orders").await, json!([]));
}

/// Tells the time of each sample, and has served seven requests from the first on.
struct Recorder(Arc<ManualClock>, mpsc::Sender<Duration>, AtomicU64);

impl RouteSource for Recorder {
    fn units(&self) -> Vec<StatusUnit> {
        _ = self.1.send(self.0.now());
        let mut unit = StatusUnit::default();
        unit.totals[Counter::Served] = self.2.swap(7, Relaxed);
        vec![unit]
    }

    fn totals(&self) -> Totals {
        let mut totals = Totals::default();
        totals[Counter::Served] = self.2.load(Relaxed);
        totals
    }

    fn settings_of(&self, _: &str) -> Fields {
        Fields::new()
    }
}

#[test]
fn it_samples_with_no_viewer_and_no_runtime_and_leaves_nothing_behind() {
    let clock = Arc::new(ManualClock::new());
    let registry = Registry::builder().clock(Arc::clone(&clock));
    let (sampling, samples) = mpsc::channel();
    let recorder = Arc::new(Recorder(Arc::clone(&clock), sampling, 0.into()));
    let admin = Admin::builder(registry.build().unwrap()).routes(recorder);
    let admin = admin.build().unwrap();
    assert_eq!(samples.recv(), Ok(Duration::ZERO));
    for second in 1..=2 {
        clock.advance(SECOND);
        assert_eq!(samples.recv_timeout(120 * SECOND), Ok(second * SECOND));
    }

    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let points = runtime.block_on(status(&admin, ""))["chart"]["points"].take();
    assert_eq!(points, json!([[7.0, 0.0, 0.0], [0.0, 0.0, 0.0]]));
    drop((runtime, admin));
    assert_eq!(Arc::strong_count(&clock), 1, "a thread or listener is left");
}
