//! `Bulkhead`.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use breakerbox::internals::{free_slot, set_timeout, take_over_slots};
use breakerbox::{BulkheadPermit, ConfigError, Rejected, TokioTimer};
use breakerbox_config::gateway::Route;
use breakerbox_config::gateway::filter::bulkhead::Bulkhead as Spec;

use super::chain::{Context, Next, Running, Wrap};
use super::handover::Handover;
use crate::exchange::{Admitted, Answer, Failure, Request, Statuses, Witnesses};
use crate::metrics::RoutePolicies;

/// A timeout this long, as the default is, says nothing of how long clients wait.
const LONG_TIMEOUT: Duration = Route::DEFAULT_RESPONSE_TIMEOUT;

pub(super) struct Bulkhead {
    name: String,
    pub(super) slots: breakerbox::Bulkhead,
    timer: TokioTimer,
    /// That of the calls, by which an adaptive one knows how long a queue is harmless.
    timeout: Option<Duration>,
    /// These two are for an adaptive one on a route without a breaker.
    statuses: Statuses,
    witnesses: Arc<Witnesses>,
}

impl Bulkhead {
    pub(super) fn new(spec: &Spec, timeout: Option<Duration>) -> Result<Self, ConfigError> {
        let mut slots = breakerbox::Bulkhead::builder(spec.max_concurrent);
        if spec.is_adaptive {
            slots = slots.adaptive();
        }
        if spec.queue > 0 {
            slots = slots.queue(spec.queue).max_wait(spec.max_wait);
        }
        Ok(Self {
            name: spec.name.clone(),
            slots: slots.build()?,
            timer: TokioTimer::new(),
            timeout: timeout.filter(|timeout| *timeout < LONG_TIMEOUT),
            statuses: Statuses::default(),
            witnesses: Arc::default(),
        })
    }

    pub(super) async fn acquire(
        &self,
        context: &Context<'_>,
    ) -> Result<BulkheadPermit, Box<Failure>> {
        let wait = self.slots.acquire_async(&self.timer);
        let slot = context.exchange.in_queue(wait).await;
        slot.map_err(|rejected| refusal(rejected, context))
    }

    /// A slot if one is free. Finding none refuses nothing.
    pub(super) fn free_slot(&self) -> Option<BulkheadPermit> {
        free_slot(&self.slots)
    }

    /// Shares the slots of all bulkheads of this `kind` and its name.
    pub(super) fn share(&mut self, kind: &'static str, handover: &mut Handover<'_>) {
        handover.share((kind, &self.name), &mut self.slots, take_over_slots);
        handover.keep_totals(&self.name, &mut self.slots);
        if let Some(timeout) = self.timeout {
            set_timeout(&self.slots, timeout);
        }
    }

    /// The slot ends at the reply's head: a long stream is no wait for the upstream.
    async fn run_adaptive(&self, request: Box<Request>, next: Next<'_>) -> Answer {
        let exchange = next.context.exchange;
        let slot = self.acquire(next.context).await?;
        let mut admitted = Admitted::new(Some(slot), None, &self.witnesses, exchange)?;
        let has_body = !request.body.is_empty();
        let call = pin!(next.run(request));
        let mut answer = match has_body {
            true => Box::pin(admitted.during_upload(Some(&self.slots), None, call)).await,
            false => call.await,
        };
        admitted.judge(&self.statuses, &mut answer);
        answer
    }
}

impl Wrap for Bulkhead {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> Running<'a> {
        if self.slots.is_adaptive() {
            return Box::pin(self.run_adaptive(request, next));
        }
        Box::pin(async move {
            let slot = self.acquire(next.context).await?;
            let mut reply = next.run(request).await?;
            reply.body_mut().slots().push(slot);
            Ok(reply)
        })
    }

    fn commit(&mut self, _: &str, handover: &mut Handover<'_>) {
        self.share("bulkhead", handover);
        handover.keep(("bulkhead's clients", &self.name), &mut self.witnesses);
    }

    fn list_policies(&self, policies: &mut RoutePolicies) {
        policies.others.push(Box::new(self.slots.clone()));
        policies.bulkhead.get_or_insert_with(|| self.slots.clone());
    }
}

/// Counts a bulkhead's refusal for the route.
pub(super) fn refusal(rejected: Rejected, context: &Context<'_>) -> Box<Failure> {
    context.counters().count_limited();
    Failure::rejected(rejected)
}
