use std::time::Duration;

use breakerbox::{Mode, Settings, State};
use serde_json::json;

use crate::support::{AWKWARD_NAMES, Site, call, call_taking, encode};

#[tokio::test]
async fn breakers_have_resilience4js_shape() {
    let site = Site::start().await;
    let settings = Settings::default()
        .with_min_requests(3)
        .with_slow_calls(Duration::from_millis(100), 0.8);
    let slow = site.registry.configure("slow", settings).unwrap();
    call(&slow, 2, 0);
    call_taking(&slow, &site.clock, 200, Err(()));
    let streak = Settings::consecutive(2, Duration::from_secs(5));
    call(&site.registry.configure("streak", streak).unwrap(), 0, 6);

    let all = site.get("/actuator/circuitbreakers").await.json();
    let expected = json!({"circuitBreakers": {
        "slow": {
            "failureRate": "33.333332%", "slowCallRate": "33.333332%",
            "failureRateThreshold": "50.0%", "slowCallRateThreshold": "80.0%",
            "bufferedCalls": 3, "failedCalls": 1, "slowCalls": 1, "slowFailedCalls": 1,
            "notPermittedCalls": 0, "state": "CLOSED",
        },
        "streak": {
            "failureRate": "-1.0%", "slowCallRate": "-1.0%",
            "failureRateThreshold": "-1.0%", "slowCallRateThreshold": "-1.0%",
            "bufferedCalls": 2, "failedCalls": 2, "slowCalls": 0, "slowFailedCalls": 0,
            "notPermittedCalls": 4, "state": "OPEN",
        },
    }});
    assert_eq!(all, expected);
    let one = site.get("/actuator/circuitbreakers/slow").await.json();
    assert_eq!(one, expected["circuitBreakers"]["slow"]);
}

#[tokio::test]
async fn an_adaptive_breaker_shows_its_evidence_and_no_rate() {
    let site = Site::start().await;
    let breaker = site.registry.configure("orders", Settings::adaptive());
    call(&breaker.unwrap(), 20, 3);
    let details = site.get("/actuator/circuitbreakers/orders").await.json();
    let figures = ["evidence", "failureRate", "failureRateThreshold"].map(|key| &details[key]);
    assert_eq!(figures, ["37.5%", "-1.0%", "50.0%"]);
    let scrape = site.get("/metrics").await.text;
    assert!(scrape.contains("\nbreakerbox_breaker_evidence_ratio{name=\"orders\"} 0.375\n"));
}

