//! Routes: which requests, through which filters, to where.

use std::fmt;
use std::time::Duration;

use http::uri::Authority;
use http::{HeaderMap, HeaderName, Method, StatusCode};
use percent_encoding::percent_decode_str;

use super::{Filter, HostPattern, PathPattern, PathTemplate, TextPattern, Variables};

/// A route, with default filters merged in and every default resolved.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Route {
    /// Its `id`, or `route-` and a digest of its `uri` and predicates. As in Spring, two routes may
    /// have the same; that is warned of.
    pub id: String,
    /// Where its requests go.
    pub target: Target,
    /// The conditions, all of which a request must meet.
    pub predicates: Vec<Predicate>,
    /// The filters, outermost first.
    pub filters: Vec<Filter>,
    /// Time for one attempt to bring response headers; `None` for no limit.
    pub response_timeout: Option<Duration>,
    /// Time to connect to one address.
    pub connect_timeout: Duration,
    /// Whether the upstream is told the address of a client that is no trusted proxy. Spring's
    /// routes only strip such a client's forwarding headers.
    pub introduces_clients: bool,
}

impl Route {
    /// Whether `request` meets every predicate. If so, what they captured is added to
    /// `variables`; if not, `variables` is unchanged.
    pub fn matches(&self, request: &RequestHead<'_>, variables: &mut Variables) -> bool {
        variables.keep_if(|variables| {
            (self.predicates.iter()).all(|predicate| predicate.matches(request, variables))
        })
    }

    /// Patterns of which a matching request fits at least one; `None` if any path will do.
    pub fn path_patterns(&self) -> Option<&[PathPattern]> {
        self.predicates
            .iter()
            .find_map(|predicate| match predicate {
                Predicate::Path(patterns) => Some(patterns.as_slice()),
                _ => None,
            })
    }
}

/// Where a route sends requests.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Target {
    /// One upstream.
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
#[non_exhaustive]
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
#[non_exhaustive]
pub struct Address {
    /// The protocol.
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
#[non_exhaustive]
pub struct Fallback {
    /// The paths that it answers.
    pub path: PathPattern,
    /// The reply's status.
    pub status: StatusCode,
    /// The reply's headers, `Content-Type` among them.
    pub headers: HeaderMap,
    /// The reply's body.
    pub body: String,
}

/// The parts of a request that predicates look at.
#[derive(Clone, Copy, Debug)]
pub struct RequestHead<'a> {
    method: &'a Method,
    host: &'a str,
    path: &'a str,
    query: &'a str,
    headers: &'a HeaderMap,
}

impl<'a> RequestHead<'a> {
    /// `host` includes any port. `path` has no dot segments. It and `query`, which has no `?`,
    /// are still percent-encoded. What the request lacks is empty.
    pub fn new(
        method: &'a Method,
        host: &'a str,
        path: &'a str,
        query: &'a str,
        headers: &'a HeaderMap,
    ) -> Self {
        Self {
            method,
            host,
            path,
            query,
            headers,
        }
    }
}

/// One condition on a request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Predicate {
    /// The path fits one of these.
    Path(Vec<PathPattern>),
    /// The host fits one of these.
    Host(Vec<HostPattern>),
    /// The method is one of these.
    Method(Vec<Method>),
    /// The header is present and, given a pattern, one of its values fits in full.
    Header(HeaderName, Option<TextPattern>),
    /// The query parameter is present and, given a pattern, one of its values fits in full.
    Query(String, Option<TextPattern>),
}

impl Predicate {
    fn matches(&self, request: &RequestHead<'_>, variables: &mut Variables) -> bool {
        match self {
            Self::Path(patterns) => patterns.iter().any(|p| p.matches(request.path, variables)),
            Self::Host(patterns) => patterns.iter().any(|p| p.matches(request.host, variables)),
            Self::Method(methods) => methods.contains(request.method),
            Self::Header(name, None) => request.headers.contains_key(name),
            Self::Header(name, Some(pattern)) => request.headers.get_all(name).iter().any(|line| {
                let line = String::from_utf8_lossy(line.as_bytes());
                pattern.matches(&line) || line.split(',').any(|value| pattern.matches(value.trim()))
            }),
            Self::Query(name, pattern) => query_values(request.query, name).any(|value| {
                pattern
                    .as_ref()
                    .is_none_or(|pattern| pattern.matches(&value))
            }),
        }
    }
}

/// The decoded values of the parameter `name` in `query`, which has no leading `?`.
pub fn query_values<'a>(query: &'a str, name: &'a str) -> impl Iterator<Item = String> + 'a {
    let decode = |text: &str| {
        let spaced = text.replace('+', " ");
        percent_decode_str(&spaced).decode_utf8_lossy().into_owned()
    };
    query.split('&').filter_map(move |pair| {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let is_named = if key.contains(['%', '+']) {
            decode(key) == name
        } else {
            key == name
        };
        is_named.then(|| decode(value))
    })
}
