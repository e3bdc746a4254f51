//! A host name, and the addresses that it was last known to have.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use dns_lookup::LookupErrorKind::{NoData, NoName};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use super::address_users::AddressUsers;
use super::shortage;
use crate::exchange::Failure;
use crate::lock::lock;

/// The most instances that one host name may have, since the balancer looks at every instance for each request.
const MAX_INSTANCES: usize = 256;

/// The shortest time between two look-ups of a name, however many requests ask for a look-up.
const MIN_PAUSE: Duration = Duration::from_millis(100);

/// Returns a host name's addresses, whose ports are ignored. A resolver may block. An empty list means that DNS
/// says the name has no address. An error means that DNS has not answered.
pub type Resolver = Arc<dyn Fn(&str) -> io::Result<Vec<SocketAddr>> + Send + Sync>;

pub(crate) fn system_resolver() -> Resolver {
    Arc::new(|host| match dns_lookup::lookup_host(host) {
        Ok(found) => Ok(found.map(|ip| SocketAddr::new(ip, 0)).collect()),
        Err(error) if matches!(error.kind(), NoName | NoData) => Ok(Vec::new()),
        Err(error) => Err(error.into()),
    })
}

/// Fails as `NotFound` if DNS says that the name has no address.
pub(super) async fn resolve(resolver: &Resolver, host: &str) -> io::Result<Vec<SocketAddr>> {
    if let Ok(ip) = host.parse() {
        return Ok(vec![SocketAddr::new(ip, 0)]);
    }
    let (resolver, host) = (Arc::clone(resolver), host.to_owned());
    let found = spawn_blocking(move || {
        let found = resolver(&host).and_then(|found| match found.is_empty() {
            true => Err(io::Error::new(
                ErrorKind::NotFound,
                "the name has no address",
            )),
            false => Ok(found),
        });
        // A resolver that cannot open its files or its socket may just say that the name is unknown.
        found.map_err(|error| shortage::recent().unwrap_or(error))
    });
    found.await?
}

pub(super) struct HostName {
    pub(super) host: String,
    known: Mutex<Resolution>,
    is_wanted: Notify,
    address_users: Arc<AddressUsers>,
}

#[derive(Default)]
struct Resolution {
    /// The last answer of DNS, sorted.
    answer: Vec<SocketAddr>,
    answered_at: Option<Instant>,
    /// The instances are sorted and of one family, since a machine with both an IPv4 and an IPv6 address is one
    /// instance.
    instances: Vec<SocketAddr>,
    /// The IPv6 addresses of a name that has IPv4 addresses too.
    standbys: Vec<SocketAddr>,
    /// For a name with standbys, the instances (with their ports) whose latest connection succeeded.
    reached: HashSet<SocketAddr>,
    has_had_several: bool,
    /// Why the last look-up failed.
    error: Option<io::Error>,
    finished_lookups: u64,
    looking_since: Option<Instant>,
}

impl HostName {
    pub(super) fn new(host: &str, address_users: &Arc<AddressUsers>) -> Self {
        Self {
            host: host.to_owned(),
            known: Mutex::default(),
            is_wanted: Notify::new(),
            address_users: Arc::clone(address_users),
        }
    }