#[tokio::test]
async fn updates_overrule_the_breaker() {
    let site = Site::start().await;
    let breaker = site.registry.get("orders");
    for (update, state, mode) in [
        ("FORCE_OPEN", "FORCED_OPEN", Mode::ForcedOpen),
        ("DISABLE", "DISABLED", Mode::Disabled),
        ("metrics-only", "METRICS_ONLY", Mode::MetricsOnly),
        ("CLOSE", "CLOSED", Mode::Auto),
    ] {
        let answer = site.update("orders", update).await.json();
        assert_eq!(answer["circuitBreakerName"], "orders");
        assert_eq!(answer["currentState"], state);
        assert_eq!(breaker.mode(), mode);
    }
    call(&breaker, 0, 10);
    assert_eq!(breaker.state(), State::Open);
    site.update("orders", "CLOSE").await;
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test]
async fn bad_requests_name_their_cause_and_change_nothing() {
    let site = Site::start().await;
    let breaker = site.registry.get("orders");
    let long = " ".repeat(17_000);
    for (name, body, status, cause) in [
        (
            "/order",
            r#"{"updateState":"DISABLE"}"#,
            404,
            "no breaker named \"order\"",
        ),
        ("/orders", r#"{"updateState":"OPEN"}"#, 400, "FORCE_OPEN"),
        (
            "/orders",
            r#"{"state":"DISABLE"}"#,
            400,
            "missing field `updateState`",
        ),
        ("/orders", "updateState=DISABLE", 400, "must be JSON"),
        (
            "/orders",
            r#"{"updateState":"DISABLE","name":"x"}"#,
            400,
            "the body names",
        ),
        ("", r#"{"updateState":"DISABLE"}"#, 400, "name the breaker"),
        ("/orders", &long, 413, "16384 bytes"),
    ] {
        let path = format!("/actuator/circuitbreakers{name}");
        let answer = site.post(&path, body.to_owned()).await;
        assert_eq!(answer.status, status, "{cause}");
        let message = &answer.json()["message"];
        assert!(message.as_str().unwrap().contains(cause), "{message}");
    }
    assert_eq!((site.registry.len(), breaker.mode()), (1, Mode::Auto));
    let answer = site.post("/metrics", "").await;
    assert_eq!(answer.status, 405);
    assert_eq!(answer.headers["allow"], "GET, HEAD");
    assert_eq!(site.get("/nothing").await.status, 404);
}

#[tokio::test]
async fn a_body_saved_on_windows_is_read() {
    let site = Site::start().await;
    site.registry.get("orders");
    let text = "\u{feff}{\"updateState\": \"DISABLE\"}\r\n";
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for body in [text.as_bytes().to_vec(), utf16] {
        let answer = site.post("/actuator/circuitbreakers/orders", body).await;
        assert_eq!(answer.json()["currentState"], "DISABLED");
    }
}

#[tokio::test]
async fn any_name_can_be_addressed() {
    let site = Site::start().await;
    for name in AWKWARD_NAMES {
        let breaker = site.registry.get(name);
        let body = json!({"name": name, "updateState": "DISABLE"}).to_string();
        site.post("/actuator/circuitbreakers", body).await;
        assert_eq!(breaker.mode(), Mode::Disabled, "{name:?}");
        if !name.is_empty() {
            site.update(name, "FORCE_OPEN").await;
            assert_eq!(breaker.mode(), Mode::ForcedOpen, "{name:?}");
            let path = format!(
                "/actuator/circuitbreakerevents/{}/STATE_TRANSITION",
                encode(name)
            );
            let events = site.get(&path).await.json();
            assert_eq!(
                events["circuitBreakerEvents"][1]["circuitBreakerName"],
                name
            );
        }
    }
}

#[tokio::test]
async fn health_shows_open_circuits_and_stays_up() {
    let site = Site::start().await;
    call(&site.registry.get("probing"), 0, 10);
    site.clock.advance(Duration::from_secs(5));
    call(&site.registry.get("probing"), 1, 0);
    call(&site.registry.get("down"), 0, 10);
    site.registry.get("forced").set_mode(Mode::ForcedOpen);
    site.registry.get("fine");

    let answer = site.get("/actuator/health").await;
    let health = answer.json();
    assert_eq!((answer.status, &health["status"]), (200, &json!("UP")));
    let details = &health["components"]["circuitBreakers"]["details"];
    let statuses = ["fine", "down", "probing", "forced"].map(|name| &details[name]["status"]);
    assert_eq!(
        statuses,
        ["UP", "CIRCUIT_OPEN", "CIRCUIT_HALF_OPEN", "UNKNOWN"]
    );
    assert_eq!(details["down"]["details"]["failureRate"], "100.0%");
    site.admin.set_ready(false);
    assert_eq!(site.get("/actuator/health").await.status, 503);
}

#[tokio::test]
async fn close_returns_to_the_configured_mode() {
    let site = Site::start().await;
    let orders = site.registry.get("orders");
    orders.configure_mode(Mode::MetricsOnly);
    for before in ["CLOSE", "FORCE_OPEN", "DISABLE"] {
        site.update("orders", before).await;
        let answer = site.update("orders", "CLOSE").await.json();
        assert_eq!(answer["currentState"], "METRICS_ONLY");
    }
    call(&orders, 0, 100);
    assert_eq!(orders.snapshot().total_rejected, 0);
}

#[tokio::test]
async fn watching_starts_no_probing() {
    let site = Site::start().await;
    let breaker = site.registry.get("orders");
    call(&breaker, 0, 10);
    site.clock.advance(Duration::from_secs(60));
    for path in [
        "/metrics",
        "/actuator/health",
        "/actuator/circuitbreakers",
        "/status",
    ] {
        assert_eq!(site.get(path).await.status, 200);
    }
    assert_eq!(breaker.snapshot().state, State::Open);
}
