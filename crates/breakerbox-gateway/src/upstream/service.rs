//! Choosing among a route's addresses, and moving on from a dead one.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use breakerbox::{Breaker, Mode, Registry};
use breakerbox_config::gateway::Route;
use breakerbox_tower::HttpClassifier;

use super::attempt::{self, Options};
use super::pool::Pools;
use crate::exchange::{Admitted, Answer, Exchange, Failure, FailureKind, Request};

/// An instance that answers is alive, whatever it answers. Statuses are for the route's breaker.
static LIVENESS: LazyLock<HttpClassifier> = LazyLock::new(|| {
    HttpClassifier::new()
        .with_failure_statuses([])
        .with_failure_grpc_codes::<i32>([])
});

/// The addresses that a route sends to; at least one.
pub(crate) struct Service {
    instances: Vec<Instance>,
    turn: AtomicUsize,
    options: Options,
}

pub(crate) struct Instance {
    /// The number of its address.
    pub(crate) pool: usize,
    /// `None` for a service's only address.
    pub(crate) breaker: Option<Breaker>,
}

impl Service {
    pub(crate) fn new(instances: Vec<Instance>, route: &Route) -> Self {
        Self {
            instances,
            turn: AtomicUsize::new(0),
            options: Options {
                connect_timeout: route.connect_timeout,
                introduces_clients: route.introduces_clients,
            },
        }
    }

    /// Changes to the breakers of the same names in `registry`.
    pub(crate) fn commit(&mut self, registry: &Registry) {
        for breaker in self.instances.iter_mut().flat_map(|it| &mut it.breaker) {
            *breaker = registry.get(breaker.name());
        }
    }

    /// Round robin over the instances whose breakers admit the request.
    ///
    /// If none does, they are tried all the same, bar those forced open. Whether the service as a
    /// whole is called is for the route's breaker to say, and its probes must get through.
    pub(crate) async fn send(
        &self,
        mut request: Box<Request>,
        pools: &Pools,
        exchange: &Exchange,
    ) -> Answer {
        // Once only, or a request that crashes its server would take down every instance.
        let mut may_follow_reset = attempt::is_harmless(&request);
        let first = match self.instances.len() {
            1 => 0,
            count => self.turn.fetch_add(1, Relaxed) % count,
        };
        let (before, from_first) = self.instances.split_at(first);
        let mut last_failure = None;
        for is_last_resort in [false, true] {
            let mut skipped = 0;
            for Instance { pool, breaker } in from_first.iter().chain(before) {
                let admitted = match breaker.as_ref().map(|it| (it, it.try_acquire_owned())) {
                    None => None,
                    Some((_, Ok(permit))) => Some(Admitted::new(permit, exchange, false)),
                    Some((breaker, _)) if is_last_resort && breaker.mode() != Mode::ForcedOpen => {
                        None
                    }
                    Some(_) => {
                        skipped += 1;
                        continue;
                    }
                };
                // Or the one after a dead instance would get its share as well.
                if skipped > 0 {
                    self.turn.fetch_add(std::mem::take(&mut skipped), Relaxed);
                }
                let (pool, upstreams) = (&pools.pools[*pool], &pools.upstreams);
                let mut answer =
                    attempt::send(&mut request, pool, upstreams, &self.options, exchange).await;
                if let Some(admitted) = admitted {
                    admitted.judge(&LIVENESS, &mut answer);
                }
                let Err(mut failure) = answer else {
                    return answer;
                };
                failure.detail = Some(match &failure.detail {
                    Some(detail) => format!("{}: {detail}", pool.address),
                    None => pool.address.to_string(),
                });
                match failure.kind {
                    FailureKind::Unreachable => {}
                    FailureKind::Reset if std::mem::take(&mut may_follow_reset) => {}
                    _ => return Err(failure),
                }
                last_failure = Some(failure);
            }
            if let Some(failure) = last_failure {
                return Err(failure);
            }
        }
        Err(Failure::new(FailureKind::NoInstance))
    }
}
