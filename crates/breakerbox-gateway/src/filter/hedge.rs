//! `Hedge`.

use breakerbox::internals::hedge_while;
use breakerbox::{ConfigError, Hedge, Outcome, TokioTimer};
use breakerbox_config::gateway::HedgeFilter;
use breakerbox_tower::HttpClassifier;
use http::Method;

use super::Next;
use crate::reply::Answer;
use crate::request::Request;

pub(crate) struct HedgePolicy {
    hedge: Hedge,
    methods: Vec<Method>,
    classifier: HttpClassifier,
    timer: TokioTimer,
}

impl HedgePolicy {
    pub(crate) fn new(config: &HedgeFilter) -> Result<Self, ConfigError> {
        Ok(Self {
            hedge: Hedge::builder(config.delay)
                .backups(config.backups)
                .build()?,
            methods: config.methods.clone(),
            classifier: HttpClassifier::new(),
            timer: TokioTimer::new(),
        })
    }

    pub(super) async fn run(&self, request: Box<Request>, next: Next<'_>) -> Answer {
        if request.is_websocket || !self.methods.contains(&request.method) {
            return next.run(request).await;
        }
        let mut is_backup = false;
        let attempt = || {
            if std::mem::replace(&mut is_backup, true) {
                next.visit.route.metrics.count_retry();
            }
            next.run(request.clone())
        };
        let judge = |answer: &Answer| match answer {
            Ok(reply) => Some(
                self.classifier
                    .outcome(reply.status(), reply.headers())
                    .unwrap_or(Outcome::Success)
                    .into(),
            ),
            Err(failure) => {
                (failure.kind.outcome() == Outcome::Failure).then(|| Outcome::Failure.into())
            }
        };
        let may_repeat =
            || request.body.can_be_duplicated() && !next.visit.exchange.has_client_left.get();
        hedge_while(&self.hedge, &self.timer, attempt, judge, may_repeat).await
    }
}
