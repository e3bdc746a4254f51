//! `Bulkhead`.

use breakerbox::internals::take_over_slots;
use breakerbox::{ConfigError, TokioTimer};
use breakerbox_config::gateway::filter::bulkhead::Bulkhead as Spec;

use super::chain::{Next, Running, Wrap};
use super::handover::Handover;
use crate::exchange::{Failure, Request};

pub(super) struct Bulkhead {
    name: String,
    slots: breakerbox::Bulkhead,
    timer: TokioTimer,
}

impl Bulkhead {
    pub(super) fn new(spec: &Spec) -> Result<Self, ConfigError> {
        let mut slots = breakerbox::Bulkhead::builder(spec.max_concurrent);
        if spec.queue > 0 {
            slots = slots.queue(spec.queue).max_wait(spec.max_wait);
        }
        Ok(Self {
            name: spec.name.clone(),
            slots: slots.build()?,
            timer: TokioTimer::new(),
        })
    }
}

impl Wrap for Bulkhead {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> Running<'a> {
        Box::pin(async move {
            let wait = self.slots.acquire_async(&self.timer);
            let slot = next.context.exchange.in_queue(wait).await;
            let slot = slot.map_err(Failure::rejected)?;
            let mut reply = next.run(request).await?;
            reply.body_mut().slots().push(slot);
            Ok(reply)
        })
    }

    fn commit(&mut self, _: &str, handover: &mut Handover<'_>) {
        handover.share(("bulkhead", &self.name), &mut self.slots, take_over_slots);
    }
}
