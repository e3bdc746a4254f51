//! What a healthy call costs with a fleet and without.

use std::hint::black_box;
use std::time::{Duration, Instant};

use breakerbox::{Breaker, Rate, RateLimiter, Registry};
use breakerbox_fleet::Fleet;
use breakerbox_test_servers::redis::Server;
use harness::{Contender, measure};

use crate::{verdict, wait_until};

pub(crate) fn run() {
    let server = Server::start();
    let attach = |registry: &Registry| {
        let fleet = Fleet::builder(server.url())
            .attach(registry)
            .expect("a valid URL");
        wait_until(|| fleet.is_store_reachable());
        fleet
    };
    let registry = Registry::new();
    let breakers: Vec<Breaker> = (0..100)
        .map(|index| registry.get(&index.to_string()))
        .collect();
    let call = |_| {
        drop(black_box(
            breakers[0].call(|| black_box(Ok::<u32, String>(7))),
        ))
    };
    let time = |threads| measure(&[Contender::new("", call)], threads)[0];

    // The same breaker in turns, so that the time without a fleet has no fleet's thread beside it.
    println!("\na healthy call, on one of 100 breakers");
    for threads in [1, 2] {
        let turns = [(); 5].map(|()| {
            let (alone, fleet) = (time(threads), attach(&registry));
            let attached = time(threads);
            fleet.leave();
            [alone, attached]
        });
        let [alone, attached] = [0, 1].map(|side| {
            let mut times = turns.map(|turn| turn[side]);
            times.sort_by(f64::total_cmp);
            times[2]
        });
        let ratio = attached / alone;
        println!(
            "  {threads} thread(s): {alone:.2} ns alone, {attached:.2} ns in a fleet: {ratio:.3} (1.1: {})",
            verdict(ratio <= 1.1)
        );
    }

    let fleet = attach(&registry);
    let local = RateLimiter::builder(Rate::per_second(1_000_000))
        .build_keyed(1)
        .expect("a valid rate");
    let limiter = fleet.rate_limiter("api", local);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .expect("a runtime");
    let mut times: Vec<Duration> = (0..10_000)
        .map(|_| {
            let began = Instant::now();
            runtime
                .block_on(limiter.try_acquire("all", 1))
                .result
                .expect("far below the limit");
            began.elapsed()
        })
        .collect();
    times.sort();
    println!(
        "  a shared rate limit: median {:.0?}, 99th percentile {:.0?}",
        times[5000], times[9900]
    );
    fleet.leave();
}
