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
    /// The path fits one of these.
    Path(Vec<PathPattern>),
    /// The host fits one of these.
    Host(Vec<HostPattern>),
    /// The method is one of these.
    Method(Vec<Method>),
    /// The header is present and, given a pattern, one of its values fits in full.
    Header(HeaderName, Option<Regex>),
    /// The query parameter is present and, given a pattern, one of its values fits in full.
    Query(String, Option<Regex>),
    /// The same for a cookie.
    Cookie(String, Option<Regex>),
    /// The time, in milliseconds since 1970, is within this.
    Time(Range<i64>),
    /// The peer is in one of these.
    RemoteAddr(Vec<IpNet>),
    /// The nearest address that is no trusted proxy's is in one of these.
    ClientAddr(Vec<IpNet>),
    /// The address at this place from the end of `X-Forwarded-For`, from 1, is in one of these.
    XForwardedRemoteAddr(Vec<IpNet>, usize),
    /// The number below `total` that the request draws for `group` is within `share`.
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

/// Without the patterns for values, which may be credentials.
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