    fn known(&self) -> MutexGuard<'_, Resolution> {
        lock(&self.known)
    }

    pub(super) fn instances(&self, port: u16) -> Vec<SocketAddr> {
        let known = self.known();
        Vec::from_iter(known.instances.iter().map(|it| with_port(*it, port)))
    }

    /// Once true, this stays true, so that a service which shrinks to one instance keeps that instance's breaker.
    pub(super) fn has_had_several(&self) -> bool {
        self.known().has_had_several
    }

    pub(super) fn failure(&self) -> Option<Box<Failure>> {
        let mut failure = shortage::connect_failure(self.known().error.as_ref()?);
        failure.detail = (failure.detail).map(|detail| format!("{}: {detail}", self.host));
        Some(failure)
    }

    /// The IPv6 address to try if `instance` accepts no connection. There is no standby while IPv4 reaches another
    /// instance, because `instance` is then down and the IPv6 address may belong to a sibling.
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

    /// Asks for a look-up soon. Returns the value that [`finished_lookups`](Self::finished_lookups) will have after
    /// that look-up.
    pub(super) fn ask(&self) -> u64 {
        let known = self.known();
        self.is_wanted.notify_one();
        // A look-up that is already under way may bring an outdated answer, so it does not count.
        known.finished_lookups + 1 + u64::from(known.looking_since.is_some())
    }

    pub(super) fn finished_lookups(&self) -> u64 {
        self.known().finished_lookups
    }

    pub(super) fn looking_since(&self) -> Option<Instant> {
        self.known().looking_since
    }

    /// Looks the name up, and returns whether its instances have changed. If DNS does not answer, the old instances
    /// are kept.
    pub(super) async fn look_up(&self, resolver: &Resolver) -> bool {
        let asked_at = Instant::now();
        self.known().looking_since = Some(asked_at);
        let error = match resolve(resolver, &self.host).await {
            Ok(found) => return self.learn(found, asked_at),
            Err(error) => error,
        };
        let has_changed = match error.kind() {
            ErrorKind::NotFound => self.learn(Vec::new(), asked_at),
            _ => self.drop_reassigned(),
        };
        let mut known = self.known();
        if known.error.is_none() || has_changed {
            tracing::warn!(target: "breakerbox_gateway", host = self.host, %error, kept = known.instances.len(), "cannot resolve");
        }
        known.error = Some(error);
        has_changed
    }

    /// Whether another service has been given this address since DNS last gave it for this name.
    fn is_reassigned(&self, address: &SocketAddr, answered_at: Option<Instant>) -> bool {
        answered_at.is_some_and(|time| self.address_users.was_gained_after(address, time))
    }

    /// Waits until one of this name's addresses has been given to another service.
    pub(super) async fn reassignment(&self) {
        let mut changes = self.address_users.changes();
        let has_any = |known: &Resolution| {
            (known.instances.iter().chain(&known.standbys))
                .any(|it| self.is_reassigned(it, known.answered_at))
        };
        while !has_any(&self.known()) {
            _ = changes.changed().await;
            sleep(MIN_PAUSE).await;
        }
    }

    /// Drops the addresses that another service has been given, and returns whether the instances have changed.
    pub(super) fn drop_reassigned(&self) -> bool {
        let known = &mut *self.known();
        let (before, answered_at) = (known.instances.len(), known.answered_at);
        for addresses in [&mut known.instances, &mut known.standbys] {
            addresses.retain(|it| !self.is_reassigned(it, answered_at));
        }
        known.instances.len() < before
    }

    fn learn(&self, found: Vec<SocketAddr>, asked_at: Instant) -> bool {
        let mut found = Vec::from_iter(found.into_iter().map(|it| with_port(it, 0)));
        found.sort_unstable();
        found.dedup();
        let family = found.first().is_some_and(SocketAddr::is_ipv4);
        let (mut instances, standbys): (Vec<_>, _) =
            found.iter().copied().partition(|it| it.is_ipv4() == family);
        let addresses = instances.len();
        instances.truncate(MAX_INSTANCES);

        let known = &mut *self.known();
        let has_changed = known.instances != instances;
        if known.answer != found {
            self.address_users.replace(&known.answer, &found, asked_at);
        }
        (known.answer, known.answered_at) = (found, Some(Instant::now()));
        if addresses > 0 && (known.error.take().is_some() || has_changed) {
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

    /// Call this once the look-up's result is in use.
    pub(super) fn finish_lookup(&self) {
        let mut known = self.known();
        known.finished_lookups += 1;
        known.looking_since = None;
    }

    /// Waits until the next look-up is due or is asked for, or until an address seems to have been reassigned.
    pub(super) async fn pause(&self, period: Duration) {
        sleep(MIN_PAUSE).await;
        tokio::select! {
            () = sleep(period.saturating_sub(MIN_PAUSE)) => {}
            () = self.is_wanted.notified() => {}
            () = self.reassignment() => {}
        }
    }
}

impl Drop for HostName {
    fn drop(&mut self) {
        self.address_users
            .replace(&self.known().answer, &[], Instant::now());
    }
}

fn with_port(mut address: SocketAddr, port: u16) -> SocketAddr {
    address.set_port(port);
    address
}
