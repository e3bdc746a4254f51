//! Public keys, and the signatures that they check. The cryptography is ring's, as it is for TLS.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD_INDIFFERENT;
use ring::signature::{self, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey};
use serde_json::Value;
use spki::SubjectPublicKeyInfoRef;
use spki::der::asn1::{AnyRef, UintRef};
use spki::der::{self, Decode};
use tokio_rustls::rustls::pki_types::SubjectPublicKeyInfoDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use crate::config::Algorithm::{self, *};
use crate::error::Error;
use crate::net::tls::unreadable;

/// The sizes of an RSA modulus that ring accepts, in bytes.
const RSA_SIZES: std::ops::RangeInclusive<usize> = 256..=1024;

#[derive(Clone, PartialEq)]
pub(super) struct PublicKey {
    /// The key's `kid`.
    pub(super) id: Option<String>,
    /// If the key names an algorithm, it is used for no other.
    algorithm: Option<Algorithm>,
    kind: KeyMaterial,
}

#[derive(Clone, PartialEq)]
enum KeyMaterial {
    Rsa {
        n: Vec<u8>,
        e: Vec<u8>,
    },
    /// A point on the elliptic curve that the algorithm uses.
    Point(Algorithm, Vec<u8>),
}

impl KeyMaterial {
    fn rsa(n: &[u8], e: &[u8]) -> Option<Self> {
        // Java's libraries may put a sign byte first.
        let [n, e] = [n, e].map(|it| Vec::from_iter(it.iter().copied().skip_while(|it| *it == 0)));
        RSA_SIZES.contains(&n.len()).then_some(Self::Rsa { n, e })
    }
}

pub(super) fn algorithm_named(name: &str) -> Option<Algorithm> {
    let mut all = Algorithm::NAMED.into_iter();
    all.find_map(|(known, algorithm)| (known == name).then_some(algorithm))
}

fn rsa_parameters(algorithm: Algorithm) -> Option<&'static RsaParameters> {
    Some(match algorithm {
        RS256 => &signature::RSA_PKCS1_2048_8192_SHA256,
        RS384 => &signature::RSA_PKCS1_2048_8192_SHA384,
        RS512 => &signature::RSA_PKCS1_2048_8192_SHA512,
        PS256 => &signature::RSA_PSS_2048_8192_SHA256,
        PS384 => &signature::RSA_PSS_2048_8192_SHA384,
        PS512 => &signature::RSA_PSS_2048_8192_SHA512,
        ES256 | ES384 | EdDSA => return None,
    })
}

impl PublicKey {
    /// Returns `None` if the key is not for signatures, or if its type is not supported.
    pub(super) fn from_jwk(jwk: &Value) -> Option<Self> {
        let bytes = |name: &str| URL_SAFE_NO_PAD_INDIFFERENT.decode(jwk[name].as_str()?).ok();
        let point = || Some([vec![4], bytes("x")?, bytes("y")?].concat());
        let kind = match (jwk["kty"].as_str()?, jwk["crv"].as_str()) {
            ("RSA", _) => KeyMaterial::rsa(&bytes("n")?, &bytes("e")?)?,
            ("EC", Some("P-256")) => KeyMaterial::Point(ES256, point()?),
            ("EC", Some("P-384")) => KeyMaterial::Point(ES384, point()?),
            ("OKP", Some("Ed25519")) => KeyMaterial::Point(EdDSA, bytes("x")?),
            _ => return None,
        };
        let algorithm = match jwk["alg"].as_str() {
            Some(name) => Some(algorithm_named(name)?),
            None => None,
        };
        let is_for_signatures = jwk["use"].as_str().is_none_or(|it| it == "sig")
            && (jwk["key_ops"].as_array()).is_none_or(|it| it.contains(&"verify".into()));
        is_for_signatures.then(|| Self {
            id: jwk["kid"].as_str().map(str::to_owned),
            algorithm,
            kind,
        })
    }

    pub(super) fn from_pem_file(path: &Path) -> Result<Self, Error> {
        let der = SubjectPublicKeyInfoDer::from_pem_file(path)
            .map_err(|error| unreadable(path, "a PUBLIC KEY", error))?;
        let kind = key_material(&der).ok_or_else(|| {
            Error::new(format!(
                "the key in {} is not supported; use RSA with 2,048 to 8,192 bits, P-256, P-384 or Ed25519",
                path.display()
            ))
        })?;
        Ok(Self {
            id: None,
            algorithm: None,
            kind,
        })
    }

    pub(super) fn is_for(&self, algorithm: Algorithm) -> bool {
        self.algorithm.is_none_or(|only| only == algorithm)
            && match self.kind {
                KeyMaterial::Rsa { .. } => rsa_parameters(algorithm).is_some(),
                KeyMaterial::Point(only, _) => only == algorithm,
            }
    }

    pub(super) fn has_signed(&self, algorithm: Algorithm, text: &[u8], signature: &[u8]) -> bool {
        let (on_curve, point): (&dyn signature::VerificationAlgorithm, _) = match &self.kind {
            _ if !self.is_for(algorithm) => return false,
            KeyMaterial::Rsa { n, e } => {
                let key = RsaPublicKeyComponents { n, e };
                return rsa_parameters(algorithm)
                    .is_some_and(|it| key.verify(it, text, signature).is_ok());
            }
            KeyMaterial::Point(ES256, point) => (&signature::ECDSA_P256_SHA256_FIXED, point),
            KeyMaterial::Point(ES384, point) => (&signature::ECDSA_P384_SHA384_FIXED, point),
            KeyMaterial::Point(_, point) => (&signature::ED25519, point),
        };
        (UnparsedPublicKey::new(on_curve, point).verify(text, signature)).is_ok()
    }
}

fn key_material(der: &[u8]) -> Option<KeyMaterial> {
    let info = SubjectPublicKeyInfoRef::from_der(der).ok()?;
    let (family, curve) = info.algorithm.oids().ok()?;
    let key = info.subject_public_key.as_bytes()?;
    let algorithm = match &*curve.unwrap_or(family).to_string() {
        "1.2.840.113549.1.1.1" => {
            let numbers = AnyRef::from_der(key).ok()?.sequence(|fields| {
                Ok::<_, der::Error>([UintRef::decode(fields)?, UintRef::decode(fields)?])
            });
            let [n, e] = numbers.ok()?;
            return KeyMaterial::rsa(n.as_bytes(), e.as_bytes());
        }
        "1.2.840.10045.3.1.7" => ES256,
        "1.3.132.0.34" => ES384,
        "1.3.101.112" => EdDSA,
        _ => return None,
    };
    Some(KeyMaterial::Point(algorithm, key.into()))
}
