//! Routes: which requests, through which filters, to where.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use http::uri::Authority;
use http::{HeaderMap, HeaderName, Method, StatusCode};
use ipnet::IpNet;
use jiff::Timestamp;

use super::filter::Filter;
use super::web::join;
use super::{Cors, Forward, HostPattern, PathPattern, PathTemplate, Regex};

/// A route, with default filters merged in and every default resolved.
#[derive(Clone, Debug)]
pub struct Route {
    /// Its `id`, or `route-` and a digest of its `uri` and predicates. As in Spring, two routes may
    /// have the same; that is warned of.
    pub id: String,
    pub target: Target,
    /// The conditions, all of which a request must meet.
    pub predicates: Vec<Predicate>,
    /// The filters, outermost first.
    pub filters: Vec<Filter>,
    /// The names of those that it goes without, by `ignore-filters`.
    pub left_out: Vec<String>,
    /// In place of those for its path.
    pub cors: Option<Cors>,
    /// Time for one attempt to bring response headers; `None` for no limit.
    pub response_timeout: Option<Duration>,
    /// Time that any reply's body may be silent. Without it, one of known length has
    /// `response_timeout`, and an open-ended one no limit.
    pub body_idle_timeout: Option<Duration>,
    /// Time to connect to one address.
    pub connect_timeout: Duration,
    /// Whether the upstream is told the address of a client that is no trusted proxy. Spring's
    /// routes only strip such a client's forwarding headers.
    pub introduces_clients: bool,
}

impl Route {
    /// The `response_timeout` of our own routes, unless one is set.
    pub const DEFAULT_RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
}

/// What is known of a route even if it has errors, so that one run of `check` finds every problem.
#[derive(Clone, Debug)]
pub struct Outline {
    pub id: String,
    /// The patterns of each `Path` predicate.
    pub paths: Vec<Vec<PathPattern>>,
    pub forwards: Vec<Forward>,
}

/// Where a route sends requests.
#[derive(Clone, Debug)]
pub enum Target {
    Address(Address),
    /// `lb://NAME`: a key of [`GatewayConfig::services`](super::GatewayConfig::services).
    Service(String),
    /// `forward:/path`: another route or a [`Fallback`].
    Forward(PathTemplate),
    /// `no://op`: an empty 200, which the filters may change.
    NoOp,
}

/// How an upstream is spoken to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scheme {
    /// HTTP/1.1 in the clear: `http://` or `ws://`.
    Http,
    /// HTTP/2 in the clear, by prior knowledge: `h2c://`.
    H2c,
    /// TLS, with the HTTP version negotiated: `https://` or `wss://`.
    Https,
}

/// An upstream's scheme, host and port. Displays as a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub scheme: Scheme,
    /// Host and port as written, for the `Host` header.
    pub authority: Authority,
    /// The name or IP address to connect to, without brackets.
    pub host: String,
    /// The port, or the scheme's default.
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = match self.scheme {
            Scheme::Http => "http",
            Scheme::H2c => "h2c",
            Scheme::Https => "https",
        };
        write!(f, "{scheme}://{}", self.authority)
    }
}

/// A fixed reply for `forward:` paths that no route serves. Clients cannot ask for it directly.
#[derive(Clone, Debug)]
pub struct Fallback {
    /// The paths that it answers.
    pub path: PathPattern,
    /// `None` for 200 to a safe method, and 503 to any other.
    pub status: Option<StatusCode>,
    /// The reply's headers, `Content-Type` among them.
    pub headers: HeaderMap,
    pub body: Arc<[u8]>,
}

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
                write!(
                    f,
                    "XForwardedRemoteAddr {}, at {place} from the end",
                    join(networks)
                )
            }
            Self::Weight {
                group,
                share,
                total,
            } => {
                write!(
                    f,
                    "Weight {} of {total} in {group}",
                    share.end - share.start
                )
            }
        }
    }
}
