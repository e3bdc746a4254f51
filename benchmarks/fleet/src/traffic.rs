//! What the store sees of 10 and of 100 nodes in this process, with 100 breakers each.

use std::thread::sleep;
use std::time::{Duration, Instant};

use breakerbox::{Breaker, Registry, Settings};
use breakerbox_fleet::Fleet;
use breakerbox_test_servers::redis::Server;

use crate::node::COOLDOWN;
use crate::wait_until;

const BREAKERS: usize = 100;
const SPAN: Duration = Duration::from_secs(4);

pub(crate) fn run() {
    println!(
        "\nthe store's load, per second{:>24} {:>9} {:>8} {:>8} {:>6}",
        "calls", "requests", "kB in", "kB out", "CPU %"
    );
    for count in [10, 100] {
        let server = Server::start();
        let empty = server.figure("used_memory");
        let nodes: Vec<(Vec<Breaker>, Fleet)> = (0..count).map(|_| join(&server)).collect();
        wait_until(|| nodes.iter().all(|(_, fleet)| fleet.is_store_reachable()));
        let calls = |down: usize| {
            let breakers = nodes
                .iter()
                .flat_map(|(breakers, _)| breakers.iter().enumerate());
            for (index, breaker) in breakers {
                let _ = breaker.call(|| (index >= down).then_some(()).ok_or(()));
            }
            count * BREAKERS
        };
        report(&server, count, "no calls", || 0);
        report(&server, count, "healthy calls", || calls(0));
        report(&server, count, "1 dependency goes down", || calls(1));
        report(&server, count, "10 more go down", || calls(11));
        println!(
            "  {count:>3} nodes take {:.1} MB in the store, connections included",
            (server.figure("used_memory") - empty) / 1e6
        );
        std::thread::scope(|scope| {
            nodes
                .iter()
                .for_each(|(_, fleet)| drop(scope.spawn(|| fleet.leave())))
        });
    }
}

fn join(server: &Server) -> (Vec<Breaker>, Fleet) {
    let registry = Registry::builder()
        .defaults(Settings::consecutive(5, COOLDOWN))
        .build()
        .expect("valid settings");
    let breakers = (0..BREAKERS)
        .map(|index| registry.get(&format!("service-{index}")))
        .collect();
    (
        breakers,
        Fleet::builder(server.url())
            .attach(&registry)
            .expect("a valid URL"),
    )
}

/// Repeats `make_calls`, which says how many it made, and prints what the store did meanwhile.
fn report(server: &Server, nodes: usize, what: &str, make_calls: impl Fn() -> usize) {
    let read = || {
        let stats = server.ask(&["INFO", "commandstats"]);
        let scripts = stats.lines().find_map(|line| {
            line.strip_prefix("cmdstat_evalsha:calls=")?
                .split(',')
                .next()
        });
        [
            scripts
                .and_then(|calls| calls.parse().ok())
                .expect("nodes have run the script"),
            server.figure("total_net_input_bytes") / 1e3,
            server.figure("total_net_output_bytes") / 1e3,
            (server.figure("used_cpu_sys") + server.figure("used_cpu_user")) * 100.0,
        ]
    };
    // Reading the figures is traffic too, and two readings in a row show how much.
    let (first, before) = (read(), read());
    let (began, mut calls) = (Instant::now(), 0);
    while began.elapsed() < SPAN {
        calls += make_calls();
        sleep(Duration::from_millis(10));
    }
    let (seconds, after) = (began.elapsed().as_secs_f64(), read());
    let [requests, input, output, cpu] =
        [0, 1, 2, 3].map(|at| (after[at] - before[at] - (before[at] - first[at])) / seconds);
    let calls = calls as f64 / seconds;
    println!(
        "  {nodes:>3} nodes, {what:<28} {calls:>10.0} {requests:>9.0} {input:>8.1} {output:>8.1} {cpu:>6.1}"
    );
}
