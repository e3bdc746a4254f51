//! Chooses the route that serves a request.

mod guards;
mod index;
mod table;
mod unserved;

use std::rc::Rc;

use crate::access::cors::CorsDecision;
use crate::exchange::request_id::X_REQUEST_ID;
use crate::exchange::{Answer, Exchange, Failure, Request, headers_of};
use crate::filter::{Chain, Context, ForwardMatch, Resolve};
use crate::upstream::Pools;
pub(crate) use guards::Guards;
use guards::check_token;
use table::RouteTable;
pub(crate) use unserved::unserved_forwards;

#[derive(Default)]
pub(crate) struct Router {
    pub(crate) routes: RouteTable,
    /// `breakerbox.fallbacks`, which only `forward:` paths reach.
    pub(crate) fixed_replies: RouteTable,
    pub(crate) guards: Guards,
}

impl Router {
    /// Answers a request by the first route that matches it, if CORS and its token allow.
    pub(crate) async fn dispatch(
        &self,
        mut request: Box<Request>,
        exchange: &Rc<Exchange>,
        pools: &Pools,
    ) -> Answer {
        let guards = &self.guards;
        guards.identity_headers.remove_from(&mut request.headers);
        let found = self.routes.find(&request, request.path(), |_| true);
        exchange
            .route
            .set(found.as_ref().map(|(number, _)| *number));
        if let Some((number, _)) = &found {
            let metrics = &self.routes.chains[*number].metrics;
            metrics.of_worker(exchange.client.worker).count_start();
        }
        let cors = guards.cors(&mut request, exchange, &self.routes);
        let (cors_decision, early) = cors
            .map(|it| CorsDecision::new(it, &request, exchange))
            .unzip();
        let mut answer = 'answer: {
            if let Some(answer) = early.flatten() {
                break 'answer answer;
            }
            if let Some(tokens) = &guards.tokens {
                if let Some(claims) = tokens.cached_claims(&request.headers) {
                    _ = exchange.claims.set(claims);
                } else if let Err(refusal) = Box::pin(check_token(tokens, &request, exchange)).await
                {
                    break 'answer Err(refusal);
                }
            }
            // The 404 comes after the token check, so that a client without a token cannot discover paths.
            let Some((number, variables)) = found else {
                break 'answer Err(Failure::no_route());
            };
            // The id is set after matching, so that predicates see the header that the client sent.
            (request.headers).insert(X_REQUEST_ID, exchange.id.value.clone());
            let context = Context {
                exchange,
                pools,
                routes: self,
                chain: &self.routes.chains[number],
                variables,
                earlier: None,
                cause: None,
            };
            context.start().run(request).await
        };
        if let Some(cors_decision) = cors_decision {
            cors_decision.add_to(headers_of(&mut answer));
        }
        answer
    }
}

impl Resolve for Router {
    /// Fixed replies are tried first, as Spring's controllers are. Otherwise a route for `/**`
    /// would hide them.
    fn resolve(
        &self,
        request: &Request,
        path: &str,
        is_eligible: &dyn Fn(&Chain) -> bool,
    ) -> Option<ForwardMatch<'_>> {
        let fixed = self.fixed_replies.find(request, path, |_| true);
        let is_fixed = fixed.is_some();
        let (table, (number, variables)) = match fixed {
            Some(found) => (&self.fixed_replies, found),
            None => (&self.routes, self.routes.find(request, path, is_eligible)?),
        };
        Some(ForwardMatch {
            chain: &table.chains[number],
            variables,
            is_fixed,
        })
    }
}
