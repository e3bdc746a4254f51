//! Measures fleet mode on a real `redis-server`. Name a case to run only that one.

mod cost;
mod dependency;
mod node;
mod outages;
mod process;
mod traffic;

use std::time::Duration;

use breakerbox_test_servers::wait_every;

const CASES: [(&str, fn()); 6] = [
    ("spread", outages::spread),
    ("partial", outages::partial),
    ("probes", outages::probes),
    ("store", outages::store),
    ("cost", cost::run),
    ("traffic", traffic::run),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.first().map(String::as_str) {
        Some("node") => node::run(&arguments[1..]),
        None => CASES.iter().for_each(|(_, run)| run()),
        Some(wanted) => match CASES.iter().find(|(name, _)| *name == wanted) {
            Some((_, run)) => run(),
            None => panic!("the cases are {:?}", CASES.map(|(name, _)| name)),
        },
    }
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

/// Checks often, because some waits are timed.
#[track_caller]
fn wait_until(is_true: impl FnMut() -> bool) {
    wait_every(Duration::from_millis(2), "the fleet is ready", is_true);
}
