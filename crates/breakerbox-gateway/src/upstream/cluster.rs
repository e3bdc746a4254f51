//! The instances behind a service, or behind a route's own address. All workers share them.

use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::name::Name;
use crate::config::{Address, HealthCheck};
use crate::exchange::{Failure, FailureKind};
use crate::judge::{Balancer, Judge};
use crate::lock::lock;

/// How long a request that has reached no instance waits to hear of new ones.
const SECOND_LOOK: Duration = Duration::from_millis(500);

/// A cluster as the files have it.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct ClusterSpec {
    /// `None` for a route's own address.
    pub(crate) service: Option<String>,
    /// At least one.
    pub(crate) addresses: Vec<Address>,
    pub(crate) health_check: Option<HealthCheck>,
}

impl ClusterSpec {
    /// What it is known by from one reload to the next.
    pub(crate) fn uri(&self) -> String {
        match &self.service {
            Some(name) => format!("lb://{name}"),
            None => self.addresses[0].to_string(),
        }
    }

    /// For an instance that is at `socket`, or is the only one of its address.
    pub(crate) fn breaker_name(&self, address: &Address, socket: Option<SocketAddr>) -> String {
        let service = self.service.as_ref().unwrap_or(&address.host);
        match socket {
            Some(socket) => format!("{service}@{socket}"),
            None => format!("{service}@{}:{}", address.authority.host(), address.port),
        }
    }
}

/// Where one instance is.
#[derive(Clone)]
pub(super) struct Endpoint {
    /// As written, which is what `Host` and TLS go by.
    pub(super) address: Address,
    pub(super) socket: SocketAddr,
    /// `None` if the address has an IP address for its host.
    pub(super) name: Option<Arc<Name>>,
    /// Each open WebSocket holds this, also while the instance has no sibling.
    pub(super) sockets: Weak<()>,
}

pub(super) type EndpointKey = (Address, SocketAddr);

impl Endpoint {
    pub(super) fn key(&self) -> EndpointKey {
        (self.address.clone(), self.socket)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name {
            Some(_) => write!(f, "{} at {}", self.address, self.socket.ip()),
            None => self.address.fmt(f),
        }
    }
}

/// A cluster's instances at one time.
#[derive(Default)]
pub(super) struct Instances {
    /// Empty until a name has been resolved.
    pub(super) endpoints: Vec<Endpoint>,
    /// With a member for each endpoint, in their order. `None` if there is no choice to make.
    pub(super) balancer: Option<Balancer>,
}

impl Instances {
    fn has_more_than(&self, seen: &Self) -> bool {
        let is_new = |it: &Endpoint| seen.endpoints.iter().all(|seen| seen.socket != it.socket);
        !std::ptr::eq(self, seen) && self.endpoints.iter().any(is_new)
    }
}

pub(crate) struct Cluster {
    /// The host names among its addresses.
    pub(super) names: Vec<Arc<Name>>,
    instances: Mutex<Arc<Instances>>,
    /// Goes up with each change, so that workers see one without taking the lock.
    generation: AtomicU64,
    lookups: watch::Sender<()>,
}

impl Cluster {
    pub(super) fn new(names: Vec<Arc<Name>>) -> Self {
        Self {
            names,
            instances: Mutex::default(),
            generation: AtomicU64::new(0),
            lookups: watch::Sender::new(()),
        }
    }

    pub(super) fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    pub(super) fn instances(&self) -> Arc<Instances> {
        Arc::clone(&lock(&self.instances))
    }

    /// The judge of its instances, if there is a choice among them.
    pub(crate) fn judge(&self) -> Option<Arc<Judge>> {
        Some(Arc::clone(&self.instances().balancer.as_ref()?.judge))
    }

    pub(super) fn set(&self, instances: Instances) {
        *lock(&self.instances) = Arc::new(instances);
        self.generation.fetch_add(1, Ordering::Release);
    }

    /// One of its names has been looked up.
    pub(super) fn note_lookup(&self) {
        self.lookups.send_replace(());
    }

    /// Has its names looked up, and waits for that, or for an instance that is not among `seen`.
    /// With none so far it waits for `connect_timeout`, and otherwise for no slow resolver.
    pub(super) async fn look_again(&self, seen: &Instances, connect_timeout: Duration) {
        let now = Instant::now();
        let began = |name: &Arc<Name>| name.looking_since().unwrap_or(now);
        let deadline = match seen.endpoints.is_empty() {
            true => now + connect_timeout,
            false => self.names.iter().map(began).max().unwrap_or(now) + SECOND_LOOK,
        };
        let mut lookups = self.lookups.subscribe();
        let goals = Vec::from_iter(self.names.iter().map(|name| (name, name.ask())));
        let is_over = |_: &()| {
            self.instances().has_more_than(seen)
                || (goals.iter()).all(|(name, goal)| name.finished_lookups() >= *goal)
        };
        _ = timeout_at(deadline, lookups.wait_for(is_over)).await;
    }

    /// Why it has no instances.
    pub(super) fn unresolved(&self) -> Box<Failure> {
        let failure = self.names.iter().find_map(|name| name.failure());
        failure.unwrap_or_else(|| {
            let mut failure = Failure::new(FailureKind::Unreachable);
            failure.detail =
                (self.names.first()).map(|it| format!("{}: not resolved yet", it.host));
            failure
        })
    }
}
