//! On the manual clock.

use std::time::Duration;

use breakerbox::{Mode, Outcome, Registry, Settings};
use breakerbox_admin::AdminBody;
use http::Request;
use http_body_util::BodyExt;
use hyper::service::Service;
use serde_json::{Value, json};

use crate::support::{AWKWARD_NAMES, Site, call, call_taking};

struct Viewer(AdminBody);

impl Site {
    async fn timed() -> Self {
        Self::start_with(Registry::builder().timed(true), |admin| admin).await
    }

    async fn tick(&self) {
        self.clock.advance(Duration::from_millis(500));
        self.status("").await;
    }
}

impl Viewer {
    /// Returns once the first sample has been taken.
    async fn of(site: &Site) -> Self {
        site.status("").await;
        let request = Request::get("http://localhost/hystrix.stream").body(String::new());
        let response = site.admin.call(request.unwrap()).await.unwrap();
        assert_eq!(
            response.headers()["content-type"],
            "text/event-stream;charset=UTF-8"
        );
        site.tick().await;
        Self(response.into_body())
    }

    async fn chunk(&mut self) -> String {
        let frame = self.0.frame().await.unwrap().unwrap();
        String::from_utf8(frame.into_data().unwrap().into()).unwrap()
    }

    /// The events of the next tick.
    async fn events(&mut self, site: &Site) -> Vec<Value> {
        site.tick().await;
        let parse = |event: &str| serde_json::from_str(&event["data: ".len()..]).unwrap();
        self.chunk()
            .await
            .split_terminator("\n\n")
            .map(parse)
            .collect()
    }
}

#[tokio::test]
async fn an_event_has_all_that_the_dashboard_demands() {
    let site = Site::timed().await;
    let Site {
        registry, clock, ..
    } = &site;
    let orders = registry.configure("orders", Settings::hystrix()).unwrap();
    call(&orders, 2, 0);
    let mut viewer = Viewer::of(&site).await;
    let _in_flight = orders.try_acquire().unwrap();
    orders.try_acquire().unwrap().record(Outcome::Ignore);
    (0..6).for_each(|_| call_taking(&orders, clock, 2, Ok(())));
    (0..15).for_each(|_| call_taking(&orders, clock, 5, Err(())));

    let mut event = viewer.events(&site).await.remove(0);
    assert!(
        event
            .as_object_mut()
            .unwrap()
            .remove("currentTime")
            .unwrap()
            .is_u64()
    );
    let figures = json!({
        "type": "HystrixCommand", "name": "orders", "group": "breakerbox", "reportingHosts": 1,
        "isCircuitBreakerOpen": true, "errorPercentage": 66, "errorCount": 12, "requestCount": 18,
        "currentConcurrentExecutionCount": 1, "latencyExecute_mean": 4,
        "latencyExecute": {"0": 2, "25": 2, "50": 5, "75": 5, "90": 5, "95": 5, "99": 5, "99.5": 5, "100": 5},
    });
    let counts = json!({
        "Success": 6, "Failure": 12, "ShortCircuited": 3, "BadRequests": 1, "Timeout": 0,
        "SemaphoreRejected": 0, "ThreadPoolRejected": 0, "FallbackSuccess": 0, "FallbackFailure": 0,
        "FallbackRejection": 0, "ExceptionsThrown": 0, "CollapsedRequests": 0, "ResponsesFromCache": 0,
    });
    let properties = json!({
        "circuitBreakerRequestVolumeThreshold": 20, "circuitBreakerSleepWindowInMilliseconds": 5000,
        "circuitBreakerErrorThresholdPercentage": 50, "circuitBreakerForceOpen": false,
        "circuitBreakerForceClosed": false, "executionIsolationStrategy": "SEMAPHORE",
        "executionIsolationThreadTimeoutInMilliseconds": -1,
        "executionIsolationThreadInterruptOnTimeout": false,
        "executionIsolationSemaphoreMaxConcurrentRequests": -1,
        "fallbackIsolationSemaphoreMaxConcurrentRequests": -1, "requestCacheEnabled": false,
        "requestLogEnabled": false, "metricsRollingStatisticalWindowInMilliseconds": 500,
    });
    let mut expected = figures;
    for (prefix, fields) in [("rollingCount", counts), ("propertyValue_", properties)] {
        for (key, value) in fields.as_object().unwrap() {
            expected[format!("{prefix}{key}")] = value.clone();
        }
    }
    assert_eq!(event, expected);
}

#[tokio::test]
async fn counts_roll_over_ten_seconds_and_latencies_over_a_minute() {
    let site = Site::timed().await;
    let Site {
        registry, clock, ..
    } = &site;
    let orders = registry.get("orders");
    let mut viewer = Viewer::of(&site).await;
    call_taking(&orders, clock, 5, Ok(()));
    for round in 1..=125 {
        let event = viewer.events(&site).await.remove(0);
        let span = &event["propertyValue_metricsRollingStatisticalWindowInMilliseconds"];
        assert_eq!(*span, (round * 500).min(10_000));
        assert_eq!(event["requestCount"], i32::from(round <= 20), "{round}");
        assert_eq!(
            event["latencyExecute"]["50"],
            if round < 120 { 5 } else { 0 },
            "{round}"
        );
    }
}

#[tokio::test]
async fn an_untimed_breaker_has_no_latency_and_names_stay_text() {
    let site = Site::start().await;
    let registry = &site.registry;
    for name in AWKWARD_NAMES {
        registry.get(name).set_mode(Mode::ForcedOpen);
    }
    let events = Viewer::of(&site).await.events(&site).await;
    let mut names = AWKWARD_NAMES;
    names.sort_unstable();
    assert_eq!(
        events
            .iter()
            .map(|event| &event["name"])
            .collect::<Vec<_>>(),
        names
    );
    assert_eq!(events[0]["latencyExecute_mean"], -1);
    assert_eq!(events[0]["latencyExecute"]["99"], -1);
    assert_eq!(events[0]["propertyValue_circuitBreakerForceOpen"], true);
}

#[tokio::test]
async fn a_new_breaker_under_an_old_name_starts_from_nothing() {
    let site = Site::start().await;
    let registry = &site.registry;
    call(&registry.get("orders"), 50, 0);
    let mut viewer = Viewer::of(&site).await;
    registry.remove("orders");
    call(&registry.get("orders"), 1, 0);
    site.tick().await;
    assert_eq!(viewer.events(&site).await[0]["requestCount"], 0);
}

#[tokio::test]
async fn a_stalled_viewer_has_no_backlog_and_holds_nobody_up() {
    let site = Site::start().await;
    let registry = &site.registry;
    let orders = registry.get("orders");
    let (mut stalled, mut awake) = (Viewer::of(&site).await, Viewer::of(&site).await);
    for round in 1..=15 {
        call(&orders, 1, 0);
        assert_eq!(awake.events(&site).await[0]["requestCount"], round);
    }
    assert_eq!(stalled.events(&site).await[0]["requestCount"], 15);
}

#[tokio::test]
async fn the_figures_start_afresh_once_nobody_has_watched() {
    let site = Site::start().await;
    let orders = site.registry.get("orders");
    for _ in 0..2 {
        let mut viewer = Viewer::of(&site).await;
        assert_eq!(viewer.chunk().await, "ping: \n\n");
        call(&orders, 3, 0);
        assert_eq!(viewer.events(&site).await[0]["requestCount"], 3);
        drop(viewer);
        site.tick().await;
    }
}
