//! Keeping the clusters of the plan in force up to date, with a breaker for each instance.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use breakerbox::{Breaker, Mode, Registry, Settings};
use tokio::time::sleep;

use super::cluster::{Cluster, ClusterSpec, Endpoint, EndpointKey, Instances};
use super::health_check;
use super::holders::Holders;
use super::name::{Name, Resolver};
use super::pools::Upstreams;
use crate::background::{Background, Task};
use crate::config::Upstream;
use crate::judge::{Balancer, Check, Health, Instance, Results};
use crate::lock::lock;
use crate::net::tls::Connectors;

/// How long an override awaits its instance's return. Later, another may well have that address.
const OVERRIDE_MEMORY: Duration = Duration::from_secs(600);

/// How long DNS may take to confirm an address that another service has been given too.
const CONFIRMATION_TIME: Duration = Duration::from_millis(250);

/// It outlasts reloads. Dropping it ends all look-ups and health checks.
pub(crate) struct Discovery {
    state: Arc<Mutex<State>>,
    pub(crate) resolver: Resolver,
    holders: Arc<Holders>,
}

struct State {
    background: Background,
    breakers: Breakers,
    dns_refresh: Duration,
    /// By host, in lower case.
    names: HashMap<String, Watched>,
    clusters: Vec<Tracked>,
}

struct Watched {
    name: Arc<Name>,
    /// The numbers of those that have it.
    clusters: BTreeSet<usize>,
    _lookups: Task,
}

struct Tracked {
    spec: ClusterSpec,
    cluster: Arc<Cluster>,
    /// For each address, unless that has an IP address for its host.
    names: Vec<Option<Arc<Name>>>,
    connectors: Connectors,
    /// Whether an earlier plan had it.
    is_inherited: bool,
    health: HashMap<EndpointKey, Arc<Health>>,
    results: Results,
    checks: HashMap<EndpointKey, Task>,
    /// Each with its instance's address.
    breakers: Vec<(SocketAddr, Breaker)>,
    /// Operators' overrides of breakers that are gone, each with when that went.
    overrides: HashMap<SocketAddr, (Mode, Instant)>,
}

impl Discovery {
    pub(crate) fn start(registry: &Registry, resolver: Resolver) -> io::Result<Self> {
        let state = State {
            background: Background::start("gateway-discovery")?,
            breakers: Breakers {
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
            holders: Arc::default(),
        })
    }

