//! What needs no server.

use std::time::Duration;

use breakerbox::{Registry, State};
use breakerbox_fleet::{Error, Fleet, FleetBuilder, FleetRateLimiter};

use crate::server::Server;
use crate::support::*;

fn refusal(builder: FleetBuilder) -> String {
    let registry = Registry::new();
    let error = builder.attach(&registry).unwrap_err();
    assert_eq!(registry.fleet_status(), None);
    format!("{error} {error:?}")
}

#[test]
fn an_invalid_setting_is_named() {
    let server = Server::stopped();
    let valid = || builder(&server);
    let tls = Fleet::builder(format!("rediss://{}", server.address));
    let cases = [
        (valid().quorum(0.0), "quorum is 0,"),
        (valid().quorum(f64::NAN), "quorum is NaN,"),
        (valid().namespace(""), "namespace has 0 bytes"),
        (
            valid().namespace("n".repeat(201)),
            "namespace has 201 bytes",
        ),
        (
            valid().rate_limit_timeout(Duration::ZERO),
            "rate_limit_timeout is 0ns",
        ),
        (
            valid().rate_limit_timeout(HOUR),
            "rate_limit_timeout is 3600s",
        ),
        (valid().ca_certificates("x"), "the url is not rediss://"),
        (tls.ca_certificates("x"), "in PEM format"),
    ];
    for (builder, expected) in cases {
        let message = refusal(builder);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_bad_url_is_refused_without_being_quoted() {
    let address = Server::stopped().address;
    for url in [
        format!("http://:hunter2@{address}"),
        format!(":hunter2@{address}"),
        format!("redis://:hunter2@{address}/first"),
        format!("redis://:hunter2@{address}?protocol=hunter2"),
        format!("rediss://:hunter2@{address}#insecure"),
        format!("redis://{address}#hunter2@{address}"),
        format!("redis://{address}?hunter2@{address}"),
        format!("redis://:hunter2/x@{address}"),
    ] {
        let builder = Fleet::builder(&url);
        let text = format!("{builder:?}") + &refusal(builder);
        assert!(
            text.contains("write redis://") && !text.contains("hunter2"),
            "{url}: {text}"
        );
    }
}

#[test]
fn without_a_store_everything_is_local() {
    let server = Server::stopped();
    let node = Node::new(&builder(&server), HOUR);
    node.wait_for_log("carrying on alone", 1);
    assert!(!node.fleet.is_store_reachable());
    assert!(node.call(true));
    node.trip();
    assert_eq!(node.state(), State::Open);
    assert_eq!(
        allowed(&node.fleet.rate_limiter("api", local_limiter(3)), "ann", 5),
        3
    );
}

#[tokio::test]
async fn a_registry_has_one_fleet_at_a_time_also_inside_a_runtime() {
    // A fleet with no subscriber can make `tracing` turn its events off for the other tests too.
    let subscriber = tracing_subscriber::fmt().with_writer(std::io::sink);
    let _log = tracing::subscriber::set_default(subscriber.finish());
    let (server, registry) = (Server::stopped(), Registry::new());
    let first = builder(&server).attach(&registry).unwrap();
    let error = builder(&server).attach(&registry).unwrap_err();
    assert_eq!(
        error.to_string(),
        "the registry is attached to a fleet already"
    );
    first.leave();
    drop(builder(&server).attach(&registry).unwrap());
    wait_until("dropping has detached it", || {
        registry.fleet_status().is_none()
    });
}

#[test]
fn the_public_types_cross_threads() {
    fn shared<T: Send + Sync + 'static>() {}
    fn sent(_: impl Send) {}
    shared::<(Fleet, FleetBuilder, FleetRateLimiter, Error)>();
    let _ = |limiter: FleetRateLimiter| sent(limiter.try_acquire("key", 1));
}
