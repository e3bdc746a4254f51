//! `Bulkhead`.

use breakerbox::{Bulkhead, ConfigError, TokioTimer};
use breakerbox_config::gateway::BulkheadFilter;

use super::Next;
use crate::reply::{Answer, Failure};
use crate::request::Request;

/// How many requests may wait for a slot, if any may.
const QUEUE: u32 = 1_000;

/// Clones share their slots.
#[derive(Clone)]
pub(crate) struct BulkheadPolicy {
    bulkhead: Bulkhead,
    timer: TokioTimer,
}

impl BulkheadPolicy {
    pub(crate) fn new(config: &BulkheadFilter) -> Result<Self, ConfigError> {
        let mut bulkhead = Bulkhead::builder(config.max_concurrent);
        if !config.max_wait.is_zero() {
            bulkhead = bulkhead.queue(QUEUE).max_wait(config.max_wait);
        }
        Ok(Self {
            bulkhead: bulkhead.build()?,
            timer: TokioTimer::new(),
        })
    }

    pub(super) async fn run(&self, request: Box<Request>, next: Next<'_>) -> Answer {
        let wait = self.bulkhead.acquire_async(&self.timer);
        let slot = next.visit.exchange.in_queue(wait).await;
        let slot = slot.map_err(Failure::rejected)?;
        let mut reply = next.run(request).await?;
        reply.body_mut().hold(slot);
        Ok(reply)
    }
}
