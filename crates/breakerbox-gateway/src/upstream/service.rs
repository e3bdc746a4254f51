//! Sending to a route's addresses, and moving on from a dead one.

use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use breakerbox::{Breaker, Registry};
use breakerbox_config::gateway::Route;
use http_body::Body;

use super::attempt::{self, Options};
use super::balancer::{Balancer, Member};
use super::health::Health;
use super::pool::Pools;
use crate::exchange::{Answer, Exchange, Failure, FailureKind, Request};

/// The addresses that a route sends to; at least one.
pub(crate) struct Service {
    addresses: Addresses,
    options: Options,
    response_timeout: Option<Duration>,
    body_idle_timeout: Option<Duration>,
}

enum Addresses {
    One(usize),
    Many(Balancer),
}

pub(crate) struct Instance {
    /// The number of its address.
    pub(crate) pool: usize,
    /// `None` for a service's only address.
    pub(crate) breaker: Option<Breaker>,
}

impl Service {
    pub(crate) fn new(instances: Vec<Instance>, route: &Route) -> Self {
        let first = instances[0].pool;
        let member = |instance: Instance| {
            Some(Member {
                pool: instance.pool,
                breaker: instance.breaker?,
                health: Arc::default(),
            })
        };
        let members: Option<_> = instances.into_iter().map(member).collect();
        Self {
            addresses: members.map_or(Addresses::One(first), |members| {
                Addresses::Many(Balancer::new(members))
            }),
            options: Options {
                connect_timeout: route.connect_timeout,
                introduces_clients: route.introduces_clients,
            },
            response_timeout: route.response_timeout,
            body_idle_timeout: route.body_idle_timeout,
        }
    }

    /// Changes to the breakers of the same names in `registry`, and to what `keep` has for those names.
    pub(crate) fn commit(
        &mut self,
        registry: &Registry,
        keep: &mut dyn FnMut(&str, &mut Arc<Health>),
    ) {
        if let Addresses::Many(balancer) = &mut self.addresses {
            for member in &mut balancer.members {
                member.breaker = registry.get(member.breaker.name());
                keep(member.breaker.name(), &mut member.health);
            }
        }
    }

    pub(crate) async fn send(
        &self,
        mut request: Box<Request>,
        pools: &Pools,
        exchange: &Rc<Exchange>,
    ) -> Answer {
        exchange.has_sick_instance.set(false);
        let mut reply = match &self.addresses {
            Addresses::One(pool) => self.send_to(*pool, &mut request, pools, exchange).await?,
            // Boxed, so that a request to one address does not carry a second attempt's state.
            Addresses::Many(balancer) => {
                Box::pin(self.balance(balancer, &mut request, pools, exchange)).await?
            }
        };
        // An open-ended stream may just have nothing to say.
        let has_known_length = reply.size_hint().exact().is_some();
        let usual = self.response_timeout.filter(|_| has_known_length);
        (reply.body_mut()).watch(exchange, self.body_idle_timeout.or(usual));
        Ok(reply)
    }

    async fn balance(
        &self,
        balancer: &Balancer,
        request: &mut Request,
        pools: &Pools,
        exchange: &Exchange,
    ) -> Answer {
        // Once only, or a request that crashes its server would take down every instance.
        let mut may_follow_reset = attempt::is_harmless(request);
        let (mut failed, mut last_failure) = (Vec::new(), None);
        while let Some(call) = balancer.choose(&failed, exchange) {
            exchange.has_sick_instance.set(false);
            let pool = call.member.pool;
            let attempt = pin!(self.send_to(pool, request, pools, exchange));
            let failure = match call.run(attempt).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            match failure.kind {
                FailureKind::Unreachable => {}
                FailureKind::Reset if std::mem::take(&mut may_follow_reset) => {}
                _ => return Err(failure),
            }
            failed.push(pool);
            last_failure = Some(failure);
        }
        Err(last_failure.unwrap_or_else(|| Failure::new(FailureKind::NoInstance)))
    }

    async fn send_to(
        &self,
        pool: usize,
        request: &mut Request,
        pools: &Pools,
        exchange: &Exchange,
    ) -> Answer {
        let (pool, upstreams) = (&pools.pools[pool], &pools.upstreams);
        let answer = attempt::send(request, pool, upstreams, &self.options, exchange).await;
        answer.map_err(|mut failure| {
            failure.detail = Some(match &failure.detail {
                Some(detail) => format!("{}: {detail}", pool.address),
                None => pool.address.to_string(),
            });
            failure
        })
    }
}
