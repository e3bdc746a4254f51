use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use breakerbox::internals::fleet;
use breakerbox::{Outcome, Registry, Settings, Window};
use breakerbox_admin::Metrics;

use crate::support::{AWKWARD_NAMES, Site, call, call_taking};

#[track_caller]
pub(crate) fn assert_lines(scrape: &str, prefix: &str, lines: &[&str]) {
    for line in lines {
        let line = format!("{prefix}{line}");
        assert!(
            scrape.lines().any(|each| each == line),
            "{line} is not in:\n{scrape}"
        );
    }
}

fn own_metrics(metrics: &mut Metrics) {
    let mut orders = metrics.counter("shop_orders_total", "Orders\ntaken, \\ all.");
    orders.sample(&[("route", "a\"b")], 3);
    metrics.gauge("shop_backlog", "Waiting.").sample(&[], 1.5);
    metrics.gauge("shop_unused", "Has no samples.");
    let buckets = [(0.005, 3), (1.0, 1), (f64::INFINITY, 2)];
    let mut waits = metrics.histogram("shop_wait_seconds", "Waits.");
    waits.buckets(&[("route", "a")], buckets, 9.25);
}

fn join_fleet(site: &Site, store_reachable: bool) {
    let breakers = [("orders".to_owned(), fleet::Agreement { open: 2, nodes: 3 })].into();
    let status = fleet::Status {
        store_reachable,
        nodes: 4,
        breakers,
    };
    site.registry.set_fleet_status(Some(status));
}

