//! On tokio's paused clock, which jumps to the next round whenever the test waits for one.

use std::time::Duration;

use breakerbox::{ManualClock, Mode, Outcome, Registry, Settings};
use breakerbox_admin::{Admin, AdminBody};
use http::Request;
use http_body_util::BodyExt;
use hyper::service::Service;
use serde_json::{Value, json};

use crate::support::{AWKWARD_NAMES, call, call_taking};

struct Viewer(AdminBody);

impl Viewer {
    /// Returns once the first sample has been taken.
    async fn of(admin: &Admin) -> Self {
        let request = Request::get("http://localhost/hystrix.stream").body(String::new());
        let response = admin.call(request.unwrap()).await.unwrap();
        assert_eq!(
            response.headers()["content-type"],
            "text/event-stream;charset=UTF-8"
        );
        tokio::time::sleep(Duration::from_millis(1)).await;
        Self(response.into_body())
    }

    async fn chunk(&mut self) -> String {
        let frame = self.0.frame().await.unwrap().unwrap();
        String::from_utf8(frame.into_data().unwrap().into()).unwrap()
    }

    async fn events(&mut self) -> Vec<Value> {
        loop {
            let chunk = self.chunk().await;
            if chunk != "ping: \n\n" {
                let parse = |event: &str| serde_json::from_str(&event["data: ".len()..]).unwrap();
                return chunk.split_terminator("\n\n").map(parse).collect();
            }
        }
    }
}

fn admin_of(registry: &Registry) -> Admin {
    Admin::builder(registry.clone()).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_event_has_all_that_the_dashboard_demands() {
    let clock = ManualClock::new();
    let registry = Registry::builder()
        .clock(clock.clone())
        .timed(true)
        .build()
        .unwrap();
    let orders = registry.configure("orders", Settings::hystrix()).unwrap();
    call(&orders, 2, 0);
    let mut viewer = Viewer::of(&admin_of(&registry)).await;
    let _in_flight = orders.try_acquire().unwrap();
    orders.try_acquire().unwrap().record(Outcome::Ignore);
    (0..6).for_each(|_| call_taking(&orders, &clock, 2, Ok(())));
    (0..15).for_each(|_| call_taking(&orders, &clock, 5, Err(())));

    let mut event = viewer.events().await.remove(0);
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

#[tokio::test(start_paused = true)]
async fn counts_roll_over_ten_seconds_and_latencies_over_a_minute() {
    let clock = ManualClock::new();
    let registry = Registry::builder()
        .clock(clock.clone())
        .timed(true)
        .build()
        .unwrap();
    let orders = registry.get("orders");
    let mut viewer = Viewer::of(&admin_of(&registry)).await;
    call_taking(&orders, &clock, 5, Ok(()));
    for round in 1..=125 {
        let event = viewer.events().await.remove(0);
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

#[tokio::test(start_paused = true)]
async fn an_untimed_breaker_has_no_latency_and_names_stay_text() {
    let registry = Registry::new();
    for name in AWKWARD_NAMES {
        registry.get(name).set_mode(Mode::ForcedOpen);
    }
    let events = Viewer::of(&admin_of(&registry)).await.events().await;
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

#[tokio::test(start_paused = true)]
async fn a_new_breaker_under_an_old_name_starts_from_nothing() {
    let registry = Registry::new();
    call(&registry.get("orders"), 50, 0);
    let mut viewer = Viewer::of(&admin_of(&registry)).await;
    registry.remove("orders");
    call(&registry.get("orders"), 1, 0);
    assert_eq!(viewer.events().await[0]["requestCount"], 0);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_viewer_has_no_backlog_and_holds_nobody_up() {
    let registry = Registry::new();
    let (admin, orders) = (admin_of(&registry), registry.get("orders"));
    let (mut stalled, mut awake) = (Viewer::of(&admin).await, Viewer::of(&admin).await);
    for round in 1..=15 {
        call(&orders, 1, 0);
        assert_eq!(awake.events().await[0]["requestCount"], round);
    }
    assert_eq!(stalled.events().await[0]["requestCount"], 15);
}

#[tokio::test(start_paused = true)]
async fn sampling_runs_only_while_somebody_watches() {
    let tasks = || {
        tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks()
    };
    let admin = admin_of(&Registry::new());
    for _ in 0..2 {
        let mut viewer = Viewer::of(&admin).await;
        for _ in 0..3 {
            assert_eq!(viewer.chunk().await, "ping: \n\n");
        }
        assert_eq!(tasks(), 1);
        drop(viewer);
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(tasks(), 0);
    }
}
