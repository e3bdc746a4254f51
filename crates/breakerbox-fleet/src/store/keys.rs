//! The names of the fleet's keys. They are part of the store format, and never change.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::digest::{SHA256, digest};

const PREFIX: &str = "breakerbox:v1";
/// The keys of the fleet's state, in the order in which the exchange script takes them.
const SHARED: [&str; 8] = [
    "meta",
    "nodes",
    "claims",
    "votes",
    "breakers",
    "changes",
    "overrides",
    "resets",
];
/// With these bytes escaped, no name can be taken for a separator, a cluster's hash tag or a
/// pattern.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Clone)]
pub(crate) struct StoreKeys {
    namespace: String,
}

impl StoreKeys {
    pub(crate) fn new(namespace: &str) -> Self {
        Self {
            namespace: utf8_percent_encode(namespace, ESCAPED).to_string(),
        }
    }

    /// The braces put these keys in one slot of a cluster, so that one script can use them all.
    pub(super) fn shared(&self) -> [String; 8] {
        SHARED.map(|name| format!("{PREFIX}:{{{}}}:{name}", self.namespace))
    }

    /// Buckets have no braces, and so spread over a cluster.
    pub(crate) fn bucket_prefix(&self, limiter: &str) -> String {
        format!(
            "{PREFIX}:{}:limit:{}:",
            self.namespace,
            utf8_percent_encode(limiter, ESCAPED)
        )
    }

    /// A caller's key can be long, or a secret, so only its hash is used.
    pub(crate) fn bucket(prefix: &str, key: &[u8]) -> String {
        let hash = digest(&SHA256, key);
        let half = hash.as_ref().first_chunk().expect("SHA-256 has 32 bytes");
        format!("{prefix}{:032x}", u128::from_be_bytes(*half))
    }
}
