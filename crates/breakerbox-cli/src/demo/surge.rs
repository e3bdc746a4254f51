//! A crowd that asks one service for more than it can do, and does not wait for answers.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use breakerbox_admin::internals::Switch;
use tokio::time::{MissedTickBehavior, interval};

use super::journal::Journal;
use super::load;
use super::shop::{SCARCE, SCARCE_ROUTES, SCARCE_WORK, SCARCE_WORKERS};

const TIMES_CAPACITY: u32 = 4;

pub(super) struct Surge {
    journal: Journal,
    is_on: AtomicBool,
}

impl Surge {
    pub(super) fn start(gateway: SocketAddr, journal: Journal) -> Arc<Self> {
        let is_on = AtomicBool::new(false);
        let surge = Arc::new(Self { journal, is_on });
        tokio::spawn(Arc::clone(&surge).run(gateway));
        surge
    }

    async fn run(self: Arc<Self>, gateway: SocketAddr) {
        let mut arrivals = interval(SCARCE_WORK / (SCARCE_WORKERS * TIMES_CAPACITY));
        arrivals.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            arrivals.tick().await;
            if self.is_on.load(Relaxed) {
                tokio::spawn(load::ask_once(gateway, SCARCE_ROUTES[0]));
            }
        }
    }
}

impl Switch for Surge {
    fn name(&self) -> &str {
        "surge"
    }

    fn label(&self) -> String {
        let verb = if self.is_broken() {
            "Relieve"
        } else {
            "Overload"
        };
        format!("{verb} {SCARCE}")
    }

    fn is_broken(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    fn set_broken(&self, broken: bool) {
        let news = match broken {
            true => format!("a crowd browses, with {TIMES_CAPACITY} times what it can do"),
            false => "the crowd leaves".to_owned(),
        };
        if self.is_on.swap(broken, Relaxed) != broken {
            self.journal.note(SCARCE, &news);
        }
    }
}
