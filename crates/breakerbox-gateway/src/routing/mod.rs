//! Which route serves a request.

mod index;
pub(crate) mod matching;
mod table;
mod unserved;

use std::rc::Rc;

use crate::exchange::{Answer, Exchange, Failure, Request};
use crate::filter::{Chain, Context, Found, Resolve};
use crate::upstream::Pools;
use table::Table;
pub(crate) use unserved::unserved_forwards;

#[derive(Default)]
pub(crate) struct Router {
    pub(crate) routes: Table,
    /// `breakerbox.fallbacks`, which only `forward:` paths reach.
    pub(crate) fixed_replies: Table,
}

impl Router {
    /// Answers a request by the first route that matches it.
    pub(crate) async fn dispatch(
        &self,
        request: Box<Request>,
        exchange: &Rc<Exchange>,
        pools: &Pools,
    ) -> Answer {
        let found = self.routes.find(&request, request.path(), |_| true);
        let (number, variables) = found.ok_or_else(Failure::no_route)?;
        exchange.route.set(Some(number));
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
    }
}

impl Resolve for Router {
    /// Fixed replies come first, as Spring's controllers do, or a route for `/**` would hide them.
    fn resolve(
        &self,
        request: &Request,
        path: &str,
        is_eligible: &dyn Fn(&Chain) -> bool,
    ) -> Option<Found<'_>> {
        let (table, is_fixed, (number, variables)) =
            match self.fixed_replies.find(request, path, |_| true) {
                Some(found) => (&self.fixed_replies, true, found),
                None => (
                    &self.routes,
                    false,
                    self.routes.find(request, path, is_eligible)?,
                ),
            };
        Some(Found {
            chain: &table.chains[number],
            variables,
            is_fixed,
        })
    }
}
