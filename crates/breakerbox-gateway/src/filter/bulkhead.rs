//! `Bulkhead` limits the requests in flight.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use breakerbox::internals::Claim;
use breakerbox::{Bulkhead, BulkheadPermit, Rejected, TokioTimer};
use breakerbox_config::dialect::accepted;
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

fn read(args: &Definition<'_>, reader: &mut Reader<'_>) -> Option<Filter> {
    let name = match args.value("name") {
        Some(name) => name.text().to_owned(),
        None => reader.route.get().id.clone(),
    };
    let pipeline = reader.dialects.pipelines.get(&name);
    let declared = pipeline.and_then(|pipeline| pipeline.bulkhead.as_ref());
    let max_wait = args.duration("maxWait", duration);
    let max_wait = max_wait.or(declared.map(|declared| declared.longest_wait()));

    let is_adaptive = args.parse("adaptive", boolean);
    let (is_adaptive, max_concurrent) = match (args.parse("maxConcurrent", limit), declared) {
        (Some(Some(calls)), _) => (is_adaptive == Some(true), calls),
        (Some(None), _) => (true, BulkheadConfig::NO_CEILING),
        (None, Some(it)) => (is_adaptive.unwrap_or(it.is_adaptive), it.max_concurrent),
        (None, None) if is_adaptive == Some(true) => (true, BulkheadConfig::NO_CEILING),
        (None, None) => return args.required("maxConcurrent").and(None),
    };
    let queue = declared.map(|it| it.queue).filter(|queue| *queue > 0);
    let mut limits = BulkheadConfig::new(max_concurrent, queue, max_wait);
    limits.is_adaptive = is_adaptive;
    if *reader.bulkheads.entry(name.clone()).or_insert(limits) != limits {
        let (name, advice) = (shorten(&name), "make them equal, or give it another name");
        args.node.error(format!(
            "the bulkhead \"{name}\" has other limits elsewhere; {advice}"
        ));
    }
    accepted(limits.builder().build(), &args.node)?;
    let spec = BulkheadSpec { name, limits };
    Some(Filter::wrap(Role::GuardsUpstream, spec))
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
        fields.extend(slots.iter().flat_map(Bulkhead::describe));
        fields
    }

    fn start(&self, route: &mut StartingRoute<'_, '_>) -> Box<dyn Wrap> {
        let limit = SlotLimit::start(self, "bulkhead", route.timeouts.response, route);
        if !self.limits.is_adaptive {
            return Box::new(limit);
        }
        let key = ("bulkhead's results", &*self.name);
        Box::new(AdaptiveLimit {
            limit,
            classifier: HttpClassifier::new(),
            judge: route.handover.judge(key, None, false),
        })
    }
}

/// A timeout as long as the default says nothing about how long clients wait.
const LONG_TIMEOUT: Duration = Timeouts::DEFAULT_RESPONSE;

pub(super) struct SlotLimit {
    name: String,
    pub(super) slots: Bulkhead,
    timer: TokioTimer,
}

impl SlotLimit {
    /// Shares slots with every limit of the same `kind` and name. An adaptive limit learns from the
    /// calls' `timeout` how much queueing is harmless.
    pub(super) fn start(
        BulkheadSpec { name, limits }: &BulkheadSpec,
        kind: &'static str,
        timeout: Option<Duration>,
        route: &mut StartingRoute<'_, '_>,
    ) -> Self {
        let slots = limits.builder().build().expect("the limits were checked");
        let slots = route
            .handover
            .share((kind, name), slots, Bulkhead::take_over_slots);
        let slots = route.handover.keep_totals(name, slots);
        if let Some(timeout) = timeout.filter(|timeout| *timeout < LONG_TIMEOUT) {
            slots.set_timeout(timeout);
        }
        route.policies.limits.push(slots.clone());
        let (name, timer) = (name.clone(), TokioTimer::new());
        Self { name, slots, timer }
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
}

impl Wrap for SlotLimit {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> AnswerFuture<'a> {
        Box::pin(async move {
            let slot = self.acquire(request.claim(), next.context).await?;
            let mut reply = next.run(request).await?;
            reply.body_mut().slots().push(slot);
            Ok(reply)
        })
    }
}

/// An adaptive limit on a route without a breaker, which has to judge the calls itself.
struct AdaptiveLimit {
    limit: SlotLimit,
    classifier: HttpClassifier,
    judge: Arc<Judge>,
}

impl Wrap for AdaptiveLimit {
    /// The slot is freed when the reply's headers arrive, because a long stream is not a sign of overload.
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> AnswerFuture<'a> {
        Box::pin(async move {
            let (limit, exchange) = (&self.limit, next.context.exchange);
            let slot = limit.acquire(request.claim(), next.context).await?;
            let call = self.judge.admit(&exchange.to_judge(), Some(slot));
            let call = call.map_err(Failure::circuit_open)?;
            let mut admitted = Admitted::new(call, &self.classifier, exchange);
            let has_body = !request.body.is_empty();
            let call = pin!(next.run(request));
            let mut answer = admitted.run(has_body, Some(&limit.slots), None, call).await;
            admitted.settle(&mut answer, false);
            answer
        })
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
