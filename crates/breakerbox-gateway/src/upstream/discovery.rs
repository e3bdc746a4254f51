//! Keeps the clusters of the current plan up to date, with a breaker for each instance.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use breakerbox::{Breaker, Mode, Registry, Settings};
use tokio::time::sleep;

use super::address_users::AddressUsers;
use super::cluster::{Cluster, ClusterSpec, Destination, DestinationKey, Instances};
use super::health_check;
use super::name::{HostName, Resolver};
use super::pools::Upstreams;
use crate::config::UpstreamSettings;
use crate::judge::{Balancer, Check, Health, Instance, Results};
use crate::lock::lock;
use crate::net::tls::Connectors;
use crate::thread::{Task, TaskThread};

/// How long an override is kept for an instance that has gone. After that, the address may belong to another
/// instance.
const OVERRIDE_MEMORY: Duration = Duration::from_secs(600);

/// How long DNS may take to confirm an address that another service has been given too.
const CONFIRMATION_TIME: Duration = Duration::from_millis(250);

/// Discovery is kept across reloads. Dropping it ends all look-ups and health checks.
pub(crate) struct Discovery {
    state: Arc<Mutex<DiscoveryState>>,
    pub(crate) resolver: Resolver,
    address_users: Arc<AddressUsers>,
}

struct DiscoveryState {
    thread: TaskThread,
    breakers: InstanceBreakers,
    dns_refresh: Duration,
    /// The keys are host names in lower case.
    names: HashMap<String, WatchedName>,
    clusters: Vec<TrackedCluster>,
}

struct WatchedName {
    name: Arc<HostName>,
    /// The indices of the clusters that use this host name.
    clusters: BTreeSet<usize>,
    _lookups: Task,
}

struct TrackedCluster {
    spec: ClusterSpec,
    cluster: Arc<Cluster>,
    /// The host name of each address in `spec`, or `None` for an IP address.
    names: Vec<Option<Arc<HostName>>>,
    connectors: Connectors,
    /// Whether an earlier plan had this cluster.
    is_inherited: bool,
    health: HashMap<DestinationKey, Arc<Health>>,
    results: Results,
    checks: HashMap<DestinationKey, Task>,
    /// Each instance's socket address and breaker.
    breakers: Vec<(SocketAddr, Breaker)>,
    /// The overrides of breakers that have been removed, each with the time of the removal.
    overrides: HashMap<SocketAddr, (Mode, Instant)>,
}

impl Discovery {
    pub(crate) fn start(registry: &Registry, resolver: Resolver) -> io::Result<Self> {
        let state = DiscoveryState {
            thread: TaskThread::start("gateway-discovery")?,
            breakers: InstanceBreakers {
                registry: registry.clone(),
                settings: Settings::default(),
                users: HashMap::new(),
            },
            dns_refresh: Duration::MAX,
            names: HashMap::new(),
            clusters: Vec::new(),
        };
        let state = Arc::new(Mutex::new(state));
        Ok(Self {
            state,
            resolver,
            address_users: Arc::default(),
        })
    }

