//! `RequestRateLimiter` keeps a token bucket for each key.

use std::collections::BTreeMap;
use std::fmt;

use http::{HeaderName, StatusCode};

use super::require_claim::check_tokens;
use super::{Filter, Reader, Syntax};
use crate::gateway::args::Args;
use crate::gateway::spring::Grammar;
use crate::gateway::web::{final_status, header_name};
use crate::source::scalar::{boolean, count, whole};
use crate::source::{Node, Value, relaxed, shorten};

const KEYS: &str = "client-ip, header:NAME, query:NAME, path, route or subject";

/// A bucket gains at most one token a nanosecond.
const MAX_RATE: u32 = 1_000_000_000;

#[derive(Clone, Debug)]
pub struct RequestRateLimiter {
    pub key: Key,
    /// Tokens added each second; at least 1.
    pub replenish_rate: u32,
    /// Tokens that a bucket holds. Fewer than `requested_tokens` refuses every request.
    pub burst_capacity: u32,
    /// Tokens that a request takes; at least 1.
    pub requested_tokens: u32,
    /// The status of a refusal.
    pub status: StatusCode,
    /// The status for a request without a key; `None` lets it through, unlimited.
    pub empty_key_status: Option<StatusCode>,
    /// Whether replies carry the `X-RateLimit-*` headers.
    pub include_headers: bool,
}

/// What tells one caller's bucket from another's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    /// The client's address, as far as trusted proxies vouch for it.
    ClientIp,
    Header(HeaderName),
    Query(String),
    Path,
    /// One bucket for the whole route.
    Route,
    /// The `sub` of the request's token.
    Subject,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("RequestRateLimiter", &[], read)];

/// Reads `breakerbox.key-resolvers`.
pub(crate) fn key_resolvers(node: &Node<'_>) -> BTreeMap<String, Option<Key>> {
    let named = node.named().into_iter().filter(|(_, node)| node.is_set());
    named
        .map(|(name, node)| (relaxed(name), node.parse(parse_key)))
        .collect()
}

fn parse_key(text: &str) -> Result<Key, String> {
    let (kind, name) = text.split_once(':').unwrap_or((text, ""));
    match (relaxed(kind.trim()).as_str(), name.trim()) {
        ("clientip", "") => Ok(Key::ClientIp),
        ("path", "") => Ok(Key::Path),
        ("route", "") => Ok(Key::Route),
        ("subject", "") => Ok(Key::Subject),
        ("header", name) => header_name(name).map(Key::Header),
        ("query", name) if !name.is_empty() => Ok(Key::Query(name.to_owned())),
        _ => Err(format!("is not a key resolver; write {KEYS}")),
    }
}

/// `"#{@bean}"`, a bean's bare name, or a key itself.
fn named_key(value: &Value<'_>, reader: &Reader<'_, '_>) -> Option<Key> {
    let braced = (value.text().strip_prefix("#{")).and_then(|text| text.strip_suffix('}'));
    let bean = braced.map(|bean| bean.trim().trim_start_matches('@'));
    let name = relaxed(bean.unwrap_or(value.text()));
    match (reader.key_resolvers.get(&name), bean.map(shorten)) {
        (Some(key), _) => key.clone(),
        (None, None) => value.parse(parse_key),
        (None, Some(bean)) => {
            value.error(format!(
                "is Java code; set breakerbox.key-resolvers.{bean} to {KEYS}"
            ));
            None
        }
    }
}

/// Spring uses an application's only resolver where a filter names none.
fn default_key(node: &Node<'_>, reader: &Reader<'_, '_>) -> Key {
    let resolvers = &reader.key_resolvers;
    let only = resolvers.values().next().filter(|_| resolvers.len() == 1);
    let key = resolvers.get("default").or(only).cloned().flatten();
    if key.is_none() && reader.grammar != Grammar::Own {
        if reader.spring.wants_tokens {
            return Key::Subject;
        }
        node.warn(
            "with no key-resolver Spring limits each signed-in user, and breakerbox each \
             client address; choose with breakerbox.key-resolvers.default",
        );
    }
    key.unwrap_or(Key::ClientIp)
}

fn read(args: &Args<'_, '_>, reader: &mut Reader<'_, '_>) -> Option<Filter> {
    let is_own = reader.grammar == Grammar::Own;
    let key = match args.value("keyResolver") {
        Some(value) => named_key(&value, reader),
        None => Some(default_key(args.node(), reader)),
    };
    if let Some(Key::Header(name)) = &key {
        reader.check_arrives(name.as_str(), args.node());
    }
    if key == Some(Key::Subject) {
        check_tokens(args, reader);
    }
    for store in reader.unused_stores.drain(..) {
        store.warn(
            "not used, so rate limits hold per process; set breakerbox.fleet.url to share them",
        );
    }
    if let Some(limiter) = args.value("rateLimiter") {
        limiter
            .warn("is Java code, so it is ignored; the redis-rate-limiter arguments set the limit");
    }
    args.parse("throwOnLimit", boolean);
    let status = args
        .parse("statusCode", final_status)
        .unwrap_or(StatusCode::TOO_MANY_REQUESTS);
    let denies_empty_key = args.parse("denyEmptyKey", boolean).unwrap_or(true);
    let empty_key_status = args
        .parse("emptyKeyStatus", final_status)
        .unwrap_or(StatusCode::FORBIDDEN);
    let include_headers = args
        .parse("redis-rate-limiter.includeHeaders", boolean)
        .unwrap_or(true);
    let requested_tokens = args
        .parse("redis-rate-limiter.requestedTokens", count)
        .unwrap_or(1);
    let burst = args.parse("redis-rate-limiter.burstCapacity", whole(0, u32::MAX));
    let replenish_rate = args
        .required("redis-rate-limiter.replenishRate")?
        .parse(whole(1, MAX_RATE))?;
    let burst_capacity = burst.unwrap_or(if is_own { replenish_rate } else { 1 });
    if burst_capacity < requested_tokens {
        args.node().warn(format!(
            "a bucket of {burst_capacity} never holds the {requested_tokens} requestedTokens, so \
             every request is refused; raise burstCapacity"
        ));
    } else if burst_capacity < replenish_rate {
        args.node().warn(format!(
            "burstCapacity ({burst_capacity}) is below replenishRate ({replenish_rate}), which \
             today's Spring refuses; raise it to at least that"
        ));
    }
    Some(Filter::RequestRateLimiter(RequestRateLimiter {
        key: key?,
        replenish_rate,
        burst_capacity,
        requested_tokens,
        status,
        empty_key_status: denies_empty_key.then_some(empty_key_status),
        include_headers,
    }))
}

impl fmt::Display for RequestRateLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rate, burst) = (self.replenish_rate, self.burst_capacity);
        write!(f, "RequestRateLimiter {rate} a second, burst {burst}; by ")?;
        match &self.key {
            Key::ClientIp => f.write_str("client-ip"),
            Key::Header(name) => write!(f, "header:{name}"),
            Key::Query(name) => write!(f, "query:{name}"),
            Key::Path => f.write_str("path"),
            Key::Route => f.write_str("route"),
            Key::Subject => f.write_str("subject"),
        }
    }
}
