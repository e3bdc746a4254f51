//! Logs when a limit starts and stops refusing requests, in place of a line for each refusal.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::ending::{Ending, FailureKind};
use crate::lock::lock;

/// A limit is logged as lifted once it has refused nothing for this long.
const QUIET: Duration = Duration::from_secs(5);

/// How often a limit that stays engaged is logged again.
const REMINDER: Duration = Duration::from_secs(60);

/// The limits that are refusing requests, by kind and name. All workers share this log.
#[derive(Default)]
pub(super) struct LimitLog(Mutex<HashMap<String, Refusals>>);

struct Refusals {
    count: u64,
    last_at: Instant,
}

impl LimitLog {
    pub(super) fn note(self: &Arc<Self>, ending: &Ending, route: Option<&str>, now: Instant) {
        use FailureKind::{AdaptiveLimit, BulkheadFull, RateLimited};
        let Ending::Refused(AdaptiveLimit | BulkheadFull | RateLimited, _) = ending else {
            return;
        };
        let limit = ending.refused_by().unwrap_or_default();
        let mut engaged = lock(&self.0);
        let entry = engaged.entry(limit);
        if let Entry::Vacant(new) = &entry {
            tracing::warn!(target: "breakerbox_gateway", limit = new.key(), route, "limit engaged");
            tokio::task::spawn_local(Arc::clone(self).follow(new.key().clone(), now));
        }
        let refusals = entry.or_insert(Refusals {
            count: 0,
            last_at: now,
        });
        refusals.count += 1;
        refusals.last_at = refusals.last_at.max(now);
    }

    async fn follow(self: Arc<Self>, limit: String, began: Instant) {
        let (mut quiet_at, mut logged_at) = (began + QUIET, began);
        loop {
            sleep_until(quiet_at).await;
            let mut engaged = lock(&self.0);
            let (refused, last_at) = (engaged[&limit].count, engaged[&limit].last_at);
            let seconds = (last_at - began).as_millis() as f64 / 1e3;
            if last_at + QUIET <= quiet_at {
                engaged.remove(&limit);
                tracing::info!(target: "breakerbox_gateway", limit, refused, seconds, "limit lifted");
                return;
            }
            if last_at >= logged_at + REMINDER {
                logged_at = last_at;
                tracing::warn!(target: "breakerbox_gateway", limit, refused, seconds, "limit still engaged");
            }
            quiet_at = last_at + QUIET;
        }
    }
}
