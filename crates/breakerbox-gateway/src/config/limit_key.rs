//! The keys of rate limits, and `breakerbox.key-resolvers`, which gives them names.

use std::collections::BTreeMap;
use std::fmt;

use breakerbox_config::source::{Node, relaxed};
use http::HeaderName;

use super::web::header_name;

pub(crate) const KEYS: &str = "client-ip, header:NAME, query:NAME, path, route or subject";

/// The part of a request that selects its rate limit's bucket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum LimitKey {
    /// The client's address, as trusted proxies report it.
    ClientIp,
    Header(HeaderName),
    Query(String),
    Path,
    /// One bucket for the whole route.
    Route,
    /// The `sub` of the request's token.
    Subject,
}

/// Reads `breakerbox.key-resolvers`.
pub(crate) fn key_resolvers(node: &Node<'_>) -> BTreeMap<String, Option<LimitKey>> {
    let named = node.named().into_iter().filter(|(_, node)| node.is_set());
    named
        .map(|(name, node)| (relaxed(name), node.parse(parse_key)))
        .collect()
}

pub(crate) fn parse_key(text: &str) -> Result<LimitKey, String> {
    let (kind, name) = text.split_once(':').unwrap_or((text, ""));
    match (relaxed(kind.trim()).as_str(), name.trim()) {
        ("clientip", "") => Ok(LimitKey::ClientIp),
        ("path", "") => Ok(LimitKey::Path),
        ("route", "") => Ok(LimitKey::Route),
        ("subject", "") => Ok(LimitKey::Subject),
        ("header", name) => header_name(name).map(LimitKey::Header),
        ("query", name) if !name.is_empty() => Ok(LimitKey::Query(name.to_owned())),
        _ => Err(format!("is not a key resolver; write {KEYS}")),
    }
}

impl fmt::Display for LimitKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ClientIp => f.write_str("client-ip"),
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Query(name) => write!(f, "query:{name}"),
            Self::Path => f.write_str("path"),
            Self::Route => f.write_str("route"),
            Self::Subject => f.write_str("subject"),
        }
    }
}
