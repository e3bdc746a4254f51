//! Sending to a cluster, and moving on from a dead instance.

use std::pin::pin;
use std::rc::Rc;

use super::attempt::{self, Options};
use super::pool::Pool;
use super::pools::{Pools, View};
use crate::exchange::{Answer, Exchange, Failure, FailureKind, Request};

/// Where a route sends to, and how.
pub(crate) struct Service {
    /// Its number in the plan.
    cluster: usize,
    options: Options,
}

impl Service {
    pub(crate) fn new(cluster: usize, options: Options) -> Self {
        Self { cluster, options }
    }

    pub(crate) async fn send(
        &self,
        mut request: Box<Request>,
        pools: &Pools,
        exchange: &Rc<Exchange>,
    ) -> Answer {
        exchange.has_sick_instance.set(false);
        // The rarer ways are boxed, so that a request to one address does not carry their state.
        let mut view = pools.view(self.cluster);
        if view.pools.is_empty() {
            view = Box::pin(self.look_again(&view, pools)).await?;
        }
        let answer = match view.instances.balancer {
            None => {
                self.send_to(&view.pools[0], &mut request, pools, exchange)
                    .await
            }
            Some(_) => {
                Box::pin(self.balance(&view, Vec::new(), &mut request, pools, exchange)).await
            }
        };
        let mut reply = match answer {
            Err(failure) if failure.kind == FailureKind::Unreachable => {
                Box::pin(self.try_newcomers(&view, failure, &mut request, pools, exchange)).await?
            }
            answer => answer?,
        };
        let idle_limit = self.options.idle_limit(&reply);
        reply.body_mut().watch(exchange, idle_limit);
        Ok(reply)
    }

    /// If none of the instances in `tried` could be reached, their names may have others by now.
    async fn try_newcomers(
        &self,
        tried: &View,
        failure: Box<Failure>,
        request: &mut Request,
        pools: &Pools,
        exchange: &Exchange,
    ) -> Answer {
        let view = self.look_again(tried, pools).await?;
        let was_tried = |pool| tried.pools.iter().any(|it| Rc::ptr_eq(it, pool));
        let places = 0..view.pools.len();
        let failed = Vec::from_iter(places.filter(|place| was_tried(&view.pools[*place])));
        if failed.len() == view.pools.len() {
            return Err(failure);
        }
        self.balance(&view, failed, request, pools, exchange).await
    }

    /// Gives at least one instance.
    async fn look_again(&self, seen: &View, pools: &Pools) -> Result<Rc<View>, Box<Failure>> {
        let cluster = &pools.upstreams.clusters[self.cluster];
        (cluster.look_again(&seen.instances, self.options.timeouts.connect)).await;
        let view = Some(pools.view(self.cluster)).filter(|view| !view.pools.is_empty());
        view.ok_or_else(|| cluster.unresolved())
    }

    /// Passes over the instances at the places in `failed`, which are not all.
    async fn balance(
        &self,
        view: &View,
        mut failed: Vec<usize>,
        request: &mut Request,
        pools: &Pools,
        exchange: &Exchange,
    ) -> Answer {
        let Some(balancer) = &view.instances.balancer else {
            return self.send_to(&view.pools[0], request, pools, exchange).await;
        };
        // Once only, or a request that crashes its server would take down every instance.
        let mut may_follow_reset = attempt::is_harmless(request);
        let mut last_failure = None;
        while let Some(call) = balancer.choose(&failed, exchange) {
            exchange.has_sick_instance.set(false);
            let place = call.place;
            let attempt = pin!(self.send_to(&view.pools[place], request, pools, exchange));
            let failure = match call.run(attempt, &self.options).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            match failure.kind {
                FailureKind::Unreachable => {}
                FailureKind::Reset if std::mem::take(&mut may_follow_reset) => {}
                _ => return Err(failure),
            }
            failed.push(place);
            last_failure = Some(failure);
        }
        Err(last_failure.unwrap_or_else(|| Failure::new(FailureKind::NoInstance)))
    }

    async fn send_to(
        &self,
        pool: &Pool,
        request: &mut Request,
        pools: &Pools,
        exchange: &Exchange,
    ) -> Answer {
        let answer = attempt::send(
            request,
            pool,
            &pools.upstreams.connectors,
            &self.options,
            exchange,
        )
        .await;
        answer.map_err(|mut failure| {
            failure.detail = Some(match &failure.detail {
                Some(detail) => format!("{}: {detail}", pool.endpoint),
                None => pool.endpoint.to_string(),
            });
            failure
        })
    }
}
