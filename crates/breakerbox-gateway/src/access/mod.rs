//! Who may ask: pages of other origins, and bearers of tokens. Both are decided before any filter.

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
