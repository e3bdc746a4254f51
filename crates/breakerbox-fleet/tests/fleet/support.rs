use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use breakerbox::internals::fleet::Status;
use breakerbox::{Breaker, Error, KeyedRateLimiter, Rate, RateLimiter, Registry, Settings, State};
use breakerbox_fleet::{Fleet, FleetBuilder, FleetRateLimiter};

use crate::server::Server;

pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) const NAMES: [&str; 8] = [
    "meta",
    "nodes",
    "claims",
    "votes",
    "breakers",
    "changes",
    "overrides",
    "resets",
];

pub(crate) fn key(name: &str) -> String {
    format!("breakerbox:v1:{{default}}:{name}")
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut is_true: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_true() {
        assert!(
            began.elapsed().as_secs() < 40,
            "waited in vain until {what}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub(crate) fn builder(server: &Server) -> FleetBuilder {
    Fleet::builder(server.url()).rate_limit_timeout(Duration::from_secs(10))
}

/// Nodes whose breaker `db` opens at the third failure in a row, and that all know of each other.
pub(crate) fn nodes<const N: usize>(builder: &FleetBuilder, cooldown: Duration) -> [Node; N] {
    let nodes = [(); N].map(|()| Node::new(builder, cooldown));
    wait_for_all(&nodes);
    nodes
}

#[track_caller]
pub(crate) fn wait_for_all(nodes: &[Node]) {
    let is_complete =
        |status: Arc<Status>| status.store_reachable && status.nodes as usize == nodes.len();
    wait_until("all have joined", || {
        nodes.iter().map(Node::status).all(is_complete)
    });
}

pub(crate) fn registry(cooldown: Duration) -> Registry {
    let settings = Settings::consecutive(3, cooldown);
    Registry::builder()
        .defaults(settings.clone())
        .configure("db", settings)
        .build()
        .unwrap()
}

/// Permits that do not come back within a test.
pub(crate) fn local_limiter(burst: u32) -> KeyedRateLimiter {
    RateLimiter::builder(Rate::new(1, HOUR).with_burst(burst))
        .build_keyed(100)
        .unwrap()
}

/// How many of so many calls for one permit are allowed.
pub(crate) fn allowed(limiter: &FleetRateLimiter, key: &str, calls: usize) -> usize {
    (0..calls)
        .filter(|_| block_on(limiter.try_acquire(key, 1)).result.is_ok())
        .count()
}

/// On a runtime with neither timers nor sockets.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(future)
}

pub(crate) struct Node {
    pub(crate) registry: Registry,
    pub(crate) db: Breaker,
    pub(crate) fleet: Fleet,
    log: Log,
}

impl Node {
    pub(crate) fn new(builder: &FleetBuilder, cooldown: Duration) -> Self {
        Self::attach(builder, registry(cooldown))
    }

    pub(crate) fn attach(builder: &FleetBuilder, registry: Registry) -> Self {
        let log = Log::default();
        let sink = log.clone();
        let subscriber = tracing_subscriber::fmt()
            .with_ansi(false)
            .with_writer(move || sink.clone())
            .finish();
        let fleet =
            tracing::subscriber::with_default(subscriber, || builder.clone().attach(&registry));
        Self {
            db: registry.get("db"),
            registry,
            fleet: fleet.unwrap(),
            log,
        }
    }

    /// Returns whether the call was admitted.
    pub(crate) fn call(&self, succeeds: bool) -> bool {
        !matches!(
            self.db.call(|| succeeds.then_some(()).ok_or(())),
            Err(Error::Rejected(_))
        )
    }

    pub(crate) fn trip(&self) {
        trip(&self.db);
    }

    pub(crate) fn state(&self) -> State {
        self.db.snapshot().state
    }

    pub(crate) fn status(&self) -> Arc<Status> {
        self.registry.fleet_status().unwrap()
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, state: State) {
        wait_until(&format!("the circuit is {state}"), || self.state() == state);
    }

    /// Waits until the node has looked at its breakers and then tried the store, both after this call.
    /// Each try publishes a new status, and the first may have begun earlier.
    pub(crate) fn wait_for_a_whole_poll(&self) {
        for _ in 0..2 {
            let before = self.status();
            wait_until("the node polls", || !Arc::ptr_eq(&before, &self.status()));
        }
    }

    /// The node has acted on the votes by the time that it shows them.
    #[track_caller]
    pub(crate) fn wait_for_votes(&self, open: u32, nodes: u32) {
        wait_until(&format!("{open} of {nodes} vote"), || {
            let status = self.status();
            let agreement = status.breakers.get("db").map(|it| (it.open, it.nodes));
            status.store_reachable && agreement.unwrap_or((0, nodes)) == (open, nodes)
        });
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8(self.log.0.lock().unwrap().clone()).unwrap()
    }

    pub(crate) fn logged(&self, words: &str) -> usize {
        self.log().matches(words).count()
    }

    #[track_caller]
    pub(crate) fn wait_for_log(&self, words: &str, times: usize) {
        wait_until(words, || self.logged(words) >= times);
    }
}

/// No node goes on calling the address of a server that is gone.
impl Drop for Node {
    fn drop(&mut self) {
        self.fleet.leave();
        if std::thread::panicking() {
            eprintln!("a node's log:\n{}", self.log());
        }
    }
}

pub(crate) fn trip(breaker: &Breaker) {
    while breaker.snapshot().state == State::Closed {
        let _ = breaker.call(|| Err::<(), ()>(()));
    }
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
