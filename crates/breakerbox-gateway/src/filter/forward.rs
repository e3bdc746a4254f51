//! `forward:` paths, as a fallback or as a route's target.

use std::iter::successors;

use super::chain::{AnswerFuture, Chain, Context, FallbackCause, ForwardMatch, Next, Wrap};
use crate::config::PathTemplate;
use crate::exchange::{Answer, Ending, Failure, FailureKind, Request};

/// The most routes that one request passes through.
const MAX_ROUTES: usize = 8;

/// A `forward:` path, and the route or fixed reply that serves the path.
pub(super) struct ForwardDestination<'a> {
    path: String,
    found: ForwardMatch<'a>,
}

impl<'a> ForwardDestination<'a> {
    /// Skips the routes that the request has already passed through, which prevents loops.
    pub(super) fn find(path: &PathTemplate, request: &Request, from: &Context<'a>) -> Option<Self> {
        let path = from.variables.path(path).ok()?.into_owned();
        let visited = successors(Some(from), |context| context.earlier);
        let is_new = |chain: &Chain| !visited.clone().any(|it| std::ptr::eq(it.chain, chain));
        let has_room = visited.clone().count() < MAX_ROUTES;
        let found = (from.routes).resolve(request, &path, &|chain| has_room && is_new(chain))?;
        Some(Self { path, found })
    }

    pub(super) fn reads_body(&self) -> bool {
        !self.found.is_fixed
    }

    pub(super) async fn answer(
        self,
        mut request: Box<Request>,
        from: &Context<'_>,
        cause: Option<&FallbackCause>,
    ) -> Answer {
        request.set_path(&self.path)?;
        let context = Context {
            chain: self.found.chain,
            variables: self.found.variables,
            earlier: Some(from),
            cause,
            ..*from
        };
        let answer = context.start().run(request).await;
        // A fixed reply has no counters, and never counts as a failed fallback, whatever its status.
        if !self.found.is_fixed {
            let reason = reason_of(&answer);
            context.counters().count_forwarded(reason);
            if reason.is_some() && cause.is_some() && from.cause.is_none() {
                from.counters().count_failed_fallback();
            }
        }
        answer
    }
}

/// Why a route has failed to serve a request, judged by the answer's status and not by its body.
fn reason_of(answer: &Answer) -> Option<FailureKind> {
    match answer {
        Ok(reply) => match reply.extensions().get::<Ending>() {
            Some(hidden) => hidden.reason(),
            None => (reply.status().is_server_error()).then_some(FailureKind::ErrorStatus),
        },
        Err(failure) => failure.ending.reason(),
    }
}

/// The last step of a route whose `uri` is a `forward:` path.
pub(crate) struct ForwardTarget(pub(crate) PathTemplate);

impl Wrap for ForwardTarget {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> AnswerFuture<'a> {
        let from = next.context;
        Box::pin(async move {
            let destination = ForwardDestination::find(&self.0, &request, from);
            let destination = destination.ok_or_else(Failure::no_route)?;
            destination.answer(request, from, from.cause).await
        })
    }
}
