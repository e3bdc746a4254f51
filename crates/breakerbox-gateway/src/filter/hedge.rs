//! `Hedge` sends a slow request again without waiting for it to fail.

use breakerbox::internals::AttemptEnd;
use breakerbox::{Outcome, RetryBudget, TokioTimer};
use breakerbox_config::dialect::accepted;
use breakerbox_config::source::scalar::{positive_duration, whole};
use breakerbox_tower::HttpClassifier;
use breakerbox_tower::internals::Blame;
use http::Method;

use super::prelude::*;
use super::retry::{copies, retry_cause};
use crate::config::web::methods;
use crate::exchange::{Ending, attempt_of};

const MAX_BACKUPS: u32 = 10;

#[derive(Clone)]
struct HedgeFilter {
    hedge: breakerbox::Hedge,
    /// Only requests with these methods are hedged.
    methods: Vec<Method>,
    classifier: HttpClassifier,
    timer: TokioTimer,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("Hedge", &["delay", "backups"], |args, _| {
    let backups = args.parse("backups", whole(1, MAX_BACKUPS)).unwrap_or(1);
    let methods = methods(args, &[Method::GET, Method::HEAD]);
    let delay = args.required("delay")?.duration(positive_duration)?;
    let hedge = breakerbox::Hedge::builder(delay).backups(backups);
    let filter = HedgeFilter {
        hedge: accepted(hedge.build(), &args.node)?,
        methods,
        classifier: HttpClassifier::new(),
        timer: TokioTimer::new(),
    };
    Some(Filter::wrap(Role::GuardsUpstream, filter))
})];

impl WrapSpec for HedgeFilter {
    fn describe(&self) -> Fields {
        let methods = fields!["methods": Field::list(&self.methods)];
        [methods, self.hedge.describe()].concat()
    }

    /// Keeps the running budget, so that a reload does not refill it.
    fn start(&self, route: &mut StartingRoute<'_, '_>) -> Box<dyn Wrap> {
        let (id, handover) = (route.id, &mut *route.handover);
        let mut hedge = handover.keep_totals(id, self.hedge.clone());
        if let Some(budget) = hedge.budget_mut() {
            // A default filter is read once, but each route has a budget of its own.
            let own = handover.share(("budget", id), RetryBudget::default(), Clone::clone_from);
            *budget = handover.keep_totals(&format!("{id}/hedge"), own);
        }
        route.policies.others.push(Box::new(hedge.clone()));
        Box::new(Self {
            hedge,
            ..self.clone()
        })
    }
}

impl Wrap for HedgeFilter {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> AnswerFuture<'a> {
        Box::pin(self.run(request, next))
    }
}

impl HedgeFilter {
    async fn run(&self, request: Box<Request>, next: Next<'_>) -> Answer {
        if request.is_websocket || !self.methods.contains(&request.method) {
            return next.run(request).await;
        }
        let mut copy = copies(&request, next.context);
        let attempt = || self.attempt(copy(), next);
        let has_client_left = &next.context.exchange.has_client_left;
        let may_repeat = || request.body.can_be_duplicated() && !has_client_left.get();
        let (answer, _) = self
            .hedge
            .race(&self.timer, attempt, |it| it.1, may_repeat)
            .await;
        answer
    }

    /// An answer that says nothing about the upstream counts as not made, so any other result is preferred.
    async fn attempt(&self, request: Box<Request>, next: Next<'_>) -> (Answer, AttemptEnd) {
        let mut answer = next.run(request).await;
        let verdict = attempt_of(&answer).judge(&self.classifier);
        let is_about_upstream = match &mut answer {
            Ok(reply) => {
                // A failed reply is kept while its backup runs, so free its bulkhead slots for the backup.
                if verdict.for_repeats.outcome != Outcome::Success {
                    reply.body_mut().slots().clear();
                }
                reply.extensions().get::<Ending>().is_none()
            }
            Err(_) => verdict.blame != Blame::Caller,
        };
        let (cause, retry_after) = (retry_cause(&answer), None);
        match is_about_upstream {
            true => (answer, AttemptEnd::Judged(verdict.for_repeats, cause)),
            false => (answer, AttemptEnd::NotMade { retry_after, cause }),
        }
    }
}
