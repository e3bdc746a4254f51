//! Checks a request's bearer token, and returns the token's claims or a refusal (RFC 6750).

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use http::header::{AUTHORIZATION, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};

use super::key::PublicKey;
use super::key_server::{FETCH_TIMEOUT, KeyServer, MAX_BYTES};
use super::key_set::KeySet;
use super::token::{TokenFault, Unverified};
use super::token_cache::{CachedToken, TokenCache};
use crate::config::{Jwt, KeySource};
use crate::error::Error;
use crate::exchange::{Claims, Failure, FailureKind};
use crate::net::tls::Connectors;
use crate::thread::Task;
use crate::upstream::Discovery;
use crate::upstream::fetch::Fetcher;

/// After a fetch has brought no key for a token, that token causes no other fetch for this many seconds.
const REFUSAL_SECONDS: f64 = 5.0;

#[derive(Clone)]
pub(crate) struct Verifier {
    pub(crate) rules: Jwt,
    keys: Arc<KeySet>,
    /// Keeps the keys up to date, unless they come from a file.
    fetching: Option<Arc<Task>>,
}

type Checked = Result<Claims, Box<Failure>>;

impl Verifier {
    /// Reads the key file, if there is one, but opens no connection.
    pub(crate) fn new(rules: &Jwt) -> Result<Self, Error> {
        let mut keys = Vec::new();
        if let KeySource::File(path) = &rules.keys {
            let key = PublicKey::from_pem_file(path)?;
            if !rules.algorithms.iter().any(|it| key.is_for(*it)) {
                return Err(Error::new(format!(
                    "the key in {} is not for {:?}; set jws-algorithms to the algorithm of its tokens",
                    path.display(),
                    rules.algorithms
                )));
            }
            keys.push(key);
        }
        Ok(Self {
            rules: rules.clone(),
            keys: KeySet::new(keys.into()),
            fetching: None,
        })
    }

    /// Keeps the keys that `running` has fetched, if their source is unchanged.
    pub(crate) fn take_over(&mut self, running: &Self) {
        if self.rules.keys.url().is_some() && self.rules.keys == running.rules.keys {
            self.keys = KeySet::new(running.keys.state().keys);
        }
    }

    /// Begins to fetch the keys, on a thread that outlasts every worker.
    pub(crate) fn start(&mut self, discovery: &Discovery, connectors: &Connectors) {
        if self.rules.keys.url().is_some() {
            let server = KeyServer {
                source: self.rules.keys.clone(),
                issuer: self.rules.issuer.clone().unwrap_or_default(),
                fetcher: Fetcher {
                    connectors: connectors.clone(),
                    time_limit: FETCH_TIMEOUT,
                    max_bytes: MAX_BYTES,
                },
                resolver: Arc::clone(&discovery.resolver),
            };
            let keys = Arc::clone(&self.keys);
            self.fetching = Some(Arc::new(discovery.spawn(|| keys.refresh_forever(server))));
        }
    }

    /// Returns the claims if this worker has already verified the token, and the token is still valid.
    pub(crate) fn cached_claims(&self, headers: &HeaderMap) -> Option<Claims> {
        let token = bearer(headers).ok()?;
        TokenCache::with(self.keys.version(), |cache| match cache.get(token)? {
            CachedToken::Valid(verified) => verified.at(now()).ok(),
            CachedToken::Unsigned(_) => None,
        })
    }

    /// A token that matches no key may be signed with a new key. If `may_wait`, the request then
    /// waits for a fetch that began after the request arrived.
    pub(crate) async fn verify(&self, headers: &HeaderMap, may_wait: bool) -> Checked {
        let text = bearer(headers)?;
        let token = Unverified::parse(text, &self.rules).map_err(invalid)?;
        let checked = (token.check_claims(&self.rules)).and_then(|it| Ok((it.at(now())?, it)));
        let has_just_waited = TokenCache::with(
            self.keys.version(),
            |cache| matches!(cache.get(text), Some(CachedToken::Unsigned(at)) if now() < at + REFUSAL_SECONDS),
        );
        let begun_before = self.keys.state().begun;
        let keys = loop {
            // Read the version first. If the keys change in between, the cache only drops the token early.
            let (version, state) = (self.keys.version(), self.keys.state());
            let remember = |known| TokenCache::with(version, |cache| cache.add(text, known));
            if token.is_signed_by(&state.keys) {
                let (claims, verified) = checked.map_err(invalid)?;
                remember(CachedToken::Valid(verified));
                return Ok(claims);
            } else if state.finished > begun_before {
                remember(CachedToken::Unsigned(now()));
                break state.keys;
            }
            let is_fetch_useless = has_just_waited || (checked.is_err() && !state.keys.is_empty());
            if is_fetch_useless || self.fetching.is_none() {
                break state.keys;
            }
            let fetched = self.keys.fetch(state.finished + 1);
            if !may_wait || state.problem.is_some() {
                break state.keys;
            }
            fetched.await;
        };
        Err(if keys.is_empty() {
            no_keys()
        } else if token.names_unknown_key(&keys) {
            invalid("the token's key is not known")
        } else {
            invalid("the token's signature is not the issuer's")
        })
    }
}

fn now() -> f64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH);
    since.unwrap_or_default().as_secs_f64()
}

fn bearer(headers: &HeaderMap) -> Result<&[u8], Box<Failure>> {
    let mut lines = headers.get_all(AUTHORIZATION).iter();
    match (lines.next(), lines.next()) {
        // The upstream might read the header that was not checked.
        (_, Some(_)) => Err(invalid("the request has more than one Authorization")),
        (line, None) => (line.and_then(|line| line.as_bytes().split_at_checked(7)))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "))
            .map(|(_, token)| token.trim_ascii())
            .ok_or_else(no_token),
    }
}

/// A refusal with a `WWW-Authenticate` header, in which `parameters` follow `Bearer`.
pub(crate) fn challenge(status: StatusCode, message: TokenFault, parameters: &str) -> Box<Failure> {
    let mut failure = Failure::saying(FailureKind::Unauthorized, status, message);
    if let Ok(value) = format!("Bearer {parameters}").trim_end().parse() {
        failure.headers.insert(WWW_AUTHENTICATE, value);
    }
    failure
}

pub(crate) fn no_token() -> Box<Failure> {
    challenge(
        StatusCode::UNAUTHORIZED,
        "the request needs a bearer token",
        "",
    )
}

fn invalid(reason: TokenFault) -> Box<Failure> {
    let parameters = format!(r#"error="invalid_token", error_description="{reason}""#);
    challenge(StatusCode::UNAUTHORIZED, reason, &parameters)
}

/// The status is 503, because a 401 would make clients discard valid tokens.
fn no_keys() -> Box<Failure> {
    let message = "signing keys are unavailable";
    let mut failure = Failure::saying(
        FailureKind::AuthUnavailable,
        StatusCode::SERVICE_UNAVAILABLE,
        message,
    );
    failure.headers.insert(RETRY_AFTER, 5.into());
    failure
}
