//! An issuer of bearer tokens, with a key that is made anew for each run.

use std::sync::LazyLock;

use breakerbox_test_servers::SigningKey;
use serde_json::{Value, json};

/// Where every upstream serves the key set.
pub const KEY_SET_PATH: &str = "/keys";

pub static KEY: LazyLock<SigningKey> = LazyLock::new(SigningKey::ed25519);

pub fn key_set() -> String {
    format!(r#"{{"keys":[{}]}}"#, KEY.jwk("soak"))
}

/// The value of an `Authorization` header. The token names the issuer's key, whichever `key` signs it.
pub fn bearer(key: &SigningKey, claims: &Value) -> String {
    let header = json!({"alg": "EdDSA", "kid": "soak"});
    format!("Bearer {}", key.sign(header, claims))
}
