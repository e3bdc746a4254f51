//! A cluster is the instances behind a service, or behind a route's own address. All workers share the clusters.

use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::name::HostName;
use crate::config::{Address, HealthCheck};
use crate::exchange::{Failure, FailureKind};
use crate::judge::{Balancer, Judge};
use crate::net::tunnel::WebSockets;
use crate::versioned::Versioned;

/// How long a request that has reached no instance waits for DNS to give new instances.
const SECOND_LOOK: Duration = Duration::from_millis(500);

/// A cluster as the config files describe it.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct ClusterSpec {
    /// This is `None` for a route's own address.
    pub(crate) service: Option<String>,
    /// There is at least one address.
    pub(crate) addresses: Vec<Address>,
    pub(crate) health_check: Option<HealthCheck>,
}

impl ClusterSpec {
    /// The URI that identifies the cluster across reloads.
    pub(crate) fn uri(&self) -> String {
        match &self.service {
            Some(name) => format!("lb://{name}"),
            None => self.addresses[0].to_string(),
        }
    }

    /// The name of an instance's breaker. `socket` is `None` if `address` has only this instance.
    pub(crate) fn breaker_name(&self, address: &Address, socket: Option<SocketAddr>) -> String {
        let service = self.service.as_ref().unwrap_or(&address.host);
        match socket {
            Some(socket) => format!("{service}@{socket}"),
            None => format!("{service}@{}:{}", address.authority.host(), address.port),
        }
    }
}

/// The configured address and the resolved socket address of one instance.
#[derive(Clone)]
pub(super) struct Destination {
    /// The address as configured, which is used for `Host` and for TLS.
    pub(super) address: Address,
    pub(super) socket: SocketAddr,
    /// The host name. This is `None` if the host is an IP address.
    pub(super) name: Option<Arc<HostName>>,
    /// Each open WebSocket holds a strong reference. WebSockets are counted even while the instance has no sibling.
    pub(super) sockets: Weak<WebSockets>,
}

pub(super) type DestinationKey = (Address, SocketAddr);

impl Destination {
    pub(super) fn key(&self) -> DestinationKey {
        (self.address.clone(), self.socket)
    }
}

impl fmt::Display for Destination {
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
    /// This is empty until a host name has been resolved.
    pub(super) destinations: Vec<Destination>,
    /// The balancer has its instances in the order of `destinations`. It is `None` if there is no choice to make.
    pub(super) balancer: Option<Balancer>,
}

impl Instances {
    fn has_more_than(&self, seen: &Self) -> bool {
        let is_new = |it: &Destination| {
            seen.destinations
                .iter()
                .all(|seen| seen.socket != it.socket)
        };
        !std::ptr::eq(self, seen) && self.destinations.iter().any(is_new)
    }
}

pub(crate) struct Cluster {
    /// The host names among the cluster's addresses.
    pub(super) names: Vec<Arc<HostName>>,
    pub(super) instances: Versioned<Instances>,
    lookups: watch::Sender<()>,
}

impl Cluster {
    pub(super) fn new(names: Vec<Arc<HostName>>) -> Self {
        Self {
            names,
            instances: Versioned::default(),
            lookups: watch::Sender::new(()),
        }
    }

    /// The judge of the cluster's instances, if there is a choice among them.
    pub(crate) fn judge(&self) -> Option<Arc<Judge>> {
        Some(Arc::clone(&self.instances.get().balancer.as_ref()?.judge))
    }

    /// Wakes the requests that are waiting for a look-up of the cluster's host names.
    pub(super) fn note_lookup(&self) {
        self.lookups.send_replace(());
    }

    /// Asks for a look-up of the cluster's host names, and waits until the look-ups end or an instance appears that
    /// is not in `seen`. The wait is limited to `connect_timeout` if `seen` is empty, and otherwise by
    /// `SECOND_LOOK`.
    pub(super) async fn look_again(&self, seen: &Instances, connect_timeout: Duration) {
        let now = Instant::now();
        let began = |name: &Arc<HostName>| name.looking_since().unwrap_or(now);
        let deadline = match seen.destinations.is_empty() {
            true => now + connect_timeout,
            false => self.names.iter().map(began).max().unwrap_or(now) + SECOND_LOOK,
        };
        let mut lookups = self.lookups.subscribe();
        let goals = Vec::from_iter(self.names.iter().map(|name| (name, name.ask())));
        let is_over = |_: &()| {
            self.instances.get().has_more_than(seen)
                || (goals.iter()).all(|(name, goal)| name.finished_lookups() >= *goal)
        };
        _ = timeout_at(deadline, lookups.wait_for(is_over)).await;
    }

    /// The failure that explains why the cluster has no instances.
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