#[tokio::test]
async fn names_and_labels_are_resilience4js() {
    let site = Site::start_with(Registry::builder().timed(true), |admin| admin).await;
    let settings = Settings::default()
        .with_window(Window::count(4))
        .with_slow_calls(Duration::from_millis(400), 1.0);
    let orders = site.registry.configure("orders", settings).unwrap();
    let _in_flight = orders.try_acquire().unwrap();
    orders.try_acquire().unwrap().record(Outcome::Ignore);
    call_taking(&orders, &site.clock, 250, Ok(()));
    call_taking(&orders, &site.clock, 500, Err(()));
    call(&orders, 0, 7);

    let answer = site.get("/actuator/prometheus").await;
    assert_eq!(
        answer.headers["content-type"],
        "text/plain; version=0.0.4; charset=utf-8"
    );
    assert_eq!(answer.text, site.get("/metrics").await.text);
    let lines = [
        r#"state{name="orders",state="open"} 1"#,
        r#"state{name="orders",state="closed"} 0"#,
        r#"state{name="orders",state="half_open"} 0"#,
        r#"state{name="orders",state="forced_open"} 0"#,
        r#"state{name="orders",state="disabled"} 0"#,
        r#"state{name="orders",state="metrics_only"} 0"#,
        r#"calls_seconds_count{kind="successful",name="orders"} 1"#,
        r#"calls_seconds_sum{kind="successful",name="orders"} 0.25"#,
        r#"calls_seconds_count{kind="failed",name="orders"} 3"#,
        r#"calls_seconds_sum{kind="failed",name="orders"} 0.5"#,
        r#"calls_seconds_count{kind="ignored",name="orders"} 1"#,
        r#"not_permitted_calls_total{kind="not_permitted",name="orders"} 5"#,
        r#"buffered_calls{kind="successful",name="orders"} 1"#,
        r#"buffered_calls{kind="failed",name="orders"} 3"#,
        r#"slow_calls{kind="successful",name="orders"} 0"#,
        r#"slow_calls{kind="failed",name="orders"} 1"#,
        r#"failure_rate{name="orders"} 75"#,
        r#"slow_call_rate{name="orders"} 25"#,
        r#"max_buffered_calls{name="orders"} 4"#,
    ];
    assert_lines(&answer.text, "resilience4j_circuitbreaker_", &lines);
    assert_lines(
        &answer.text,
        "breakerbox_",
        &[r#"breaker_in_flight_calls{name="orders"} 1"#],
    );
}

#[tokio::test]
async fn what_is_not_measured_is_left_out() {
    let site = Site::start().await;
    call(&site.registry.get("orders"), 2, 0);
    let scrape = site.get("/metrics").await.text;
    let lines = [
        r#"calls_seconds_count{kind="successful",name="orders"} 2"#,
        r#"failure_rate{name="orders"} -1"#,
    ];
    assert_lines(&scrape, "resilience4j_circuitbreaker_", &lines);
    for absent in ["_sum", "in_flight", "max_buffered", "fleet", "evidence"] {
        assert!(!scrape.contains(absent), "{absent}");
    }
}

#[tokio::test]
async fn the_fleet_is_counted_only_while_its_store_answers() {
    let site = Site::start().await;
    site.registry.get("orders");
    join_fleet(&site, true);
    let lines = [
        "store_reachable 1",
        "nodes 4",
        r#"open_nodes{name="orders"} 2"#,
    ];
    assert_lines(
        &site.get("/metrics").await.text,
        "breakerbox_fleet_",
        &lines,
    );
    join_fleet(&site, false);
    let scrape = site.get("/metrics").await.text;
    assert_lines(&scrape, "breakerbox_fleet_", &["store_reachable 0"]);
    assert!(!scrape.contains("nodes"));
}

#[tokio::test]
async fn a_name_stays_inside_its_label() {
    let site = Site::start().await;
    site.registry.get("a\"} 1\nfake_metric 2\\");
    let line = r#"failure_rate{name="a\"} 1\nfake_metric 2\\"} -1"#;
    assert_lines(
        &site.get("/metrics").await.text,
        "resilience4j_circuitbreaker_",
        &[line],
    );
}

#[tokio::test]
async fn a_program_can_add_its_own() {
    let site = Site::start_with(Registry::builder(), |admin| admin.metrics(own_metrics)).await;
    let expected = r#"# HELP shop_orders_total Orders\ntaken, \\ all.
# TYPE shop_orders_total counter
shop_orders_total{route="a\"b"} 3
# HELP shop_backlog Waiting.
# TYPE shop_backlog gauge
shop_backlog 1.5
# HELP shop_wait_seconds Waits.
# TYPE shop_wait_seconds histogram
shop_wait_seconds_bucket{route="a",le="0.005"} 3
shop_wait_seconds_bucket{route="a",le="1"} 4
shop_wait_seconds_bucket{route="a",le="+Inf"} 6
shop_wait_seconds_sum{route="a"} 9.25
shop_wait_seconds_count{route="a"} 6
"#;
    assert_eq!(site.get("/metrics").await.text, expected);
}

#[tokio::test]
async fn a_faulty_collector_fails_only_the_scrape() {
    let faulty = |metrics: &mut Metrics| metrics.gauge("a b", "Bad.").sample(&[], 1.0);
    let site = Site::start_with(Registry::builder(), |admin| admin.metrics(faulty)).await;
    for _ in 0..3 {
        let answer = site.get("/metrics").await;
        assert_eq!(answer.status, 500);
        assert!(
            answer.text.contains("not a valid metric name"),
            "{}",
            answer.text
        );
    }
    assert_eq!(site.get("/actuator/health").await.status, 200);
}

#[tokio::test]
#[ignore = "needs promtool; .ci/dashboard runs it"]
async fn promtool_accepts_the_scrape() {
    for timed in [false, true] {
        let registry = Registry::builder()
            .timed(timed)
            .configure("orders", Settings::resilience4j())
            .configure("search", Settings::adaptive());
        let site = Site::start_with(registry, |admin| admin.metrics(own_metrics)).await;
        join_fleet(&site, true);
        for name in AWKWARD_NAMES {
            call(&site.registry.get(name), 4, 9);
        }
        assert_promtool_accepts(&site.get("/metrics").await.text);
    }
}

pub(crate) fn assert_promtool_accepts(scrape: &str) {
    let mut promtool = Command::new("promtool")
        .args(["check", "metrics"])
        .stdin(Stdio::piped())
        .spawn()
        .expect("promtool is on the PATH");
    let input = promtool.stdin.take();
    input.unwrap().write_all(scrape.as_bytes()).unwrap();
    assert!(promtool.wait().unwrap().success());
}
