//! An issuer of bearer tokens, with a key that is made anew for each run.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

/// Where every upstream serves the key set.
pub const KEY_SET_PATH: &str = "/keys";

pub static KEY: LazyLock<Ed25519KeyPair> = LazyLock::new(new_key);

pub fn new_key() -> Ed25519KeyPair {
    let seed: [u8; 32] = std::array::from_fn(|_| fastrand::u8(..));
    Ed25519KeyPair::from_seed_unchecked(&seed).expect("any 32 bytes are a seed")
}

pub fn key_set() -> String {
    let public = BASE64.encode(KEY.public_key());
    json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": "soak", "x": public}]}).to_string()
}

/// The value of an `Authorization` header. The token names the issuer's key, whichever `key` signs it.
pub fn bearer(key: &Ed25519KeyPair, claims: &Value) -> String {
    let header = json!({"alg": "EdDSA", "kid": "soak"});
    let text = [&header, claims].map(|part| BASE64.encode(part.to_string()));
    let text = text.join(".");
    format!("Bearer {text}.{}", BASE64.encode(key.sign(text.as_bytes())))
}
