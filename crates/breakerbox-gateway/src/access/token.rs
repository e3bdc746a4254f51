//! One JSON Web Token in its compact form (RFC 7519), and the checks on it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Map, Value};

use super::key::{PublicKey, algorithm_named};
use crate::config::{Algorithm, Jwt};
use crate::exchange::claims::{Claims, items};

const MAX_BYTES: usize = 16 << 10;

/// Why a token is refused. The text goes to the client, and reveals nothing of the token's contents.
pub(super) type TokenFault = &'static str;

pub(super) const MALFORMED: TokenFault = "the token is malformed";

const NO_ACCESS_TOKEN: TokenFault = "the token is not an access token";

const OTHER_KINDS: [&str; 4] = ["refresh", "refresh_token", "offline", "logout"];

/// A token of which only the header has been read.
pub(super) struct Unverified<'a> {
    algorithm: Algorithm,
    key_id: Option<String>,
    signed: &'a str,
    payload: &'a str,
    signature: Vec<u8>,
}

/// A token that is valid between two times, in seconds since 1970.
pub(super) struct Verified {
    pub(super) claims: Claims,
    not_before: f64,
    expires: f64,
}

fn object(part: &str) -> Result<Map<String, Value>, TokenFault> {
    let json = URL_SAFE_NO_PAD.decode(part).map_err(|_| MALFORMED)?;
    serde_json::from_slice(&json).map_err(|_| MALFORMED)
}

/// A media type ignores case, and `typ` may leave out its `application/` (RFC 7515, section 4.1.9).
fn is_access_token_type(typ: &Value) -> bool {
    let typ = typ.as_str().unwrap_or_default().to_ascii_lowercase();
    matches!(
        typ.strip_prefix("application/").unwrap_or(&typ),
        "jwt" | "at+jwt"
    )
}

impl<'a> Unverified<'a> {
    pub(super) fn parse(token: &'a [u8], rules: &Jwt) -> Result<Self, TokenFault> {
        if token.len() > MAX_BYTES {
            return Err("the token is over the limit of 16 KB");
        }
        let token = str::from_utf8(token).map_err(|_| MALFORMED)?;
        let (signed, signature) = token.rsplit_once('.').ok_or(MALFORMED)?;
        let (header, payload) = signed.split_once('.').ok_or(MALFORMED)?;
        let header = object(header)?;
        if header.contains_key("crit") {
            return Err("the token needs an extension that is not supported");
        }
        // Issuers also sign other kinds of token with the same keys, and mark them in `typ`.
        if header
            .get("typ")
            .is_some_and(|it| !is_access_token_type(it))
        {
            return Err(NO_ACCESS_TOKEN);
        }
        let text = |name| header.get(name).and_then(Value::as_str);
        let algorithm = (text("alg").and_then(algorithm_named))
            .filter(|algorithm| rules.algorithms.contains(algorithm))
            .ok_or("the token's algorithm is not accepted")?;
        Ok(Self {
            algorithm,
            key_id: text("kid").map(str::to_owned),
            signed,
            payload,
            signature: URL_SAFE_NO_PAD.decode(signature).map_err(|_| MALFORMED)?,
        })
    }

    pub(super) fn is_signed_by(&self, keys: &[PublicKey]) -> bool {
        (keys.iter().filter(|key| self.matches_key_id(key)))
            .any(|key| key.has_signed(self.algorithm, self.signed.as_bytes(), &self.signature))
    }

    pub(super) fn names_unknown_key(&self, keys: &[PublicKey]) -> bool {
        !keys.iter().any(|key| self.matches_key_id(key))
    }

    fn matches_key_id(&self, key: &PublicKey) -> bool {
        key.id.is_none() || self.key_id.is_none() || key.id == self.key_id
    }

    /// Checks the claims only. The caller must check the signature.
    pub(super) fn check_claims(&self, rules: &Jwt) -> Result<Verified, TokenFault> {
        let claims = object(self.payload)?;
        // A logout token need not have a `typ`, but like every security event it has this claim (RFC 8417).
        let events = claims.get("events").and_then(Value::as_object);
        if events.is_some_and(|events| events.keys().any(|name| name.contains(':'))) {
            return Err(NO_ACCESS_TOKEN);
        }
        // Keycloak, Cognito and others tell their kinds of token apart by a claim.
        let kinds = ["typ", "token_use", "token_type"].map(|name| claims.get(name)?.as_str());
        let is_other = |kind: &&str| OTHER_KINDS.iter().any(|it| kind.eq_ignore_ascii_case(it));
        if kinds.iter().flatten().any(is_other) {
            return Err(NO_ACCESS_TOKEN);
        }
        // A `cnf` claim demands proof that the sender holds a key, and the gateway cannot check that proof.
        if claims.get("cnf").is_some_and(|key| !key.is_null()) {
            return Err("the token is bound to a key or certificate, which is not supported");
        }
        let issuer = claims.get("iss").and_then(Value::as_str);
        if (rules.issuer.as_deref()).is_some_and(|wanted| issuer != Some(wanted)) {
            return Err("the token is from another issuer");
        }
        let audiences = items(claims.get("aud"));
        let is_named = |wanted: &String| audiences.iter().any(|it| it == wanted);
        if !rules.audiences.is_empty() && !rules.audiences.iter().any(is_named) {
            return Err("the token is for another audience");
        }
        let time = |name| (claims.get(name).map(|it| it.as_f64().ok_or(MALFORMED))).transpose();
        let skew = rules.clock_skew.as_secs_f64();
        Ok(Verified {
            not_before: time("nbf")?.unwrap_or(0.0) - skew,
            expires: time("exp")?.ok_or("the token has no expiry")? + skew,
            claims: Claims::new(&claims),
        })
    }
}

impl Verified {
    pub(super) fn at(&self, now: f64) -> Result<Claims, TokenFault> {
        if now >= self.expires {
            Err("the token has expired")
        } else if now < self.not_before {
            Err("the token is not valid yet")
        } else {
            Ok(self.claims.clone())
        }
    }
}
