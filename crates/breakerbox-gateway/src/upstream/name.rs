//! A host name, and the addresses that it was last known to have.

use std::collections::HashSet;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use super::dial;
use crate::exchange::Failure;
use crate::lock::lock;

/// Of one name. Choosing an instance looks at each.
const MAX_INSTANCES: usize = 256;

/// Between two look-ups of a name, however many requests ask for one.
const MIN_PAUSE: Duration = Duration::from_millis(100);

/// Gives a host name's addresses, whose ports are ignored. It may block.
pub type Resolver = Arc<dyn Fn(&str) -> io::Result<Vec<SocketAddr>> + Send + Sync>;

pub(crate) fn system_resolver() -> Resolver {
    Arc::new(|host| Ok((host, 0).to_socket_addrs()?.collect()))
}

pub(super) struct Name {
    pub(super) host: String,
    known: Mutex<Known>,
    is_wanted: Notify,
}

#[derive(Default)]
struct Known {
    /// In order, and of one family, since a machine with an address in each is one instance.
    instances: Vec<SocketAddr>,
    /// The IPv6 addresses of a name that has IPv4 ones too.
    standbys: Vec<SocketAddr>,
    /// Of such a name, the instances and ports that took the last connection to them.
    reached: HashSet<SocketAddr>,
    has_had_several: bool,
    /// Why the last look-up failed.
    error: Option<io::Error>,
    finished_lookups: u64,
    looking_since: Option<Instant>,
}

impl Name {
    pub(super) fn new(host: &str) -> Self {
        Self {
            host: host.to_owned(),
            known: Mutex::default(),
            is_wanted: Notify::new(),
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        lock(&self.known)
    }

    pub(super) fn instances(&self, port: u16) -> Vec<SocketAddr> {
        let known = self.known();
        Vec::from_iter(known.instances.iter().map(|it| with_port(*it, port)))
    }

    /// It stays true, so that a service that shrinks to one instance keeps that one's breaker.
    pub(super) fn has_had_several(&self) -> bool {
        self.known().has_had_several
    }

    pub(super) fn failure(&self) -> Option<Box<Failure>> {
        let mut failure = dial::failure(self.known().error.as_ref()?);
        failure.detail = (failure.detail).map(|detail| format!("{}: {detail}", self.host));
        Some(failure)
    }

    /// The IPv6 address to try if `instance` takes no connection. There is none while IPv4 reaches
    /// another instance: this one is then down, and the address may be a sibling's.
    pub(super) fn standby_for(&self, instance: SocketAddr) -> Option<SocketAddr> {
        let known = self.known();
        let is_sibling = |it: &SocketAddr| it.port() == instance.port() && *it != instance;
        if known.standbys.is_empty() || known.reached.iter().any(is_sibling) {
            return None;
        }
        let place = (known.instances.binary_search(&with_port(instance, 0))).ok()?;
        let standby = known.standbys[place % known.standbys.len()];
        Some(with_port(standby, instance.port()))
    }

    pub(super) fn note_dial(&self, instance: SocketAddr, is_reached: bool) {
        let mut known = self.known();
        if is_reached && !known.standbys.is_empty() {
            known.reached.insert(instance);
        } else {
            known.reached.remove(&instance);
        }
    }

    /// Has it looked up soon, and returns what [`finished_lookups`](Self::finished_lookups) is then.
    pub(super) fn ask(&self) -> u64 {
        let known = self.known();
        self.is_wanted.notify_one();
        // One that is under way may bring an answer from before the question.
        known.finished_lookups + 1 + u64::from(known.looking_since.is_some())
    }

    pub(super) fn finished_lookups(&self) -> u64 {
        self.known().finished_lookups
    }

    pub(super) fn looking_since(&self) -> Option<Instant> {
        self.known().looking_since
    }

    /// Returns whether its instances have changed. They stay as they are if it has no answer.
    pub(super) async fn look_up(&self, resolver: &Resolver) -> bool {
        self.known().looking_since = Some(Instant::now());
        let (resolver, host) = (Arc::clone(resolver), self.host.clone());
        let found = spawn_blocking(move || match resolver(&host) {
            Ok(found) if found.is_empty() => Err(io::Error::other("the name has no address")),
            // A resolver that cannot open its files or its socket may just say that the name is unknown.
            found => found.map_err(|error| dial::shortage().unwrap_or(error)),
        });
        match found.await.unwrap_or_else(|panic| Err(panic.into())) {
            Ok(found) => self.learn(found),
            Err(error) => {
                let mut known = self.known();
                if known.error.is_none() {
                    tracing::warn!(target: "breakerbox_gateway", host = self.host, %error, kept = known.instances.len(), "cannot resolve");
                }
                known.error = Some(error);
                false
            }
        }
    }

    fn learn(&self, found: Vec<SocketAddr>) -> bool {
        let mut found = Vec::from_iter(found.into_iter().map(|it| with_port(it, 0)));
        found.sort_unstable();
        found.dedup();
        let family = found[0].is_ipv4();
        let (mut instances, standbys): (Vec<_>, _) =
            found.into_iter().partition(|it| it.is_ipv4() == family);
        let addresses = instances.len();
        instances.truncate(MAX_INSTANCES);

        let known = &mut *self.known();
        let has_changed = known.instances != instances;
        if known.error.take().is_some() || has_changed {
            tracing::info!(target: "breakerbox_gateway", host = self.host, addresses, "resolved");
        }
        if has_changed && addresses > MAX_INSTANCES {
            tracing::warn!(target: "breakerbox_gateway", host = self.host, addresses, "only the lowest {MAX_INSTANCES} addresses of a name are used");
        }
        (known.reached).retain(|it| instances.binary_search(&with_port(*it, 0)).is_ok());
        known.has_had_several |= addresses > 1;
        (known.instances, known.standbys) = (instances, standbys);
        has_changed
    }

    /// To be called once what the look-up found is in use.
    pub(super) fn finish_lookup(&self) {
        let mut known = self.known();
        known.finished_lookups += 1;
        known.looking_since = None;
    }

    /// Ends when the next look-up is due, or is asked for.
    pub(super) async fn pause(&self, period: Duration) {
        sleep(MIN_PAUSE).await;
        _ = timeout(period.saturating_sub(MIN_PAUSE), self.is_wanted.notified()).await;
    }
}

fn with_port(mut address: SocketAddr, port: u16) -> SocketAddr {
    address.set_port(port);
    address
}
