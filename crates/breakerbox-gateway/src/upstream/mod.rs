//! From the last filter to the upstream: choosing an address, and moving on from a dead one.

mod attempt;
mod http1;
mod http2;
mod pool;
mod tunnel;

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use breakerbox::{Breaker, Mode};
use breakerbox_tower::HttpClassifier;
use hyper::client::conn::TrySendError;

use crate::exchange::{Admitted, Exchange};
use crate::plan::Route;
use crate::reply::{Answer, Failure, FailureKind, Source};
use crate::request::{AttemptBody, Request};
pub(crate) use http1::Http1Body;
pub(crate) use http2::Http2;
pub(crate) use pool::Pool;
pub(crate) use tunnel::Tunnel;

/// A response, or an error that holds the request if none of it was sent.
type Received = Result<http::Response<Source>, Box<TrySendError<http::Request<AttemptBody>>>>;

/// An instance that answers is alive, whatever it answers. Statuses are for the route's breaker.
static LIVENESS: LazyLock<HttpClassifier> = LazyLock::new(|| {
    HttpClassifier::new()
        .with_failure_statuses([])
        .with_failure_grpc_codes::<i32>([])
});

/// The addresses that a route sends to.
pub(crate) enum Service {
    /// The place of its pool.
    Lone(usize),
    Balanced(Balancer),
}

pub(crate) struct Balancer {
    instances: Vec<Instance>,
    turn: AtomicUsize,
}

pub(crate) struct Instance {
    /// The place of its pool.
    pub(crate) pool: usize,
    pub(crate) breaker: Breaker,
}

/// Sends to the pool at this place.
pub(crate) async fn send(
    mut request: Box<Request>,
    pool: usize,
    route: &Route,
    exchange: &Exchange,
) -> Answer {
    let answer = attempt::send(&mut request, &exchange.site.pools[pool], route, exchange).await;
    answer.map_err(|failure| located(failure, pool, exchange))
}

fn located(mut failure: Box<Failure>, pool: usize, exchange: &Exchange) -> Box<Failure> {
    let address = exchange.site.pools[pool].address();
    failure.detail = Some(failure.detail.take().map_or_else(
        || address.to_string(),
        |detail| format!("{address}: {detail}"),
    ));
    failure
}

impl Balancer {
    pub(crate) fn new(instances: Vec<Instance>) -> Self {
        Self {
            instances,
            turn: AtomicUsize::new(0),
        }
    }

    /// Round robin over the instances whose breakers admit the request.
    ///
    /// If none does, they are tried all the same, bar those forced open. Whether the service as a
    /// whole is called is for the route's breaker to say, and its probes must get through.
    pub(crate) async fn send(
        &self,
        mut request: Box<Request>,
        route: &Route,
        exchange: &Exchange,
    ) -> Answer {
        // Once only, or a request that crashes its server would take down every instance.
        let mut may_follow_reset = attempt::is_harmless(&request);
        let first = self.turn.fetch_add(1, Relaxed) % self.instances.len();
        let mut last_failure = None;
        for is_last_resort in [false, true] {
            let mut skipped = 0;
            for instance in self.instances[first..]
                .iter()
                .chain(&self.instances[..first])
            {
                let admitted = match instance.breaker.try_acquire_owned() {
                    Ok(permit) => Some(Admitted::new(permit, exchange, false)),
                    Err(_) if is_last_resort && instance.breaker.mode() != Mode::ForcedOpen => None,
                    Err(_) => {
                        skipped += 1;
                        continue;
                    }
                };
                // Or the one after a dead instance would get its share as well.
                if skipped > 0 {
                    self.turn.fetch_add(std::mem::take(&mut skipped), Relaxed);
                }
                let mut answer = attempt::send(
                    &mut request,
                    &exchange.site.pools[instance.pool],
                    route,
                    exchange,
                )
                .await;
                if let Some(admitted) = admitted {
                    admitted.judge(&LIVENESS, &mut answer);
                }
                match answer.map_err(|failure| located(failure, instance.pool, exchange)) {
                    Err(failure)
                        if failure.kind == FailureKind::Unreachable
                            || (failure.kind == FailureKind::Reset
                                && std::mem::take(&mut may_follow_reset)) =>
                    {
                        last_failure = Some(failure);
                    }
                    answer => return answer,
                }
            }
            if let Some(failure) = last_failure {
                return Err(failure);
            }
        }
        Err(Failure::new(FailureKind::NoInstance))
    }
}