    /// Runs a task on the thread of look-ups, which goes on while requests drain.
    pub(crate) fn spawn<F: Future<Output = ()> + 'static>(
        &self,
        make: impl FnOnce() -> F + Send + 'static,
    ) -> Task {
        lock(&self.state).background.spawn(make)
    }

    /// Gives `upstreams` its clusters, with all that is known of their names and instances.
    pub(crate) fn commit(
        &self,
        clusters: Vec<ClusterSpec>,
        config: &Upstream,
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
                self.holders.note_listed(ip);
            }
        }
        let running = std::mem::take(&mut state.clusters).into_iter();
        let mut running: HashMap<_, _> = running.map(|it| (it.spec.uri(), it)).collect();
        for (number, spec) in clusters.into_iter().enumerate() {
            let hosts = spec.addresses.iter().map(|address| &address.host);
            let names = Vec::from_iter(hosts.map(|host| self.watch(state, host, number)));
            let mut tracked = Tracked {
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
            tracked.update(&mut state.breakers, &state.background, true);
            upstreams.clusters.push(Arc::clone(&tracked.cluster));
            state.clusters.push(tracked);
        }
        state.names.retain(|_, it| !it.clusters.is_empty());
        for gone in running.into_values() {
            state.breakers.release(gone.breakers);
        }
    }

    /// Gives each cluster's `uri`, with how many of its instances pass and fail their health checks.
    pub(crate) fn census(&self) -> impl Fn() -> Vec<(String, [usize; 2])> + use<> {
        let state = Arc::downgrade(&self.state);
        let count = |it: &Tracked| {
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

    /// `None` for an IP address.
    fn watch(&self, state: &mut State, host: &str, cluster: usize) -> Option<Arc<Name>> {
        if host.parse::<IpAddr>().is_ok() {
            return None;
        }
        let watched = state.names.entry(host.to_ascii_lowercase());
        let watched = watched.or_insert_with_key(|host| {
            let name = Arc::new(Name::new(host, &self.holders));
            let (shared, resolver) = (Arc::downgrade(&self.state), Arc::clone(&self.resolver));
            Watched {
                name: Arc::clone(&name),
                clusters: BTreeSet::new(),
                _lookups: (state.background).spawn(|| follow(name, resolver, shared)),
            }
        });
        watched.clusters.insert(cluster);
        Some(Arc::clone(&watched.name))
    }
}

async fn follow(name: Arc<Name>, resolver: Resolver, state: Weak<Mutex<State>>) {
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

impl State {
    /// Returns the time until the next look-up.
    fn apply_lookup(&mut self, name: &Name, has_changed: bool) -> Duration {
        if has_changed {
            self.update_clusters_of(name);
        }
        name.finish_lookup();
        for number in self.clusters_of(name) {
            self.clusters[number].cluster.note_lookup();
        }
        self.dns_refresh
    }

    fn clusters_of(&self, name: &Name) -> BTreeSet<usize> {
        let watched = self.names.get(&name.host);
        watched.map(|it| it.clusters.clone()).unwrap_or_default()
    }

    fn update_clusters_of(&mut self, name: &Name) {
        for number in self.clusters_of(name) {
            let tracked = &mut self.clusters[number];
            // The names that a cluster starts with are equals, whichever is resolved first.
            let are_late = tracked.is_inherited || name.finished_lookups() > 0;
            tracked.update(&mut self.breakers, &self.background, are_late);
        }
    }
}

impl Tracked {
    fn inherit(&mut self, earlier: Self) {
        (self.health, self.breakers) = (earlier.health, earlier.breakers);
        self.results = earlier.results;
        (self.overrides, self.is_inherited) = (earlier.overrides, true);
        // Requests of the earlier plan may be waiting for its names.
        if self.spec.addresses == earlier.spec.addresses {
            self.cluster = earlier.cluster;
        }
    }

    /// Its instances as they are now known, each with the name for its breaker.
    fn endpoints(&self) -> Vec<(Endpoint, String)> {
        let mut endpoints = Vec::new();
        for (address, name) in self.spec.addresses.iter().zip(&self.names) {
            let ip = address.host.parse();
            let written = ip.map(|ip| SocketAddr::new(ip, address.port));
            let resolved = name.iter().flat_map(|name| name.instances(address.port));
            let has_several = name.as_ref().is_some_and(|name| name.has_had_several());
            endpoints.extend(written.into_iter().chain(resolved).map(|socket| {
                let breaker = (self.spec).breaker_name(address, has_several.then_some(socket));
                let (address, name) = (address.clone(), name.clone());
                let endpoint = Endpoint {
                    address,
                    socket,
                    name,
                    sockets: Weak::new(),
                };
                (endpoint, breaker)
            }));
        }
        endpoints
    }

    /// New instances that `are_late` get their share gradually, if any of the others stays.
    fn update(&mut self, breakers: &mut Breakers, background: &Background, are_late: bool) {
        let (mut endpoints, breaker_names): (Vec<_>, Vec<_>) = self.endpoints().into_iter().unzip();
        let mut earlier = std::mem::take(&mut self.health);
        let ramps = are_late && endpoints.iter().any(|it| earlier.contains_key(&it.key()));
        for endpoint in &mut endpoints {
            let health = self.health.entry(endpoint.key()).or_insert_with_key(|key| {
                (earlier.remove(key)).unwrap_or_else(|| Health::new(&breakers.registry, ramps))
            });
            endpoint.sockets = Arc::downgrade(&health.sockets);
            let Some(check) = &self.spec.health_check else {
                health.set_check(Check::Passed);
                continue;
            };
            self.checks.entry(endpoint.key()).or_insert_with(|| {
                let (check, endpoint) = (check.clone(), endpoint.clone());
                let (health, tls) = (Arc::clone(health), self.connectors.clone());
                background.spawn(|| health_check::repeat(check, endpoint, health, tls))
            });
        }
        self.checks.retain(|key, _| self.health.contains_key(key));

        let has_choice =
            self.names.len() > 1 || self.cluster.names.iter().any(|it| it.has_had_several());
        let wanted = endpoints.iter().zip(&breaker_names).filter(|_| has_choice);
        let taken = wanted
            .map(|(it, name)| (it.socket, breakers.take(name)))
            .collect();
        let earlier = std::mem::replace(&mut self.breakers, taken);
        self.carry_overrides(&earlier, &breaker_names);
        let member = |(endpoint, (_, breaker)): (&Endpoint, &(_, Breaker))| Instance {
            breaker: breaker.clone(),
            health: Arc::clone(&self.health[&endpoint.key()]),
        };
        let members = Vec::from_iter(endpoints.iter().zip(&self.breakers).map(member));
        self.cluster.set(Instances {
            balancer: (!members.is_empty())
                .then(|| Balancer::new(&breakers.registry, members, self.results.clone())),
            endpoints,
        });
        breakers.release(earlier);
    }

    /// An instance that was forced out stays out, though it is renamed or leaves DNS for a while.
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

/// The instances' breakers. Each is in the registry for as long as a cluster has a use for its name.
struct Breakers {
    registry: Registry,
    settings: Settings,
    users: HashMap<String, usize>,
}

impl Breakers {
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