    /// Runs a task on the discovery thread, which keeps running while requests drain.
    pub(crate) fn spawn<F: Future<Output = ()> + 'static>(
        &self,
        make: impl FnOnce() -> F + Send + 'static,
    ) -> Task {
        lock(&self.state).thread.spawn(make)
    }

    /// Adds the new plan's clusters to `upstreams`, and keeps what is already known of their host names and
    /// instances.
    pub(crate) fn commit(
        &self,
        clusters: Vec<ClusterSpec>,
        config: &UpstreamSettings,
        upstreams: &mut Upstreams,
    ) {
        let state = &mut *lock(&self.state);
        state.breakers.settings = config.instance_breaker.clone();
        state.dns_refresh = config.dns_refresh;
        for watched in state.names.values_mut() {
            watched.clusters.clear();
            watched.name.ask();
        }
        let earlier = state.clusters.iter().flat_map(|it| &it.spec.addresses);
        let earlier = HashSet::<_>::from_iter(earlier.map(|it| &it.host));
        let listed = clusters.iter().flat_map(|it| &it.addresses);
        for address in listed.filter(|it| !earlier.contains(&it.host)) {
            if let Ok(ip) = address.host.parse() {
                self.address_users.note_listed(ip);
            }
        }
        let running = std::mem::take(&mut state.clusters).into_iter();
        let mut running: HashMap<_, _> = running.map(|it| (it.spec.uri(), it)).collect();
        for (number, spec) in clusters.into_iter().enumerate() {
            let hosts = spec.addresses.iter().map(|address| &address.host);
            let names = Vec::from_iter(hosts.map(|host| self.watch(state, host, number)));
            let mut tracked = TrackedCluster {
                cluster: Arc::new(Cluster::new(names.iter().flatten().cloned().collect())),
                names,
                connectors: upstreams.connectors.clone(),
                is_inherited: false,
                health: HashMap::new(),
                results: Results::default(),
                checks: HashMap::new(),
                breakers: Vec::new(),
                overrides: HashMap::new(),
                spec,
            };
            if let Some(earlier) = running.remove(&tracked.spec.uri()) {
                tracked.inherit(earlier);
            }
            tracked.update(&mut state.breakers, &state.thread, true);
            upstreams.clusters.push(Arc::clone(&tracked.cluster));
            state.clusters.push(tracked);
        }
        state.names.retain(|_, it| !it.clusters.is_empty());
        for gone in running.into_values() {
            state.breakers.release(gone.breakers);
        }
    }

    /// Gives each cluster's `uri`, with how many of its instances pass and fail their health checks.
    pub(crate) fn instance_counter(&self) -> impl Fn() -> Vec<(String, [usize; 2])> + use<> {
        let state = Arc::downgrade(&self.state);
        let count = |it: &TrackedCluster| {
            let failing = (it.health.values())
                .filter(|it| it.check() == Check::Failed)
                .count();
            (it.spec.uri(), [it.health.len() - failing, failing])
        };
        move || {
            let state = state.upgrade();
            state.map_or(Vec::new(), |it| {
                lock(&it).clusters.iter().map(count).collect()
            })
        }
    }

    /// Starts or continues the look-ups of `host` for a cluster. Returns `None` for an IP address.
    fn watch(
        &self,
        state: &mut DiscoveryState,
        host: &str,
        cluster: usize,
    ) -> Option<Arc<HostName>> {
        if host.parse::<IpAddr>().is_ok() {
            return None;
        }
        let watched = state.names.entry(host.to_ascii_lowercase());
        let watched = watched.or_insert_with_key(|host| {
            let name = Arc::new(HostName::new(host, &self.address_users));
            let (shared, resolver) = (Arc::downgrade(&self.state), Arc::clone(&self.resolver));
            WatchedName {
                name: Arc::clone(&name),
                clusters: BTreeSet::new(),
                _lookups: (state.thread).spawn(|| follow(name, resolver, shared)),
            }
        });
        watched.clusters.insert(cluster);
        Some(Arc::clone(&watched.name))
    }
}

async fn follow(name: Arc<HostName>, resolver: Resolver, state: Weak<Mutex<DiscoveryState>>) {
    loop {
        let mut lookup = pin!(name.look_up(&resolver));
        let unconfirmed = || async {
            sleep(CONFIRMATION_TIME).await;
            name.reassignment().await;
        };
        let has_changed = loop {
            tokio::select! {
                has_changed = &mut lookup => break has_changed,
                () = unconfirmed() => name.drop_reassigned(),
            };
            state
                .upgrade()
                .inspect(|state| lock(state).update_clusters_of(&name));
        };
        match (state.upgrade()).map(|state| lock(&state).apply_lookup(&name, has_changed)) {
            Some(period) => name.pause(period).await,
            None => return,
        }
    }
}

impl DiscoveryState {
    /// Puts a look-up's result into use, and returns the time until the next look-up.
    fn apply_lookup(&mut self, name: &HostName, has_changed: bool) -> Duration {
        if has_changed {
            self.update_clusters_of(name);
        }
        name.finish_lookup();
        for number in self.clusters_of(name) {
            self.clusters[number].cluster.note_lookup();
        }
        self.dns_refresh
    }

    fn clusters_of(&self, name: &HostName) -> BTreeSet<usize> {
        let watched = self.names.get(&name.host);
        watched.map(|it| it.clusters.clone()).unwrap_or_default()
    }

    fn update_clusters_of(&mut self, name: &HostName) {
        for number in self.clusters_of(name) {
            let tracked = &mut self.clusters[number];
            // The instances from a cluster's first look-ups need no ramp, whichever host name is resolved first.
            let are_late = tracked.is_inherited || name.finished_lookups() > 0;
            tracked.update(&mut self.breakers, &self.thread, are_late);
        }
    }
}

impl TrackedCluster {
    fn inherit(&mut self, earlier: Self) {
        (self.health, self.breakers) = (earlier.health, earlier.breakers);
        self.results = earlier.results;
        (self.overrides, self.is_inherited) = (earlier.overrides, true);
        // The cluster is kept, because requests of the earlier plan may be waiting for its look-ups.
        if self.spec.addresses == earlier.spec.addresses {
            self.cluster = earlier.cluster;
        }
    }

