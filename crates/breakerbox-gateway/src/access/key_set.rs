//! An issuer's keys. They are fetched at the start, periodically, and when a token matches no key.
//! If a fetch fails, the old keys stay in use.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use breakerbox::{Rate, RateLimiter, TokioTimer};
use tokio::sync::watch;
use tokio::time::timeout;

use super::key::PublicKey;
use super::key_server::KeyServer;

/// A key that the issuer has withdrawn may still be accepted for this long.
const REFRESH_PERIOD: Duration = Duration::from_secs(300);
const RETRY_PERIOD: Duration = Duration::from_secs(5);
/// Anybody can send a token that matches no key, so fetches are rate limited: `BURST` at once, and
/// then one in each `MIN_PERIOD`.
const BURST: u32 = 3;
const MIN_PERIOD: Duration = Duration::from_secs(2);

/// All workers share one key set.
pub(super) struct KeySet {
    state: watch::Sender<FetchState>,
    /// The version changes with the keys, and is unique among all key sets.
    version: AtomicU64,
}

#[derive(Clone, Default)]
pub(super) struct FetchState {
    pub(super) keys: Arc<[PublicKey]>,
    /// Fetches are numbered from 1. These are the latest to have begun, finished and been requested.
    pub(super) begun: u64,
    pub(super) finished: u64,
    wanted: u64,
    /// Why the last fetch failed.
    pub(super) problem: Option<String>,
}

fn new_version() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

impl KeySet {
    pub(super) fn new(keys: Arc<[PublicKey]>) -> Arc<Self> {
        Arc::new(Self {
            state: watch::Sender::new(FetchState {
                keys,
                ..FetchState::default()
            }),
            version: AtomicU64::new(new_version()),
        })
    }

    pub(super) fn version(&self) -> u64 {
        self.version.load(Relaxed)
    }

    pub(super) fn state(&self) -> FetchState {
        self.state.borrow().clone()
    }

    /// Requests the fetch with this number, and returns a future that waits for it to finish.
    pub(super) fn fetch(&self, number: u64) -> impl Future<Output = ()> {
        self.state.send_if_modified(|state| {
            let has_changed = number > state.wanted;
            state.wanted = state.wanted.max(number);
            has_changed
        });
        let mut state = self.state.subscribe();
        async move { _ = state.wait_for(|state| state.finished >= number).await }
    }

    /// Runs until the future is dropped.
    pub(super) async fn refresh_forever(self: Arc<Self>, server: KeyServer) {
        let limit = RateLimiter::builder(Rate::new(1, MIN_PERIOD).with_burst(BURST));
        let limit = limit.max_wait(MIN_PERIOD).build().expect("a valid rate");
        let mut state = self.state.subscribe();
        loop {
            self.state.send_modify(|state| state.begun += 1);
            let fetched = server.keys().await;
            self.state
                .send_modify(|state| self.record_fetch(state, fetched, &server));
            let period = (state.borrow().problem.as_ref()).map_or(REFRESH_PERIOD, |_| RETRY_PERIOD);
            _ = timeout(period, state.wait_for(|it| it.wanted > it.finished)).await;
            _ = limit.acquire_async(&TokioTimer::new(), 1).await;
        }
    }

    fn record_fetch(
        &self,
        state: &mut FetchState,
        fetched: Result<Vec<PublicKey>, String>,
        server: &KeyServer,
    ) {
        // An empty set replaces the old keys, because it means that the issuer has withdrawn them.
        let problem = match &fetched {
            Ok(keys) => (keys.is_empty()).then(|| "the set has no usable key".to_owned()),
            Err(error) => Some(error.clone()),
        };
        let mut has_changed = problem != state.problem;
        if let Some(keys) = fetched.ok().filter(|keys| *state.keys != *keys) {
            (state.keys, has_changed) = (keys.into(), true);
            self.version.store(new_version(), Relaxed);
        }
        let keys = state.keys.len();
        match &problem {
            _ if !has_changed => {}
            Some(error) => {
                tracing::warn!(target: "breakerbox_gateway", from = %server.source, keys, error, "cannot fetch the keys for tokens")
            }
            None => {
                tracing::info!(target: "breakerbox_gateway", from = %server.source, keys, "fetched the keys for tokens")
            }
        }
        (state.finished, state.problem) = (state.begun, problem);
    }
}
