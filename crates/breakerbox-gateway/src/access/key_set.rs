//! An issuer's keys: fetched ahead of need, again when a token fits none, and kept if that fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use breakerbox::{Rate, RateLimiter, TokioTimer};
use tokio::sync::watch;
use tokio::time::timeout;

use super::key::Key;
use super::key_server::KeyServer;

/// A key that the issuer has withdrawn may still be accepted for this long.
const REFRESH_PERIOD: Duration = Duration::from_secs(300);
const RETRY_PERIOD: Duration = Duration::from_secs(5);
/// Anybody can send a token that fits no key. Such tokens cause `BURST` fetches at once, and then
/// one in each `MIN_PERIOD`.
const BURST: u32 = 3;
const MIN_PERIOD: Duration = Duration::from_secs(2);

/// Shared by all workers.
pub(super) struct KeySet {
    state: watch::Sender<State>,
    /// Changes with the keys. No two sets have the same.
    version: AtomicU64,
}

#[derive(Clone, Default)]
pub(super) struct State {
    pub(super) keys: Arc<[Key]>,
    /// How many fetches have begun, how many have finished, and how many tokens wait for.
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
    pub(super) fn new(keys: Arc<[Key]>) -> Arc<Self> {
        Arc::new(Self {
            state: watch::Sender::new(State {
                keys,
                ..State::default()
            }),
            version: AtomicU64::new(new_version()),
        })
    }

    pub(super) fn version(&self) -> u64 {
        self.version.load(Relaxed)
    }

    pub(super) fn state(&self) -> State {
        self.state.borrow().clone()
    }

    /// Asks for the fetch with this number, from 1. The future ends when that has finished.
    pub(super) fn fetch(&self, number: u64) -> impl Future<Output = ()> {
        self.state.send_if_modified(|state| {
            let is_news = number > state.wanted;
            state.wanted = state.wanted.max(number);
            is_news
        });
        let mut state = self.state.subscribe();
        async move { _ = state.wait_for(|state| state.finished >= number).await }
    }

    /// Keeps the keys up to date, until the future is dropped.
    pub(super) async fn follow(self: Arc<Self>, server: KeyServer) {
        let limit = RateLimiter::builder(Rate::new(1, MIN_PERIOD).with_burst(BURST));
        let limit = limit.max_wait(MIN_PERIOD).build().expect("a valid rate");
        let mut state = self.state.subscribe();
        loop {
            self.state.send_modify(|state| state.begun += 1);
            let fetched = server.keys().await;
            self.state
                .send_modify(|state| self.take(state, fetched, &server));
            let period = (state.borrow().problem.as_ref()).map_or(REFRESH_PERIOD, |_| RETRY_PERIOD);
            _ = timeout(period, state.wait_for(|it| it.wanted > it.finished)).await;
            _ = limit.acquire_async(&TokioTimer::new(), 1).await;
        }
    }

    fn take(&self, state: &mut State, fetched: Result<Vec<Key>, String>, server: &KeyServer) {
        // A set without keys is no outage: the issuer has withdrawn them.
        let problem = match &fetched {
            Ok(keys) => (keys.is_empty()).then(|| "the set has no usable key".to_owned()),
            Err(error) => Some(error.clone()),
        };
        let mut is_news = problem != state.problem;
        if let Some(keys) = fetched.ok().filter(|keys| *state.keys != *keys) {
            (state.keys, is_news) = (keys.into(), true);
            self.version.store(new_version(), Relaxed);
        }
        let keys = state.keys.len();
        match &problem {
            _ if !is_news => {}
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
