//! What the page is told. `browser-tests/` checks what it makes of that.

use std::time::Duration;

use breakerbox::{ManualClock, Registry, Settings};
use breakerbox_admin::Admin;
use serde_json::{Value, json};

use crate::support::{Site, call, status};

async fn data(admin: &Admin) -> Value {
    status(admin, "route=orders").await
}

fn transitions(data: &Value) -> Value {
    let all = data["page"]["selected"]["breaker"]["transitions"]
        .as_array()
        .unwrap()
        .iter();
    all.map(|each| each["text"].as_str().unwrap().split(';').next())
        .collect()
}

#[tokio::test]
async fn an_outage_keeps_its_start_and_cause_through_failed_probes() {
    let clock = ManualClock::new();
    let registry = Registry::builder().clock(clock.clone()).build().unwrap();
    let admin = Admin::builder(registry.clone()).build().unwrap();
    let orders = registry.configure("orders", Settings::adaptive()).unwrap();
    let wait = |seconds| clock.advance(Duration::from_secs(seconds));
    let story = |data: &Value| {
        let text = data["routes"][0]["parts"][0]["text"].as_str().unwrap();
        text.split('.').next().unwrap().to_owned()
    };
    let cause = "more calls failed than chance explains";

    call(&orders, 0, 8);
    for _ in 0..300 {
        wait(10);
        call(&orders, 0, 1);
    }
    wait(7);
    let during = data(&admin).await;
    assert_eq!(
        story(&during),
        format!("Opened 50 min 7 s ago because {cause}")
    );
    let expected = json!([
        "A probe failed, 300 times",
        "More calls failed than chance explains"
    ]);
    assert_eq!(transitions(&during), expected);

    call(&orders, 20, 0);
    wait(2);
    assert_eq!(story(&data(&admin).await), "");
    call(&orders, 0, 8);
    wait(10);
    call(&orders, 0, 1);
    let again = data(&admin).await;
    assert_eq!(story(&again), format!("Opened 10 s ago because {cause}"));
    assert_eq!(transitions(&again)[0], "A probe failed");
    assert_eq!(transitions(&again)[4], expected[0]);
}

#[tokio::test]
async fn every_file_of_the_page_is_served_and_may_load_nothing_from_elsewhere() {
    let site = Site::start().await;
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/page")).unwrap() {
        let file = file.unwrap();
        let answer = site
            .get(&format!("/dashboard/{}", file.file_name().display()))
            .await;
        assert_eq!(answer.text, std::fs::read_to_string(file.path()).unwrap());
        let policy = answer.headers["content-security-policy"].to_str().unwrap();
        assert!(
            policy.starts_with("default-src 'none'") && policy.contains("frame-ancestors 'none'")
        );
    }
}
