//! The rate limit.

use std::time::Duration;

use breakerbox::{Rate, RateLimiter, RejectedKind};

use crate::server::Server;
use crate::support::*;

#[test]
#[ignore = "needs redis-server"]
fn one_limit_holds_across_nodes_for_each_name_and_key() {
    let server = Server::start();
    let all: [Node; 4] = nodes(&builder(&server), HOUR);
    let limiters = all
        .each_ref()
        .map(|node| node.fleet.rate_limiter("api", local_limiter(50)));
    let total: usize = std::thread::scope(|scope| {
        let threads = limiters
            .each_ref()
            .map(|limiter| scope.spawn(|| allowed(limiter, "ann", 40)));
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .sum()
    });
    assert_eq!(total, 50);
    assert_eq!(allowed(&limiters[0], "bob", 60), 50);
    assert_eq!(
        allowed(
            &all[0].fleet.rate_limiter("other", local_limiter(50)),
            "ann",
            60
        ),
        50
    );
}

#[test]
#[ignore = "needs redis-server"]
fn the_store_answers_as_the_local_limiter_would() {
    let server = Server::start();
    let [node] = nodes(&builder(&server), HOUR);
    let (behind, local) = (local_limiter(10), local_limiter(10));
    let shared = node.fleet.rate_limiter("api", behind.clone());
    for permits in [11, 0, 4, 4, 4, 2, 1, 10, u32::MAX, 0] {
        let allowance = block_on(shared.try_acquire("ann", permits));
        let in_hours = |result: Result<(), breakerbox::Rejected>| {
            let hours = |wait: Duration| wait.div_duration_f64(HOUR).round();
            result.map_err(|rejected| (rejected.kind(), rejected.retry_after().map(hours)))
        };
        assert_eq!(
            in_hours(allowance.result),
            in_hours(local.try_acquire("ann", permits)),
            "{permits}"
        );
        assert_eq!(allowance.available, local.available("ann"), "{permits}");
        assert_eq!(behind.snapshot(), local.snapshot(), "{permits}");
    }
}

#[test]
#[ignore = "needs redis-server"]
fn permits_come_back_and_a_full_bucket_expires() {
    let server = Server::start();
    let [node] = nodes(&builder(&server), HOUR);
    let local = local_limiter(2);
    let limiter = node.fleet.rate_limiter("api", local.clone());
    assert_eq!(allowed(&limiter, "ann", 3), 2);
    local.set_rate(Rate::per_second(2)).unwrap();
    wait_until("a permit is back", || allowed(&limiter, "ann", 1) == 1);
    wait_until("the bucket is gone", || {
        !server.keys().iter().any(|key| key.contains(":limit:"))
    });
}

