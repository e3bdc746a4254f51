//! An issuer's keys: fetched ahead of need, again when a token names another, and kept if that fails.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use breakerbox::{Rate, RateLimiter};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;

use super::key::Key;
use crate::config::{KeySource, Scheme, Url};
use crate::net::fetch::{FetchError, fetch};

/// So long a key that the issuer has withdrawn may still be accepted.
const REFRESH_PERIOD: Duration = Duration::from_secs(300);
const RETRY_PERIOD: Duration = Duration::from_secs(5);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

/// Anybody can send a token with an unknown key. Those cause so many fetches at once, and then one
/// in each `RETRY_PERIOD`.
const BURST: u32 = 3;

/// A token without a `kid` is tried with each.
const MAX_KEYS: usize = 100;

/// Shared by all workers, and kept through a reload.
pub(super) struct KeySet {
    state: watch::Sender<State>,
    /// Changes with the keys. No two sets have the same.
    version: AtomicU64,
    on_demand: RateLimiter,
}

struct State {
    keys: Arc<[Key]>,
    /// `None` while a fetch is under way.
    next_fetch: Option<Instant>,
    /// Why the last one failed, so that the log says it once.
    problem: Option<String>,
}

/// Where keys are fetched from, and how.
#[derive(Clone)]
pub(super) struct Origin {
    pub(super) source: KeySource,
    /// As tokens must spell it.
    pub(super) issuer: String,
    pub(super) tls: TlsConnector,
}

pub(super) fn new_version() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

impl KeySet {
    pub(super) fn new(keys: Vec<Key>) -> Arc<Self> {
        let rate = Rate::new(1, RETRY_PERIOD).with_burst(BURST);
        Arc::new(Self {
            state: watch::Sender::new(State {
                keys: keys.into(),
                next_fetch: Some(Instant::now()),
                problem: None,
            }),
            version: AtomicU64::new(new_version()),
            on_demand: RateLimiter::builder(rate).build().expect("a valid rate"),
        })
    }

    pub(super) fn version(&self) -> u64 {
        self.version.load(Relaxed)
    }

    pub(super) fn keys(&self) -> Arc<[Key]> {
        Arc::clone(&self.state.borrow().keys)
    }

    pub(super) fn fetch_if_due(self: &Arc<Self>, origin: &Origin) {
        self.fetch_if(origin, |due| due <= Instant::now());
    }

    /// Starts a fetch if the rate allows one. The future ends when none is under way.
    pub(super) fn fetch_early(self: &Arc<Self>, origin: &Origin) -> impl Future<Output = ()> {
        self.fetch_if(origin, |_| self.on_demand.try_acquire(1).is_ok());
        let mut state = self.state.subscribe();
        async move { _ = state.wait_for(|state| state.next_fetch.is_some()).await }
    }

    fn fetch_if(self: &Arc<Self>, origin: &Origin, is_wanted: impl FnOnce(Instant) -> bool) {
        let begin = |state: &mut State| state.next_fetch.take_if(|it| is_wanted(*it)).is_some();
        if self.state.send_if_modified(begin) {
            // A task of its own, since the request that asked may leave while others wait.
            let (set, origin) = (Arc::clone(self), origin.clone());
            tokio::spawn(async move {
                let fetched = timeout(FETCH_TIMEOUT, origin.keys()).await;
                let fetched = fetched.unwrap_or_else(|_| Err("no answer within 5 s".to_owned()));
                (set.state).send_modify(|state| set.take(state, fetched, &origin.source));
            });
        }
    }

    fn take(&self, state: &mut State, fetched: Result<Vec<Key>, String>, source: &KeySource) {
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
                tracing::warn!(target: "breakerbox_gateway", from = %source, keys, error, "cannot fetch the keys for tokens")
            }
            None => {
                tracing::info!(target: "breakerbox_gateway", from = %source, keys, "fetched the keys for tokens")
            }
        }
        let period = problem.as_ref().map_or(REFRESH_PERIOD, |_| RETRY_PERIOD);
        (state.next_fetch, state.problem) = (Some(Instant::now() + period), problem);
    }
}

impl Origin {
    async fn keys(&self) -> Result<Vec<Key>, String> {
        let url = match &self.source {
            KeySource::Set(url) => url.clone(),
            KeySource::Issuer(issuer) => self.discover(issuer).await?,
            KeySource::File(_) => unreachable!("a file's key is not fetched"),
        };
        let set = self
            .json(&url)
            .await
            .map_err(|error| format!("{url}: {error}"))?;
        let listed = set["keys"].as_array().ok_or("the reply is no key set")?;
        if listed.len() > MAX_KEYS {
            return Err(format!("the set has more than {MAX_KEYS} keys"));
        }
        Ok(listed.iter().filter_map(Key::from_jwk).collect())
    }

    /// The key set that the issuer's metadata names, in the places of OpenID Connect and RFC 8414.
    async fn discover(&self, issuer: &Url) -> Result<Url, String> {
        let path = issuer.target.path().trim_end_matches('/');
        let mut places = vec![
            format!("{path}/.well-known/openid-configuration"),
            format!("/.well-known/openid-configuration{path}"),
            format!("/.well-known/oauth-authorization-server{path}"),
        ];
        places.dedup();
        for place in places {
            let url = Url::parse(&format!("{}{place}", issuer.address))?;
            let metadata = match self.json(&url).await {
                Err(FetchError::Status(status)) if status.is_client_error() => continue,
                metadata => metadata.map_err(|error| format!("{url}: {error}"))?,
            };
            let set = metadata["jwks_uri"]
                .as_str()
                .and_then(|it| Url::parse(it).ok());
            let (named, set) = (metadata["issuer"].as_str().zip(set))
                .ok_or("the metadata lacks an issuer or a jwks_uri")?;
            return if named != self.issuer {
                Err(format!(
                    "the issuer calls itself {named:.200}; make that the issuer-uri, to the letter"
                ))
            } else if issuer.address.scheme == Scheme::Https && set.address.scheme != Scheme::Https
            {
                Err(format!(
                    "the issuer has TLS, but its key set {set} has none"
                ))
            } else {
                Ok(set)
            };
        }
        Err("the issuer has no metadata under .well-known; check issuer-uri".into())
    }

    async fn json(&self, url: &Url) -> Result<Value, FetchError> {
        let body = fetch(url, &self.tls).await?;
        serde_json::from_slice(&body).map_err(|_| FetchError::Other("the reply is no JSON".into()))
    }
}
