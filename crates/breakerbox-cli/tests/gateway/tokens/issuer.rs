//! Tokens, and a server that has the keys to check them with.

use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use breakerbox_test_servers::SigningKey;
use serde_json::{Value, json};

use crate::support::{Upstream, reply};

pub(super) fn now() -> u64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH);
    since.unwrap().as_secs()
}

pub(super) fn sign(key: &str, header: Value, claims: Value) -> String {
    SigningKey::rsa(key).sign(header, claims)
}

/// The token is valid for an hour unless `claims` say otherwise.
pub(super) fn token_of(key: &str, mut claims: Value) -> String {
    let fields = claims.as_object_mut().unwrap();
    fields.entry("exp").or_insert((now() + 3_600).into());
    sign(key, json!({"alg": "RS256", "kid": key}), claims)
}

pub(super) fn token(claims: Value) -> String {
    token_of("first", claims)
}

/// A key set, and a token that its key has signed.
pub(super) fn key_set() -> (String, String) {
    let cases: Vec<Value> = serde_json::from_str(include_str!("pyjwt.json")).unwrap();
    (
        json!({"keys": [cases[0]["jwk"]]}).to_string(),
        cases[0]["token"].as_str().unwrap().into(),
    )
}

/// An issuer at `/realm`, which answers 500 while it has no keys.
pub(super) struct Issuer {
    pub(super) server: Upstream,
    keys: Arc<Mutex<Vec<&'static str>>>,
}

impl Issuer {
    pub(super) fn new(keys: &[&'static str]) -> Self {
        let keys = Arc::new(Mutex::new(keys.to_vec()));
        let served = Arc::clone(&keys);
        let server = Upstream::new(move |request, _, wire| {
            let own = format!("http://{}/realm", request.header("host").unwrap());
            let jwk = |name: &&str| {
                // `first=second` is the second key under the id of the first.
                let (kid, name) = name.split_once('=').unwrap_or((name, name));
                SigningKey::rsa(name).jwk(kid).parse::<Value>().unwrap()
            };
            let keys = Vec::from_iter(served.lock().unwrap().iter().map(jwk));
            let (status, body) = match request.target() {
                _ if keys.is_empty() => (500, json!({})),
                "/realm/.well-known/openid-configuration" => (
                    200,
                    json!({"issuer": own, "jwks_uri": format!("{own}/keys")}),
                ),
                path if path.starts_with("/realm/keys") => (200, json!({"keys": keys})),
                _ => (404, json!({})),
            };
            wire.write(reply(status, &body.to_string()));
        });
        Self { server, keys }
    }

    pub(super) fn serve(&self, keys: &[&'static str]) {
        *self.keys.lock().unwrap() = keys.to_vec();
    }

    pub(super) fn config(&self) -> String {
        let server = &self.server;
        format!("breakerbox.jwt: {{jwk-set-uri: '{server}/realm/keys?key=hush', audiences: any}}\n")
    }
}
