use std::time::Duration;

use breakerbox::{Mode, Registry};
use serde_json::{Value, json};

use crate::support::{Site, call};

async fn events(site: &Site, filter: &str) -> Vec<Value> {
    let answer = site
        .get(&format!("/actuator/circuitbreakerevents{filter}"))
        .await;
    answer.json()["circuitBreakerEvents"]
        .as_array()
        .unwrap()
        .clone()
}

#[tokio::test]
async fn transitions_and_resets_are_listed_oldest_first() {
    let site = Site::start().await;
    let orders = site.registry.get("orders");
    call(&orders, 0, 10);
    site.registry.get("other").reset();
    site.clock.advance(Duration::from_secs(5));
    call(&orders, 3, 0);
    orders.set_mode(Mode::ForcedOpen);
    orders.reset();

    let mut own = events(&site, "/orders").await;
    let changes: Vec<_> = own
        .iter()
        .map(|event| event["stateTransition"].as_str().unwrap_or("-"))
        .collect();
    let expected = [
        "CLOSED_TO_OPEN",
        "OPEN_TO_HALF_OPEN",
        "HALF_OPEN_TO_CLOSED",
        "CLOSED_TO_FORCED_OPEN",
        "FORCED_OPEN_TO_CLOSED",
        "-",
    ];
    assert_eq!(changes, expected);
    let time = own[0]
        .as_object_mut()
        .unwrap()
        .remove("creationTime")
        .unwrap();
    let time: jiff::Timestamp = time.as_str().unwrap().parse().unwrap();
    assert!(time.duration_until(jiff::Timestamp::now()).as_hours() == 0);
    let first = json!({
        "circuitBreakerName": "orders", "type": "STATE_TRANSITION", "errorMessage": null,
        "durationInMs": null, "stateTransition": "CLOSED_TO_OPEN", "reason": "failure rate",
        "cooldownInMs": 5000,
    });
    assert_eq!(own[0], first);

    assert_eq!(events(&site, "").await[1]["circuitBreakerName"], "other");
    assert_eq!(events(&site, "/orders/reset").await.len(), 1);
    assert_eq!(events(&site, "/orders/STATE_TRANSITION").await.len(), 5);
    assert_eq!(events(&site, "/orders/SUCCESS").await.len(), 0);
    for (filter, status) in [
        ("orders/NOISE", 400),
        ("nobody", 404),
        ("nobody/RESET", 404),
    ] {
        let path = format!("/actuator/circuitbreakerevents/{filter}");
        assert_eq!(site.get(&path).await.status, status);
    }
}

#[tokio::test]
async fn a_flapping_breaker_pushes_out_only_its_own_events() {
    let site = Site::start().await;
    site.registry.get("quiet").reset();
    let flapping = site.registry.get("flapping");
    (0..30_000).for_each(|_| flapping.reset());
    flapping.set_mode(Mode::Disabled);

    let own = events(&site, "/flapping").await;
    assert_eq!(own.len(), 100);
    assert_eq!(own[99]["stateTransition"], "CLOSED_TO_DISABLED");
    assert_eq!(events(&site, "").await.len(), 101);
}

#[tokio::test]
async fn events_stay_bounded_as_names_come_and_go() {
    let site = Site::start_with(Registry::builder().capacity(10), |admin| admin).await;
    (0..20_500).for_each(|index| site.registry.get(&index.to_string()).reset());

    let all = events(&site, "").await;
    assert_eq!(all.len(), 20_000);
    assert_eq!(all[0]["circuitBreakerName"], "500");
    assert_eq!(events(&site, "/500").await.len(), 1);
    assert_eq!(
        site.get("/actuator/circuitbreakerevents/499").await.status,
        404
    );
}

#[tokio::test]
async fn failed_rounds_of_probes_make_room_first() {
    // One breaker passes its own limit, and 500 pass the limit of all.
    for (count, rounds, limit) in [(1, 200, 100), (500, 30, 20_000)] {
        let site = Site::start().await;
        let breakers: Vec<_> = (0..count)
            .map(|index| site.registry.get(&index.to_string()))
            .collect();
        for _ in 0..=rounds {
            breakers.iter().for_each(|breaker| call(breaker, 0, 10));
            site.clock.advance(Duration::from_secs(3_600));
        }

        let kept = events(&site, "").await.len();
        assert!((limit - 1..=limit).contains(&kept), "{kept}");
        let own = events(&site, "/0").await;
        assert_eq!(own[0]["stateTransition"], "CLOSED_TO_OPEN");
        for round in own[1..].chunks(2) {
            assert_eq!(round[0]["stateTransition"], "OPEN_TO_HALF_OPEN");
            assert_eq!(round[1]["stateTransition"], "HALF_OPEN_TO_OPEN");
        }
    }
}
