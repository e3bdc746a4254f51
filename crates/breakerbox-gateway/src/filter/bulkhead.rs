//! `Bulkhead` limits the requests in flight.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use breakerbox::internals::Claim;
use breakerbox::{BulkheadPermit, ConfigError, Rejected, TokioTimer};
use breakerbox_config::pipeline::BulkheadConfig;
use breakerbox_config::source::scalar::{boolean, count, duration};
use breakerbox_config::source::shorten;
use breakerbox_tower::HttpClassifier;

use super::prelude::*;
use crate::config::Timeouts;
use crate::exchange::Admitted;
use crate::judge::Judge;

#[derive(Clone)]
pub(super) struct BulkheadSpec {
    /// Filters with the same name share their slots, and must have equal limits.
    pub(super) name: String,
    pub(super) limits: BulkheadConfig,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("Bulkhead", &["maxConcurrent", "maxWait"], read)];

fn read(args: &Args<'_, '_>, reader: &mut Reader<'_, '_>) -> Option<Filter> {
    let name = match args.value("name") {
        Some(name) => name.text().to_owned(),
        None => reader.route.get().id.clone(),
    };
    let pipeline = reader.dialects.pipelines.get(&name);
    let declared = pipeline.and_then(|pipeline| pipeline.bulkhead.as_ref());
    let max_wait = args.parse("maxWait", duration);
    let max_wait = max_wait.or(declared.map(|declared| declared.longest_wait()));
    let max_wait = max_wait.unwrap_or_default();
    let is_adaptive = args.parse("adaptive", boolean);
    let (is_adaptive, max_concurrent) = match (args.parse("maxConcurrent", limit), declared) {
        (Some(Some(calls)), _) => (is_adaptive == Some(true), calls),
        (Some(None), _) => (true, BulkheadConfig::NO_CEILING),
        (None, Some(it)) => (is_adaptive.unwrap_or(it.is_adaptive), it.max_concurrent),
        (None, None) if is_adaptive == Some(true) => (true, BulkheadConfig::NO_CEILING),
        (None, None) => return args.required("maxConcurrent").and(None),
    };
    let queue = match declared.map(|declared| declared.queue) {
        _ if max_wait.is_zero() => 0,
        Some(queue @ 1..) => queue,
        _ => BulkheadConfig::DEFAULT_QUEUE,
    };
    let max_wait = Some(max_wait).filter(|_| queue > 0);
    let limits = BulkheadConfig {
        is_adaptive,
        max_concurrent,
        queue,
        max_wait,
    };
    if *reader.bulkheads.entry(name.clone()).or_insert(limits) != limits {
        let (name, advice) = (shorten(&name), "make them equal, or give it another name");
        (args.node()).error(format!(
            "the bulkhead \"{name}\" has other limits elsewhere; {advice}"
        ));
    }
    Some(Filter::wrap(
        Access::GUARDS_UPSTREAM,
        BulkheadSpec { name, limits },
    ))
}

/// A number of calls, or `None` for `adaptive`.
fn limit(text: &str) -> Result<Option<u32>, String> {
    match text.eq_ignore_ascii_case("adaptive") {
        true => Ok(None),
        false => (count(text).map(Some)).map_err(|reason| format!("{reason}, or write adaptive")),
    }
}

impl WrapSpec for BulkheadSpec {
    fn describe(&self) -> Fields {
        let slots = self.limits.builder().build();
        let mut fields = fields!["name": &*self.name];
        fields.extend(slots.iter().flat_map(breakerbox::Bulkhead::describe));
        fields
    }

    fn prepare(&self, route: &mut Preparation<'_>) -> Result<Box<dyn Wrap>, ConfigError> {
        Ok(Box::new(Bulkhead::new(
            self,
            route.response_timeout,
            route,
        )?))
    }
}

/// A timeout as long as the default says nothing about how long clients wait.
const LONG_TIMEOUT: Duration = Timeouts::DEFAULT_RESPONSE;

