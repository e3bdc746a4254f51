//! The probes and the token of the admin port.

use crate::support::{Gateway, Upstream, route};

#[test]
fn probes_need_no_token_and_nothing_logs_a_secret() {
    let upstream = Upstream::ok();
    let gateway = Gateway::start(
        route(&upstream, "'SetRequestHeader=key,hunter2'")
            + "breakerbox: {admin.token: hunter2, access-log: true}",
    );
    assert_eq!(
        ["/livez", "/readyz", "/metrics"].map(|path| gateway.admin(path, &[]).status()),
        [200, 200, 401]
    );
    assert_eq!(
        gateway
            .admin("/metrics", &["authorization: Bearer hunter2"])
            .status(),
        200
    );
    gateway.ask("GET /a%0Ab?key=hunter2", &["authorization: hunter2"]);
    let line = gateway.wait_for_log("request", 1);
    let expected = serde_json::json!({"method": "GET", "path": "/a%0Ab", "route": "r", "status": 200, "bytes": 2, "complete": true, "client": "127.0.0.1"});
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| assert_eq!(&line[key], value, "{key}"));
    assert!(!gateway.log().contains("hunter2"));
}
