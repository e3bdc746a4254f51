//! A crowd that asks one service for more than it can do, and does not wait for answers.

use std::net::SocketAddr;
use std::sync::Arc;

use breakerbox_admin::internals::Switch;
use tokio::time::{MissedTickBehavior, interval};

use super::journal::Journal;
use super::load;
use super::shop::{SCARCE, SCARCE_ROUTES, SCARCE_WORK, SCARCE_WORKERS};

const TIMES_CAPACITY: u32 = 4;

/// Returns the switch that turns the surge on and off.
pub(super) fn start(gateway: SocketAddr, journal: Journal) -> Arc<Switch> {
    let labels = ["Overload", "Relieve"].map(|verb| format!("{verb} {SCARCE}"));
    let begins = format!("a crowd browses, with {TIMES_CAPACITY} times what it can do");
    let switch = Switch::new("surge", labels, move |is_on| {
        journal.note(SCARCE, if is_on { &begins } else { "the crowd leaves" });
    });
    tokio::spawn(send_requests(gateway, Arc::clone(&switch)));
    switch
}

async fn send_requests(gateway: SocketAddr, switch: Arc<Switch>) {
    let mut arrivals = interval(SCARCE_WORK / (SCARCE_WORKERS * TIMES_CAPACITY));
    arrivals.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        arrivals.tick().await;
        if switch.is_on() {
            tokio::spawn(load::ask_once(gateway, SCARCE_ROUTES[0]));
        }
    }
}