pub(super) struct Bulkhead {
    name: String,
    pub(super) slots: breakerbox::Bulkhead,
    timer: TokioTimer,
    /// The calls' timeout, from which an adaptive limit learns how much queueing is harmless.
    timeout: Option<Duration>,
    /// The classifier and the judge are used only by an adaptive limit on a route without a breaker.
    classifier: HttpClassifier,
    judge: Arc<Judge>,
}

impl Bulkhead {
    pub(super) fn new(
        spec: &BulkheadSpec,
        timeout: Option<Duration>,
        route: &Preparation<'_>,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            name: spec.name.clone(),
            slots: spec.limits.builder().build()?,
            timer: TokioTimer::new(),
            timeout: timeout.filter(|timeout| *timeout < LONG_TIMEOUT),
            classifier: HttpClassifier::new(),
            judge: route.judge(),
        })
    }

    pub(super) async fn acquire(
        &self,
        claim: Claim,
        context: &Context<'_>,
    ) -> Result<BulkheadPermit, Box<Failure>> {
        let wait = self.slots.acquire_async_as(claim, Some(&self.timer), None);
        let kind = match self.slots.is_adaptive() {
            true => FailureKind::AdaptiveLimit,
            false => FailureKind::BulkheadFull,
        };
        let slot = context.exchange.in_queue(kind, &self.name, wait).await;
        slot.map_err(|rejected| refusal(kind, &self.name, rejected, context))
    }

    /// Takes a slot if one is free. Finding no slot does not count as a refusal.
    pub(super) fn free_slot(&self, claim: Claim) -> Option<BulkheadPermit> {
        self.slots.free_slot(claim)
    }

    /// Shares slots with every bulkhead of the same `kind` and name.
    pub(super) fn share(&mut self, kind: &'static str, handover: &mut Handover<'_>) {
        handover.share(
            (kind, &self.name),
            &mut self.slots,
            breakerbox::Bulkhead::take_over_slots,
        );
        handover.keep_totals(&self.name, &mut self.slots);
        if let Some(timeout) = self.timeout {
            self.slots.set_timeout(timeout);
        }
    }

    /// The slot is freed when the reply's headers arrive, because a long stream is not a sign of overload.
    async fn run_adaptive(&self, request: Box<Request>, next: Next<'_>) -> Answer {
        let exchange = next.context.exchange;
        let slot = self.acquire(request.claim(), next.context).await?;
        let call = self.judge.admit(&exchange.to_judge(), Some(slot));
        let mut admitted = Admitted::new(
            call.map_err(Failure::circuit_open)?,
            &self.classifier,
            exchange,
        );
        let has_body = !request.body.is_empty();
        let call = pin!(next.run(request));
        let mut answer = admitted.run(has_body, Some(&self.slots), None, call).await;
        admitted.settle(&mut answer, false);
        answer
    }
}

impl Wrap for Bulkhead {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> AnswerFuture<'a> {
        if self.slots.is_adaptive() {
            return Box::pin(self.run_adaptive(request, next));
        }
        Box::pin(async move {
            let slot = self.acquire(request.claim(), next.context).await?;
            let mut reply = next.run(request).await?;
            reply.body_mut().slots().push(slot);
            Ok(reply)
        })
    }

    fn commit(&mut self, _: &str, handover: &mut Handover<'_>) {
        self.share("bulkhead", handover);
        self.judge = handover.judge(("bulkhead's results", &self.name), None, false);
    }

    fn list_policies(&self, policies: &mut RoutePolicies) {
        policies.limits.push(self.slots.clone());
    }
}

/// Counts a bulkhead's refusal for the route.
pub(super) fn refusal(
    kind: FailureKind,
    name: &str,
    rejected: Rejected,
    context: &Context<'_>,
) -> Box<Failure> {
    context.counters().count_limited();
    Failure::rejected(kind, name, rejected)
}