#[test]
#[ignore = "needs redis-server"]
fn the_most_extreme_rates_work() {
    let server = Server::start();
    let [node] = nodes(&builder(&server), HOUR);
    let fastest = Rate::per_second(1_000_000_000).with_burst(u32::MAX);
    let slowest = Rate::new(1, HOUR * 24 * 365 * 100);
    for (name, rate) in [("fastest", fastest), ("slowest", slowest)] {
        let limiter = || {
            node.fleet
                .rate_limiter(name, RateLimiter::builder(rate).build_keyed(1).unwrap())
        };
        assert_eq!(
            block_on(limiter().try_acquire("", rate.burst())).result,
            Ok(())
        );
        let refused = block_on(limiter().try_acquire("", rate.burst()))
            .result
            .unwrap_err();
        assert_eq!(refused.kind(), RejectedKind::RateLimited);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_frozen_store_leaves_what_remains_of_the_local_limit() {
    let server = Server::start();
    let [node] = nodes(
        &builder(&server).rate_limit_timeout(Duration::from_millis(50)),
        HOUR,
    );
    let limiter = node.fleet.rate_limiter("api", local_limiter(10));
    assert_eq!(allowed(&limiter, "ann", 4), 4);
    server.freeze();
    assert_eq!(allowed(&limiter, "ann", 10_000), 6);
    node.wait_for_log("carrying on alone", 1);
    assert_eq!(
        node.logged("WARN breakerbox_fleet"),
        node.logged("joined the fleet")
    );
    server.thaw();
    wait_until("the store decides again", || {
        allowed(&limiter, "ann", 1) == 1
    });
}

#[test]
#[ignore = "needs redis-server"]
fn a_store_that_refuses_only_buckets_is_left_alone_for_a_while() {
    let server = Server::start();
    let [node] = nodes(&builder(&server), HOUR);
    server.ask(&[
        "ACL",
        "SETUSER",
        "default",
        "resetkeys",
        "~breakerbox:v1:{default}:*",
    ]);
    let limiter = node.fleet.rate_limiter("api", local_limiter(10));
    assert_eq!(allowed(&limiter, "ann", 1000), 10);
    assert!(server.figure("total_error_replies") < 100.0);
    node.wait_for_log("rate limits are local for now", 1);
    server.ask(&["ACL", "SETUSER", "default", "allkeys"]);
    wait_until("the store decides again", || {
        allowed(&limiter, "ann", 1) == 1
    });
    node.wait_for_log("rate limits are shared again", 1);
}

#[test]
#[ignore = "needs redis-server"]
fn a_damaged_bucket_starts_again() {
    let server = Server::start();
    let [node] = nodes(&builder(&server), HOUR);
    let limiter = || node.fleet.rate_limiter("api", local_limiter(3));
    assert_eq!(allowed(&limiter(), "ann", 5), 3);
    let bucket = server
        .keys()
        .into_iter()
        .find(|key| key.contains(":limit:"))
        .unwrap();
    for damage in [&["SET", &bucket, "nan nan"][..], &["LPUSH", &bucket, "x"]] {
        server.ask(&["DEL", &bucket]);
        server.ask(damage);
        assert_eq!(
            allowed(&limiter(), "ann", 2) + allowed(&limiter(), "ann", 3),
            3
        );
    }
    // As after the store's clock was set back: still empty, but refilling from now.
    server.ask(&["SET", &bucket, "9000000000000000 3.0"]);
    assert_eq!(allowed(&limiter(), "ann", 1), 0);
    assert!(!server.ask(&["GET", &bucket]).starts_with("9000"));
}

#[test]
#[ignore = "needs redis-server"]
fn a_limiter_outlives_its_fleet() {
    let server = Server::start();
    let [node] = nodes(&builder(&server), HOUR);
    let limiter = node.fleet.rate_limiter("api", local_limiter(3));
    drop(node);
    assert_eq!(allowed(&limiter, "ann", 5), 3);
}

#[test]
#[ignore = "needs redis-server"]
fn a_listener_that_blocks_the_fleets_thread_delays_no_limit() {
    let server = Server::start();
    let [node, operator] = nodes(&builder(&server), HOUR);
    let (release, blocked) = std::sync::mpsc::channel::<()>();
    let blocked = std::sync::Mutex::new(blocked);
    node.registry
        .subscribe(move |_| _ = blocked.lock().unwrap().recv());
    operator.db.set_mode(breakerbox::Mode::ForcedOpen);
    node.wait_for(breakerbox::State::Open);
    let limiter = || node.fleet.rate_limiter("api", local_limiter(3));
    assert_eq!(
        allowed(&limiter(), "ann", 2) + allowed(&limiter(), "ann", 2),
        3
    );
    drop(release);
}

#[test]
#[ignore = "needs redis-server"]
fn a_node_with_a_smaller_burst_refunds_nothing() {
    let server = Server::start();
    let [node] = nodes(&builder(&server), HOUR);
    let limiter = |rate| {
        node.fleet
            .rate_limiter("api", RateLimiter::builder(rate).build_keyed(1).unwrap())
    };
    let (large, small) = (
        limiter(Rate::per_second(20).with_burst(1000)),
        limiter(Rate::per_second(20)),
    );
    assert_eq!(block_on(large.try_acquire("ann", 1000)).result, Ok(()));
    let refused = block_on(small.try_acquire("ann", 1));
    assert!(refused.result.unwrap_err().retry_after().unwrap() > Duration::from_secs(10));
    assert_eq!(refused.available, 0);
}
