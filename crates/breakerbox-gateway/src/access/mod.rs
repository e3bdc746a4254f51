//! CORS and bearer tokens. Both are checked before any filter runs.

pub(crate) mod cors;
mod identity_headers;
mod key;
mod key_server;
mod key_set;
mod token;
mod token_cache;
mod verifier;

pub(crate) use identity_headers::IdentityHeaders;
pub(crate) use verifier::{Verifier, challenge, no_token};
