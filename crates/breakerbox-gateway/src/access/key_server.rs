//! Finding an issuer's key set, and reading its keys.

use std::time::Duration;

use http::StatusCode;
use serde_json::Value;

use super::key::PublicKey;
use crate::config::{KeySource, Scheme, Url};
use crate::upstream::Resolver;
use crate::upstream::fetch::{Fetched, Fetcher};

pub(super) const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const MAX_BYTES: usize = 1 << 20;
/// The set is limited because a token without a `kid` is tried with every key.
const MAX_KEYS: usize = 100;

pub(super) struct KeyServer {
    pub(super) source: KeySource,
    /// The issuer, exactly as the `iss` claim must spell it.
    pub(super) issuer: String,
    pub(super) fetcher: Fetcher,
    pub(super) resolver: Resolver,
}

impl KeyServer {
    pub(super) async fn keys(&self) -> Result<Vec<PublicKey>, String> {
        let url = match &self.source {
            KeySource::Set(url) => url.clone(),
            KeySource::Issuer(issuer) => self.discover(issuer).await?,
            KeySource::File(_) => unreachable!("a file's key is not fetched"),
        };
        let set = json(&url, &self.get(&url).await?)?;
        let listed = set["keys"].as_array().ok_or("the reply is not a key set")?;
        if listed.len() > MAX_KEYS {
            return Err(format!("the set has more than {MAX_KEYS} keys"));
        }
        Ok(listed.iter().filter_map(PublicKey::from_jwk).collect())
    }

    /// Finds the key set's URL in the issuer's metadata, at the paths of OpenID Connect and RFC 8414.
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
            let reply = self.get(&url).await?;
            if reply.status().is_client_error() {
                continue;
            }
            let metadata = json(&url, &reply)?;
            let set = metadata["jwks_uri"]
                .as_str()
                .and_then(|it| Url::parse(it).ok());
            let (named, set) = (metadata["issuer"].as_str().zip(set))
                .ok_or("the metadata lacks an issuer or a jwks_uri")?;
            return if named != self.issuer {
                Err(format!(
                    "the issuer calls itself {named:.200}; set issuer-uri to exactly that"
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

    async fn get(&self, url: &Url) -> Result<Fetched, String> {
        let fetched = self.fetcher.get(url, &self.resolver).await;
        fetched.map_err(|failure| format!("{url}: {}", failure.describe()))
    }
}

fn json(url: &Url, reply: &Fetched) -> Result<Value, String> {
    match (reply.status(), reply.body()) {
        (StatusCode::OK, Some(body)) => {
            serde_json::from_slice(body).map_err(|_| format!("{url}: the reply is not JSON"))
        }
        (StatusCode::OK, None) => Err(format!("{url}: the reply is over the limit of 1 MB")),
        (status, _) => Err(format!("{url}: the reply is {status}")),
    }
}
