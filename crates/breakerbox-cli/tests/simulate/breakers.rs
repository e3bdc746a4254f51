use crate::support::{Folder, figure};

const CONFIG: &str = "
breakerbox:
  breakers:
    same: {preset: hystrix}
    hystrix: {preset: hystrix, cooldown: 1s}
---
spring.config.activate.on-profile: patient
resilience4j.circuitbreaker.instances.orders.waitDurationInOpenState: 100s
";

fn names(total: &serde_json::Value) -> Vec<&str> {
    total["breakers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["name"].as_str().unwrap())
        .collect()
}

#[test]
fn those_of_a_config_run_beside_the_presets() {
    let total = Folder::new()
        .with("app.yml", CONFIG)
        .total("outage --config app.yml");
    assert_eq!(
        names(&total),
        [
            "none",
            "default",
            "hystrix",
            "resilience4j",
            "adaptive",
            "hystrix (config)",
            "same"
        ]
    );
    let refused = |breaker| figure(&total, breaker, "good_refused");
    assert_eq!(refused("same"), refused("hystrix"));
    assert_ne!(refused("hystrix (config)"), refused("hystrix"));
}

#[test]
fn profiles_and_names_choose_among_them() {
    let folder = Folder::new().with("app.yml", CONFIG);
    let total =
        folder.total("outage --config app.yml --profile patient --breaker orders --preset none");
    assert_eq!(names(&total), ["none", "orders"]);
    assert_eq!(figure(&total, "orders", "time_not_closed_s").round(), 100.0);
    folder.assert_refuses(
        "outage --config app.yml --breaker orders",
        1,
        &["\"orders\"", "hystrix, same"],
    );
}

#[test]
fn a_config_with_only_defaults_is_a_breaker() {
    let folder = Folder::new().with(
        "a.properties",
        "hystrix.command.default.circuitBreaker.sleepWindowInMilliseconds=900",
    );
    assert_eq!(
        names(&folder.total("outage --config a.properties --preset none")),
        ["none", "default (config)"]
    );
}

#[test]
fn a_config_with_errors_or_no_breakers_is_refused() {
    let folder = Folder::new()
        .with("bad.yml", "breakerbox.breakers.a.threshold: 50")
        .with("other.yml", "a: b");
    folder.assert_refuses("outage --config bad.yml", 1, &["bad.yml:1", "threshold"]);
    folder.assert_refuses("outage --config other.yml", 1, &["no breakers"]);
}
