//! A configuration made ready to serve. It never changes; a reload makes another.

mod draft;
mod planner;
mod routes;

use std::sync::Arc;

use breakerbox_config::gateway::{
    self as config, Address, Filter, Limits, PathPattern, PathTemplate, TrustedProxies, Upstream,
};
use breakerbox_tower::internals::ReplayBudget;
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use tokio_rustls::TlsAcceptor;

use crate::filter::{BreakerPolicy, BulkheadPolicy, HedgePolicy, RateLimitPolicy, RetryPolicy};
use crate::log::FailureLog;
use crate::metrics::RouteMetrics;
use crate::reply::{Reply, ReplyBody};
use crate::tls::Connectors;
use crate::upstream::Service;
pub(crate) use planner::{Planner, read_certificates};
use routes::Routes;

pub(crate) struct Plan {
    pub(crate) routes: Routes,
    pub(crate) fixed_replies: Vec<FixedReply>,
    /// Every upstream once. Each worker has a pool at the same place.
    pub(crate) addresses: Vec<Address>,
    pub(crate) limits: Limits,
    pub(crate) upstream: Upstream,
    pub(crate) trusted_proxies: TrustedProxies,
    pub(crate) access_log: bool,
    pub(crate) acceptor: Option<TlsAcceptor>,
    pub(crate) connectors: Connectors,
    pub(crate) replay_budget: ReplayBudget,
    pub(crate) failure_log: FailureLog,
    pub(crate) unrouted: Arc<RouteMetrics>,
}

pub(crate) struct Route {
    /// Without its filters, which are in `stages`.
    pub(crate) config: config::Route,
    /// Outermost first. The last, and only the last, has no policy.
    pub(crate) stages: Vec<Stage>,
    pub(crate) target: Target,
    pub(crate) metrics: Arc<RouteMetrics>,
}

/// A run of filters that only edit, around a policy or the target.
pub(crate) struct Stage {
    pub(crate) edits: Vec<Filter>,
    pub(crate) policy: Option<Policy>,
}

/// A filter that decides whether, when and how often the later ones run.
pub(crate) enum Policy {
    Breaker(BreakerPolicy),
    Retry(RetryPolicy),
    Hedge(HedgePolicy),
    RateLimit(RateLimitPolicy),
    Bulkhead(BulkheadPolicy),
}

pub(crate) enum Target {
    Service(Service),
    Forward(PathTemplate),
    Nothing,
}

/// One of `breakerbox.fallbacks`.
pub(crate) struct FixedReply {
    pub(crate) path: PathPattern,
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
}

impl FixedReply {
    fn new(config: &config::Fallback) -> Self {
        let has_body = !matches!(
            config.status,
            StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED
        );
        let body = if has_body {
            config.body.clone().into()
        } else {
            Bytes::new()
        };
        Self {
            path: config.path.clone(),
            status: config.status,
            headers: config.headers.clone(),
            body,
        }
    }

    pub(crate) fn to_reply(&self) -> Reply {
        let mut reply = Reply::new(ReplyBody::whole(self.body.clone()));
        *reply.status_mut() = self.status;
        *reply.headers_mut() = self.headers.clone();
        reply
    }
}
