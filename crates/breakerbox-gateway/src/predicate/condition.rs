//! One condition on a request.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::LazyLock;

use http::{HeaderName, Method};
use ipnet::IpNet;
use jiff::Timestamp;

use super::patterns::{host_matches, path_matches};
use crate::config::web::join;
use crate::config::{HostPattern, PathPattern, Regex};
use crate::exchange::Request;
use crate::exchange::client_info::listed_ip;
use crate::filter::Variables;

/// One condition on a request.
#[derive(Clone, Debug)]
pub enum Predicate {
    /// The path matches one of the patterns.
    Path(Vec<PathPattern>),
    /// The host matches one of the patterns.
    Host(Vec<HostPattern>),
    Method(Vec<Method>),
    /// The header is present. If there is a pattern, one of the header's values matches it in full.
    Header(HeaderName, Option<Regex>),
    /// Like `Header`, for a query parameter.
    Query(String, Option<Regex>),
    /// Like `Header`, for a cookie.
    Cookie(String, Option<Regex>),
    /// The time, in milliseconds since 1970, is within the range.
    Time(Range<i64>),
    /// The connection's peer is in one of the networks.
    RemoteAddr(Vec<IpNet>),
    /// The client's address, as trusted proxies report it, is in one of the networks.
    ClientAddr(Vec<IpNet>),
    /// The nth address from the end of `X-Forwarded-For`, counting from 1, is in one of the networks.
    XForwardedRemoteAddr(Vec<IpNet>, usize),
    Weight(Weight),
}

/// Each request draws a number below `total` for `group`, and matches if that is within `share`.
#[derive(Clone, Debug)]
pub struct Weight {
    pub(super) group: String,
    pub(super) share: Range<u64>,
    pub(super) total: u64,
}

impl Predicate {
    pub fn paths(&self) -> Option<&[PathPattern]> {
        match self {
            Self::Path(patterns) => Some(patterns),
            _ => None,
        }
    }

    /// Whether `request` would meet the predicate if it were for `path`.
    pub(crate) fn holds(&self, request: &Request, path: &str, variables: &mut Variables) -> bool {
        let peer = || request.exchange.client.address.ip().to_canonical();
        match self {
            Self::Path(patterns) => (patterns.iter())
                .any(|pattern| variables.keep_if(|it| path_matches(pattern, path, it))),
            Self::Host(patterns) => {
                (patterns.iter()).any(|pattern| host_matches(pattern, request.host(), variables))
            }
            Self::Method(methods) => methods.contains(&request.method),
            Self::Header(name, None) => request.headers.contains_key(name),
            Self::Header(name, Some(regex)) => request.headers.get_all(name).iter().any(|line| {
                let line = String::from_utf8_lossy(line.as_bytes());
                regex.is_match(&*line) || line.split(',').any(|value| regex.is_match(value.trim()))
            }),
            Self::Query(name, regex) => (request.query_values(name))
                .any(|value| regex.as_ref().is_none_or(|regex| regex.is_match(&value))),
            Self::Cookie(name, regex) => request.cookie_values(name).any(|value| {
                (regex.as_ref())
                    .is_none_or(|regex| regex.is_match(&*String::from_utf8_lossy(value)))
            }),
            Self::Time(span) => span.contains(&request.time()),
            Self::RemoteAddr(networks) => networks.iter().any(|it| it.contains(&peer())),
            Self::ClientAddr(networks) => {
                let client = request.exchange.client_info.address;
                networks.iter().any(|it| it.contains(&client))
            }
            Self::XForwardedRemoteAddr(networks, place) => {
                // The header has already been removed unless a trusted proxy sent it.
                let client = listed_ip(&request.headers, peer(), *place);
                client.is_some_and(|client| networks.iter().any(|it| it.contains(&client)))
            }
            Self::Weight(weight) => {
                let drawn = draw(request, &weight.group).checked_rem(weight.total);
                drawn.is_some_and(|it| weight.share.contains(&it))
            }
        }
    }
}

/// A random number that is fixed for a request and a group, so that exactly one route of the group matches.
fn draw(request: &Request, group: &str) -> u64 {
    static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    // The request's id is not hashed, because a client may choose it.
    KEYS.hash_one((
        request.exchange.started,
        request.exchange.client.address,
        group,
    ))
}

/// Leaves out the patterns for values, which may be credentials.
impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let test = |pattern: &Option<Regex>| match pattern {
            Some(_) => "matches its pattern",
            None => "is present",
        };
        let time = |millis: i64| match Timestamp::from_millisecond(millis) {
            Ok(time) => time.to_string(),
            Err(_) => format!("{millis} ms since 1970"),
        };
        match self {
            Self::Path(patterns) => write!(f, "Path {}", join(patterns)),
            Self::Host(patterns) => write!(f, "Host {}", join(patterns)),
            Self::Method(methods) => write!(f, "Method {}", join(methods)),
            Self::Header(name, pattern) => write!(f, "Header {name} {}", test(pattern)),
            Self::Query(name, pattern) => write!(f, "Query {name} {}", test(pattern)),
            Self::Cookie(name, pattern) => write!(f, "Cookie {name} {}", test(pattern)),
            Self::Time(span) => match (span.start, span.end) {
                (start, i64::MAX) => write!(f, "After {}", time(start)),
                (i64::MIN, end) => write!(f, "Before {}", time(end)),
                (start, end) => write!(f, "Between {} and {}", time(start), time(end)),
            },
            Self::RemoteAddr(networks) => write!(f, "RemoteAddr {}", join(networks)),
            Self::ClientAddr(networks) => {
                write!(f, "RemoteAddr {}, behind trusted proxies", join(networks))
            }
            Self::XForwardedRemoteAddr(networks, place) => {
                let networks = join(networks);
                write!(
                    f,
                    "XForwardedRemoteAddr {networks}, at {place} from the end"
                )
            }
            Self::Weight(it) => {
                let weight = it.share.end - it.share.start;
                write!(f, "Weight {weight} of {} in {}", it.total, it.group)
            }
        }
    }
}
