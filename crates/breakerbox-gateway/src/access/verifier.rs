//! From a request's `Authorization` to the claims of a valid token, or to a refusal (RFC 6750).

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use http::header::{AUTHORIZATION, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use tokio_rustls::TlsConnector;

use super::key::Key;
use super::key_set::{KeySet, Origin, new_version};
use super::token::{Reason, Unverified, Verified};
use crate::config::{Jwt, KeySource};
use crate::error::Error;
use crate::exchange::{Claims, Failure};

/// The tokens that a worker remembers take between this and twice as much, without their claims.
const REMEMBERED_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(crate) struct Verifier {
    pub(crate) rules: Jwt,
    keys: Arc<KeySet>,
    /// `None` for the key of a file.
    origin: Option<Origin>,
    /// Tells what was verified by these rules from what was by earlier ones.
    version: u64,
}

type Checked = Result<Claims, Box<Failure>>;

impl Verifier {
    /// Opens no connection.
    pub(crate) fn new(rules: &Jwt, tls: &TlsConnector) -> Result<Self, Error> {
        let (mut keys, mut origin) = (Vec::new(), None);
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
        } else {
            let (source, tls) = (rules.keys.clone(), tls.clone());
            let issuer = rules.issuer.clone().unwrap_or_default();
            origin = Some(Origin {
                source,
                issuer,
                tls,
            });
        }
        Ok(Self {
            rules: rules.clone(),
            keys: KeySet::new(keys),
            origin,
            version: new_version(),
        })
    }

    /// Takes over the keys that `running` has fetched from the same place.
    pub(crate) fn take_over(&mut self, running: &Self) {
        if self.origin.is_some() && self.rules.keys == running.rules.keys {
            self.keys = Arc::clone(&running.keys);
        }
    }

    /// To be called every second or so.
    pub(crate) fn refresh(&self) {
        if let Some(origin) = &self.origin {
            self.keys.fetch_if_due(origin);
        }
    }

    /// For a token that this worker has seen before, and that still holds.
    pub(crate) fn recall(&self, headers: &HeaderMap) -> Option<Claims> {
        let token = bearer(headers).ok()?;
        let versions = (self.version, self.keys.version());
        SEEN.with_borrow_mut(|seen| seen.under(versions).get(token)?.at(now()).ok())
    }

    /// A request that `may_wait` does so for keys that are being fetched.
    pub(crate) async fn verify(&self, headers: &HeaderMap, may_wait: bool) -> Checked {
        let text = bearer(headers)?;
        let token = Unverified::parse(text, &self.rules).map_err(invalid)?;
        // The version first: at worst a token is then forgotten too soon.
        let (mut version, mut keys) = (self.keys.version(), self.keys.keys());
        let mut is_signed = token.is_signed_by(&keys);
        if !is_signed
            && !keys.iter().any(|key| token.names(key))
            && let Some(origin) = &self.origin
        {
            let fetched = self.keys.fetch_early(origin);
            if may_wait {
                fetched.await;
            }
            if self.keys.version() != version {
                (version, keys) = (self.keys.version(), self.keys.keys());
                is_signed = token.is_signed_by(&keys);
            }
        }
        if keys.is_empty() {
            return Err(no_keys());
        } else if !is_signed && token.names_other_than(&keys) {
            return Err(invalid("the token's key is not known"));
        } else if !is_signed {
            return Err(invalid("the token's signature is not the issuer's"));
        }
        let verified = token.check_claims(&self.rules).map_err(invalid)?;
        let claims = verified.at(now()).map_err(invalid)?;
        SEEN.with_borrow_mut(|seen| seen.under((self.version, version)).add(text, verified));
        Ok(claims)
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
    let mut failure = Failure::refused(status, message);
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
    let message = "the keys to check the token with are not to be had";
    let mut failure = Failure::refused(StatusCode::SERVICE_UNAVAILABLE, message);
    failure.headers.insert(RETRY_AFTER, 5.into());
    failure
}

thread_local! {
    static SEEN: RefCell<Seen> = RefCell::default();
}

/// The valid tokens that one worker has met lately.
#[derive(Default)]
struct Seen {
    /// Of the rules and of the keys.
    versions: (u64, u64),
    recent: HashMap<Box<[u8]>, Verified>,
    recent_bytes: usize,
    older: HashMap<Box<[u8]>, Verified>,
}

impl Seen {
    fn under(&mut self, versions: (u64, u64)) -> &mut Self {
        if self.versions != versions {
            *self = Self::default();
            self.versions = versions;
        }
        self
    }

    fn get(&self, token: &[u8]) -> Option<&Verified> {
        self.recent.get(token).or_else(|| self.older.get(token))
    }

    fn add(&mut self, token: &[u8], verified: Verified) {
        if self.recent_bytes + token.len() > REMEMBERED_BYTES {
            (self.older, self.recent_bytes) = (std::mem::take(&mut self.recent), 0);
        }
        self.recent_bytes += token.len();
        self.recent.insert(token.into(), verified);
    }
}
