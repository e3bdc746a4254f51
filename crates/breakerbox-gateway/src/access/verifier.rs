//! From a request's `Authorization` to the claims of a valid token, or to a refusal (RFC 6750).

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use http::header::{AUTHORIZATION, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};

use super::key::Key;
use super::key_server::{FETCH_TIMEOUT, KeyServer, MAX_BYTES};
use super::key_set::KeySet;
use super::token::{Reason, Unverified};
use super::token_cache::{Known, TokenCache};
use crate::background::Task;
use crate::config::{Jwt, KeySource};
use crate::error::Error;
use crate::exchange::{Claims, Failure, FailureKind};
use crate::net::tls::Connectors;
use crate::upstream::Discovery;
use crate::upstream::fetch::Fetcher;

/// For this many seconds, a token that has waited for keys in vain is refused without another wait.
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
    /// Opens no connection.
    pub(crate) fn new(rules: &Jwt) -> Result<Self, Error> {
        let mut keys = Vec::new();
        if let KeySource::File(path) = &rules.keys {
            let key = Key::from_pem_file(path)?;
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

    /// Takes over the keys that `running` has fetched from the same place.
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
            self.fetching = Some(Arc::new(discovery.spawn(|| keys.follow(server))));
        }
    }

    /// For a token that this worker has seen before, and that still holds.
    pub(crate) fn recall(&self, headers: &HeaderMap) -> Option<Claims> {
        let token = bearer(headers).ok()?;
        TokenCache::with(self.keys.version(), |cache| match cache.get(token)? {
            Known::Valid(verified) => verified.at(now()).ok(),
            Known::Unsigned(_) => None,
        })
    }

    /// A token that fits no key may have one that is new. If it `may_wait`, it does so until a fetch
    /// that began after its arrival has ended.
    pub(crate) async fn verify(&self, headers: &HeaderMap, may_wait: bool) -> Checked {
        let text = bearer(headers)?;
        let token = Unverified::parse(text, &self.rules).map_err(invalid)?;
        let checked = (token.check_claims(&self.rules)).and_then(|it| Ok((it.at(now())?, it)));
        let has_just_waited = TokenCache::with(
            self.keys.version(),
            |cache| matches!(cache.get(text), Some(Known::Unsigned(at)) if now() < at + REFUSAL_SECONDS),
        );
        let begun_before = self.keys.state().begun;
        let keys = loop {
            // The version is read first: at worst a token is then forgotten too soon.
            let (version, state) = (self.keys.version(), self.keys.state());
            let remember = |known| TokenCache::with(version, |cache| cache.add(text, known));
            if token.is_signed_by(&state.keys) {
                let (claims, verified) = checked.map_err(invalid)?;
                remember(Known::Valid(verified));
                return Ok(claims);
            } else if state.finished > begun_before {
                remember(Known::Unsigned(now()));
                break state.keys;
            }
            let is_hopeless = has_just_waited || (checked.is_err() && !state.keys.is_empty());
            if is_hopeless || self.fetching.is_none() {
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
        } else if token.names_other_than(&keys) {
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
        // The upstream might read the other.
        (_, Some(_)) => Err(invalid("the request has more than one Authorization")),
        (line, None) => (line.and_then(|line| line.as_bytes().split_at_checked(7)))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "))
            .map(|(_, token)| token.trim_ascii())
            .ok_or_else(no_token),
    }
}

/// A refusal with `WWW-Authenticate`. `parameters` are those after the scheme.
pub(crate) fn challenge(status: StatusCode, message: Reason, parameters: &str) -> Box<Failure> {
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

fn invalid(reason: Reason) -> Box<Failure> {
    let parameters = format!(r#"error="invalid_token", error_description="{reason}""#);
    challenge(StatusCode::UNAUTHORIZED, reason, &parameters)
}

/// No 401, on which clients would throw good tokens away.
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
