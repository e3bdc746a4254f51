use std::fmt::Display;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use rcgen::{KeyPair, PKCS_ED25519, SigningKey as _};
use ring::signature::{RsaKeyPair, RsaPublicKeyComponents};

/// The folder with the RSA keys `first.pem` and `second.pem`, and the public key `first.pub`.
pub const KEYS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/keys");

/// The key with which an issuer signs bearer tokens.
#[derive(Debug)]
pub struct SigningKey(KeyPair);

impl SigningKey {
    /// Reads the key `first` or `second`, for RS256.
    pub fn rsa(name: &str) -> Self {
        let pem = std::fs::read_to_string(format!("{KEYS}/{name}.pem")).unwrap();
        Self(KeyPair::from_pem(&pem).unwrap())
    }

    /// Makes a new key, for EdDSA.
    pub fn ed25519() -> Self {
        Self(KeyPair::generate_for(&PKCS_ED25519).unwrap())
    }

    /// Makes a token from two JSON objects. The key decides the algorithm, whatever `header` says.
    pub fn sign(&self, header: impl Display, claims: impl Display) -> String {
        let parts = [header.to_string(), claims.to_string()];
        let text = parts.map(|part| BASE64.encode(part)).join(".");
        let signature = self.0.sign(text.as_bytes()).unwrap();
        format!("{text}.{}", BASE64.encode(signature))
    }

    /// A key set's JSON object for the public key, with the id `kid`.
    pub fn jwk(&self, kid: &str) -> String {
        if self.0.algorithm() == &PKCS_ED25519 {
            let x = BASE64.encode(self.0.public_key_raw());
            return format!(r#"{{"kty":"OKP","crv":"Ed25519","kid":"{kid}","x":"{x}"}}"#);
        }
        let pair = RsaKeyPair::from_pkcs8(self.0.serialized_der()).unwrap();
        let parts = RsaPublicKeyComponents::<Vec<u8>>::from(pair.public());
        let [n, e] = [parts.n, parts.e].map(|part| BASE64.encode(part));
        format!(r#"{{"kty":"RSA","kid":"{kid}","n":"{n}","e":"{e}"}}"#)
    }
}
