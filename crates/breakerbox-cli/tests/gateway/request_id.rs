//! Following a request.

use std::collections::HashSet;

use serde_json::Value;

use crate::support::{Gateway, Refusing, Upstream, route};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

#[test]
fn a_sane_id_is_kept_and_any_other_replaced() {
    let upstream = Upstream::sending("HTTP/1.1 204 X\r\nx-request-id: its-own\r\n\r\n");
    let gateway = Gateway::start(route(&upstream, ""));
    let id_for = |headers: &[&str]| {
        let answer = gateway.ask("GET /", headers);
        let id = answer.header("x-request-id").unwrap().to_owned();
        assert_eq!(upstream.last().header("x-request-id"), Some(&*id));
        id
    };
    assert_eq!(id_for(&["x-request-id: Root=1-a_b.c"]), "Root=1-a_b.c");
    assert_eq!(id_for(&["x-request-id: a", "x-request-id: b"]), "a");
    let long = format!("x-request-id: {}", "a".repeat(129));
    let others = [
        "a: b",
        "a: b",
        "x-request-id:",
        "x-request-id: a\" b",
        "x-request-id: é",
        &long,
    ];
    let made = HashSet::from(others.map(|header| id_for(&[header])));
    assert_eq!(made.len(), others.len());
    assert!(
        made.iter()
            .all(|id| id.len() == 32 && u128::from_str_radix(id, 16).is_ok())
    );
}

#[test]
fn errors_and_the_log_have_it_with_the_trace() {
    let down = Refusing::new();
    let gateway = Gateway::start("breakerbox.access-log: true\n".to_owned() + &route(&down, ""));
    let zeros = "0".repeat(32);
    for (number, (parent, trace)) in [
        (format!("00-{TRACE}-00f067aa0ba902b7-01"), Some(TRACE)),
        (format!("01-{TRACE}-00f067aa0ba902b7-01-more"), Some(TRACE)),
        (format!("00-{TRACE}-00f067aa0ba902b7-01-more"), None),
        (format!("00-{zeros}-00f067aa0ba902b7-01"), None),
        (format!("00-{TRACE}"), None),
    ]
    .into_iter()
    .enumerate()
    {
        let answer = gateway.ask("GET /", &[&format!("traceparent: {parent}")]);
        let body: Value = serde_json::from_slice(&answer.body).unwrap();
        let line = gateway.wait_for_log("request", number + 1);
        let id = answer.header("x-request-id").unwrap();
        assert!(body["requestId"] == id && line["id"] == id);
        assert_eq!(
            [body["traceId"].as_str(), line["trace_id"].as_str()],
            [trace; 2]
        );
        assert_eq!(
            gateway.wait_for_log("upstream failed", number + 1)["id"],
            id
        );
    }
}

#[test]
fn predicates_see_the_clients_and_filters_have_the_last_word() {
    let upstream = Upstream::ok();
    let routes = route(&upstream, "RemoveRequestHeader=X-Request-Id")
        + &format!(
            "- {{uri: '{upstream}', order: -1, predicates: [Header=X-Request-Id], filters: ['AddRequestHeader=X-Request-Id,set']}}\n"
        );
    let gateway = Gateway::start(routes);
    gateway.get("/");
    assert_eq!(upstream.last().header("x-request-id"), None);
    gateway.ask("GET /", &["x-request-id: 1"]);
    assert_eq!(upstream.last().header("x-request-id"), Some("set"));
}
