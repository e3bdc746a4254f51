//! Sending to a cluster, and moving on from a dead instance.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::LazyLock;
use std::task::{Poll, ready};
use std::time::Duration;

use breakerbox_tower::HttpClassifier;
use breakerbox_tower::internals::grpc_status;
use http_body::Body;
use tokio::time::timeout;

use super::attempt::{self, Options};
use super::pool::Pool;
use super::pools::{ClusterView, Pools};
use super::record::RecordedAttempt;
use crate::exchange::{Admitted, Answer, Exchange, Failure, FailureKind, Reply, Request};
use crate::judge::{Choice, JudgedCall, Patience};
use crate::net::tunnel::OpenWebSocket;

/// How often a call to an instance is checked for a hang.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

static CLASSIFIER: LazyLock<HttpClassifier> = LazyLock::new(HttpClassifier::new);

/// A route's cluster, and the options for sending to that cluster.
pub(crate) struct Service {
    /// The cluster's index in the plan.
    pub(crate) cluster: usize,
    options: Options,
}

impl Service {
    pub(crate) fn new(cluster: usize, options: Options) -> Self {
        Self { cluster, options }
    }

    /// Whether a gRPC call's own deadline replaces the response timeout.
    pub(crate) fn follows_deadlines(&self) -> bool {
        self.options.timeouts.response_is_default
    }

    pub(crate) async fn send(
        &self,
        mut request: Box<Request>,
        pools: &Pools,
        exchange: &Rc<Exchange>,
    ) -> Answer {
        // The rarer paths are boxed, so that a request to a single instance does not carry their state.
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
        let limits = self.options.idle_limits(&reply, exchange);
        reply.body_mut().watch(exchange, limits);
        Ok(reply)
    }

    /// If no instance in `tried` could be reached, looks the host names up again and tries any new instances.
    async fn try_newcomers(
        &self,
        tried: &ClusterView,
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

    /// Looks the host names up again. The view that is returned has at least one instance.
    async fn look_again(
        &self,
        seen: &ClusterView,
        pools: &Pools,
    ) -> Result<Rc<ClusterView>, Box<Failure>> {
        let cluster = &pools.upstreams.clusters[self.cluster];
        (cluster.look_again(&seen.instances, self.options.timeouts.connect)).await;
        let view = Some(pools.view(self.cluster)).filter(|view| !view.pools.is_empty());
        view.ok_or_else(|| cluster.unresolved())
    }

    /// Sends to the best instance whose index is not in `failed`. At least one such instance must exist.
    async fn balance(
        &self,
        view: &ClusterView,
        mut failed: Vec<usize>,
        request: &mut Request,
        pools: &Pools,
        exchange: &Exchange,
    ) -> Answer {
        let Some(balancer) = &view.instances.balancer else {
            return self.send_to(&view.pools[0], request, pools, exchange).await;
        };
        // A request moves on after a reset only once. Otherwise a request that crashes its server would take down
        // every instance.
        let mut may_follow_reset = attempt::is_harmless(request);
        let mut last_failure = None;
        let (asked, is_websocket, tried) =
            (exchange.to_judge(), request.is_websocket, &exchange.tried);
        let choose =
            |but: &[usize]| balancer.choose(&asked, is_websocket, but, &mut tried.borrow_mut());
        while let Some((choice, call)) = choose(&failed) {
            let place = choice.place;
            let attempt = pin!(self.send_to(&view.pools[place], request, pools, exchange));
            let failure = match self.follow(choice, call, attempt, exchange).await {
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

    /// Awaits an attempt at a chosen instance, and tells the instance's judge how it goes.
    async fn follow(
        &self,
        choice: Choice<'_>,
        call: JudgedCall,
        mut attempt: Pin<&mut impl Future<Output = Answer>>,
        exchange: &Exchange,
    ) -> Answer {
        let is_probe = call.is_probe;
        let (mut admitted, mut choice) = (Admitted::new(call, &CLASSIFIER, exchange), Some(choice));
        let mut attempt = pin!(poll_fn(|cx| {
            // A call whose client has left no longer counts in the instance's load.
            choice.take_if(|_| exchange.has_client_left.get());
            let answer = ready!(attempt.as_mut().poll(cx));
            if let (Some(choice), Ok(reply)) = (choice.take(), &answer) {
                choice.add_reply(is_error(reply));
            }
            Poll::Ready(answer)
        }));
        let mut answer = loop {
            match timeout(LOOK_INTERVAL, admitted.watch(attempt.as_mut())).await {
                Ok(answer) => break answer,
                Err(_) => admitted.settle_if_hung(Patience::Waiting),
            }
        };
        let may_stall = |reply: &Reply| {
            let limits = self.options.idle_limits(reply, exchange);
            !reply.is_end_stream() && limits.with_client.is_some()
        };
        let awaits_body = is_probe && answer.as_ref().is_ok_and(may_stall);
        admitted.settle(&mut answer, awaits_body);
        answer
    }

    async fn send_to(
        &self,
        pool: &Pool,
        request: &mut Request,
        pools: &Pools,
        exchange: &Exchange,
    ) -> Answer {
        let connectors = &pools.upstreams.connectors;
        let recorded = RecordedAttempt::begin(&pool.destination, request, exchange);
        let mut answer = attempt::send(request, pool, connectors, &self.options, exchange).await;
        if let Some(recorded) = recorded {
            recorded.end(&answer);
        }
        if let Ok(Some(tunnel)) = answer.as_mut().map(|it| it.body_mut().tunnel()) {
            tunnel.counted = pool.destination.sockets.upgrade().map(OpenWebSocket::new);
        }
        answer.map_err(|mut failure| {
            failure.detail = Some(match &failure.detail {
                Some(detail) => format!("{}: {detail}", pool.destination),
                None => pool.destination.to_string(),
            });
            failure
        })
    }
}

fn is_error(reply: &Reply) -> bool {
    reply.status().as_u16() >= 400 || grpc_status(reply.headers()).is_some_and(|code| code != 0)
}
