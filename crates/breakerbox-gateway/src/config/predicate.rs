//! The conditions that a route sets on requests.

use std::fmt;
use std::ops::Range;

use http::{HeaderName, Method};
use ipnet::IpNet;
use jiff::Timestamp;

use super::web::join;
use super::{HostPattern, PathPattern, Regex};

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
    /// Each request draws a number below `total` for `group`, and matches if that is within `share`.
    Weight {
        group: String,
        share: Range<u64>,
        total: u64,
    },
}

impl Predicate {
    pub fn paths(&self) -> Option<&[PathPattern]> {
        match self {
            Self::Path(patterns) => Some(patterns),
            _ => None,
        }
    }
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
            Self::Weight {
                group,
                share,
                total,
            } => {
                let weight = share.end - share.start;
                write!(f, "Weight {weight} of {total} in {group}")
            }
        }
    }
}