    /// The cluster's instances as they are now known, each with the name for its breaker.
    fn destinations(&self) -> Vec<(Destination, String)> {
        let mut destinations = Vec::new();
        for (address, name) in self.spec.addresses.iter().zip(&self.names) {
            let ip = address.host.parse();
            let written = ip.map(|ip| SocketAddr::new(ip, address.port));
            let resolved = name.iter().flat_map(|name| name.instances(address.port));
            let has_several = name.as_ref().is_some_and(|name| name.has_had_several());
            destinations.extend(written.into_iter().chain(resolved).map(|socket| {
                let breaker = (self.spec).breaker_name(address, has_several.then_some(socket));
                let (address, name) = (address.clone(), name.clone());
                let destination = Destination {
                    address,
                    socket,
                    name,
                    sockets: Weak::new(),
                };
                (destination, breaker)
            }));
        }
        destinations
    }

    /// Rebuilds the cluster's instances. New instances that `are_late` get their share gradually, if any earlier
    /// instance remains.
    fn update(&mut self, breakers: &mut InstanceBreakers, thread: &TaskThread, are_late: bool) {
        let (mut destinations, breaker_names): (Vec<_>, Vec<_>) =
            self.destinations().into_iter().unzip();
        let mut earlier = std::mem::take(&mut self.health);
        let ramps = are_late
            && destinations
                .iter()
                .any(|it| earlier.contains_key(&it.key()));
        for destination in &mut destinations {
            let health = self
                .health
                .entry(destination.key())
                .or_insert_with_key(|key| {
                    (earlier.remove(key)).unwrap_or_else(|| Health::new(&breakers.registry, ramps))
                });
            destination.sockets = Arc::downgrade(&health.sockets);
            let Some(check) = &self.spec.health_check else {
                health.set_check(Check::Passed);
                continue;
            };
            self.checks.entry(destination.key()).or_insert_with(|| {
                let (check, destination) = (check.clone(), destination.clone());
                let (health, tls) = (Arc::clone(health), self.connectors.clone());
                thread.spawn(|| health_check::repeat(check, destination, health, tls))
            });
        }
        self.checks.retain(|key, _| self.health.contains_key(key));

        let has_choice =
            self.names.len() > 1 || self.cluster.names.iter().any(|it| it.has_had_several());
        let wanted = destinations
            .iter()
            .zip(&breaker_names)
            .filter(|_| has_choice);
        let taken = wanted
            .map(|(it, name)| (it.socket, breakers.take(name)))
            .collect();
        let earlier = std::mem::replace(&mut self.breakers, taken);
        self.carry_overrides(&earlier, &breaker_names);
        let member = |(destination, (_, breaker)): (&Destination, &(_, Breaker))| Instance {
            breaker: breaker.clone(),
            health: Arc::clone(&self.health[&destination.key()]),
        };
        let members = Vec::from_iter(destinations.iter().zip(&self.breakers).map(member));
        self.cluster.instances.set(Instances {
            balancer: (!members.is_empty())
                .then(|| Balancer::new(&breakers.registry, members, self.results.clone())),
            destinations,
        });
        breakers.release(earlier);
    }

    /// Keeps an instance's override when its breaker is renamed or the instance leaves DNS for a while.
    fn carry_overrides(&mut self, earlier: &[(SocketAddr, Breaker)], names: &[String]) {
        for (socket, breaker) in earlier {
            if breaker.mode() != Mode::Auto && !names.iter().any(|it| it == breaker.name()) {
                (self.overrides).insert(*socket, (breaker.mode(), Instant::now()));
            }
        }
        (self.overrides).retain(|_, (_, since)| since.elapsed() < OVERRIDE_MEMORY);
        for (socket, breaker) in &self.breakers {
            if let Some((mode, _)) = self.overrides.remove(socket) {
                breaker.set_mode(mode);
            }
        }
    }
}

/// The instances' breakers. A breaker stays in the registry for as long as any cluster uses its name.
struct InstanceBreakers {
    registry: Registry,
    settings: Settings,
    users: HashMap<String, usize>,
}

impl InstanceBreakers {
    fn take(&mut self, name: &str) -> Breaker {
        *self.users.entry(name.to_owned()).or_default() += 1;
        // A registry that has no room for the name still gives a breaker.
        (self.registry.configure(name, self.settings.clone()))
            .unwrap_or_else(|_| self.registry.get(name))
    }

    fn release(&mut self, breakers: Vec<(SocketAddr, Breaker)>) {
        for name in breakers.iter().map(|(_, breaker)| breaker.name()) {
            match self.users.get_mut(name) {
                Some(users @ 2..) => *users -= 1,
                _ => {
                    self.users.remove(name);
                    self.registry.remove(name);
                }
            }
        }
    }
}
