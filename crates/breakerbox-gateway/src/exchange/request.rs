//! A client's request, checked and in the form that filters work on.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use breakerbox::Priority;
use breakerbox::internals::Claim;
use http::header::{ALLOW, COOKIE, EXPECT, HOST, TE, VIA};
use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, Version};

use super::failure::Failure;
use super::request_body::RequestBody;
use super::state::Exchange;
use super::{forwarded, hop_by_hop, loops, path};
use crate::ending::FailureKind;
use crate::net::incoming::Incoming;

/// The methods in `Allow` when the gateway itself answers. Routes forward other methods too.
pub(crate) const ALLOWED: HeaderValue =
    HeaderValue::from_static("GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS");

pub(crate) fn not_allowed(message: &'static str) -> Box<Failure> {
    let mut failure = Failure::saying(
        FailureKind::BadRequest,
        StatusCode::METHOD_NOT_ALLOWED,
        message,
    );
    failure.headers.insert(ALLOW, ALLOWED);
    failure
}

/// A filter that may send the request again keeps a clone. The body is recorded only if such a clone exists.
///
/// The request is passed in a box. Otherwise each filter's future would hold and move a copy.
#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) target: PathAndQuery,
    pub(crate) headers: HeaderMap,
    pub(crate) body: RequestBody,
    /// Predicates read the client's address from here.
    pub(crate) exchange: Rc<Exchange>,
    time: OnceCell<i64>,
    /// Whether the request's `Host` is sent to the upstream, in place of the upstream's own name.
    pub(crate) keeps_host: bool,
    pub(crate) is_websocket: bool,
    /// Whether the request is being sent to a fallback.
    pub(crate) is_fallback: bool,
    pub(crate) priority: Priority,
    /// Whether the request is a retry or a backup.
    pub(crate) is_repeat: bool,
    /// Whether a `PrefixPath` filter that applies only once has already been applied.
    pub(crate) is_prefixed: bool,
    /// The forwarding headers that filters have set or removed. The gateway does not append to these headers.
    pub(crate) decided: Vec<HeaderName>,
    /// The request's `CDN-Loop`, if any, with this pass added. It is kept outside `headers`, so that no filter can
    /// remove it.
    pub(crate) passes: Option<HeaderValue>,
}

impl Request {
    /// What a full bulkhead needs to know of the request.
    pub(crate) fn claim(&self) -> Claim {
        Claim {
            priority: self.priority,
            is_repeat: self.is_repeat,
            client: self.exchange.to_judge().client_key(),
        }
    }

    pub(crate) fn admit(
        head: Parts,
        body: Incoming,
        exchange: &Rc<Exchange>,
    ) -> Result<Box<Self>, Box<Failure>> {
        let Parts {
            method,
            version,
            uri,
            mut headers,
            ..
        } = head;
        // The gateway sends `100 Continue` itself, when it first reads the body.
        let awaits_continue =
            !http_body::Body::is_end_stream(&body) && headers.remove(EXPECT).is_some();
        let body = RequestBody::new(body, awaits_continue, exchange);
        if method == Method::CONNECT {
            return Err(not_allowed("the gateway is not a forward proxy"));
        }
        let host = exchange.host.as_ref();
        let host =
            host.ok_or_else(|| Failure::bad_request("the request needs one valid Host header"))?;
        if version == Version::HTTP_2 && names_two_hosts(&uri, &headers) {
            return Err(Failure::bad_request("Host and :authority differ"));
        }
        let path = match exchange.target.path() {
            "*" if method == Method::OPTIONS => Cow::Borrowed("*"),
            path => path::normalize(path).ok_or_else(Failure::unsafe_path)?,
        };

        // One scan of the names is cheaper than a look-up for each header that might be there.
        let (mut passes, mut is_websocket) = (None, false);
        let tells_of_hops =
            |name| forwarded::is_forwarding(name) || name == loops::CDN_LOOP || name == VIA;
        if headers.keys().any(tells_of_hops) {
            continue_via(&mut headers, version);
            passes = loops::take_passes(&mut headers)?;
            if !exchange.is_from_trusted_proxy {
                forwarded::remove(&mut headers, exchange.client.address.ip());
            }
        }
        let is_stripped = hop_by_hop::any_but_keep_alive(&mut headers);
        if is_stripped {
            if hop_by_hop::has_unknown_coding(&headers) {
                return Err(Failure::saying(
                    FailureKind::BadRequest,
                    StatusCode::NOT_IMPLEMENTED,
                    "the transfer coding is unknown",
                ));
            }
            is_websocket =
                version == Version::HTTP_11 && hop_by_hop::is_websocket_upgrade(&headers);
            let takes_trailers = hop_by_hop::lists(&headers, TE, "trailers");
            hop_by_hop::remove(&mut headers);
            if is_websocket {
                // Routes recognize a WebSocket by these headers.
                hop_by_hop::add_websocket_upgrade(&mut headers);
            }
            if takes_trailers {
                // gRPC servers require `TE: trailers`.
                headers.insert(TE, HeaderValue::from_static("trailers"));
            }
        }
        if version == Version::HTTP_2 {
            join_cookies(&mut headers);
        }
        // `Host` must be set if the URI gave the host, or if `Connection` may have had the header removed.
        if uri.authority().is_some() || (is_stripped && !host.is_empty()) {
            headers.insert(HOST, host.clone());
        }

        let mut request = Self::get(exchange.target.clone(), headers, exchange);
        (request.method, request.body, request.passes) = (method, body, passes);
        request.is_websocket = is_websocket;
        if let Cow::Owned(path) = path {
            request.set_path(&path)?;
        }
        Ok(request)
    }

    /// A request that has no body, and that no filter has seen.
    pub(crate) fn get(
        target: PathAndQuery,
        headers: HeaderMap,
        exchange: &Rc<Exchange>,
    ) -> Box<Self> {
        Box::new(Self {
            method: Method::GET,
            target,
            headers,
            body: RequestBody::default(),
            exchange: Rc::clone(exchange),
            time: OnceCell::new(),
            keeps_host: false,
            is_websocket: false,
            is_fallback: false,
            priority: Priority::Normal,
            is_repeat: false,
            is_prefixed: false,
            decided: Vec::new(),
            passes: None,
        })
    }

    pub(crate) fn path(&self) -> &str {
        self.target.path()
    }

    pub(crate) fn query(&self) -> &str {
        self.target.query().unwrap_or_default()
    }

    pub(crate) fn host(&self) -> &str {
        let host = self.headers.get(HOST).and_then(|host| host.to_str().ok());
        host.unwrap_or_default()
    }

    /// The request's time, in milliseconds since 1970. The clock is read only once. Otherwise a request could miss
    /// both a route that ends at some time and a route that begins at that time.
    pub(crate) fn time(&self) -> i64 {
        *(self.time).get_or_init(|| jiff::Timestamp::now().as_millisecond())
    }

    /// The decoded values of a query parameter.
    pub(crate) fn query_values(&self, name: &str) -> impl Iterator<Item = String> {
        (self.query().split('&')).filter_map(move |pair| path::parameter_value(pair, name))
    }

    /// The values of a cookie, without any quotes around them.
    pub(crate) fn cookie_values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        let lines = self.headers.get_all(COOKIE).into_iter();
        let pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        pairs.filter_map(move |pair| {
            let rest = pair.trim_ascii().strip_prefix(name.as_bytes())?;
            match rest.trim_ascii().strip_prefix(b"=")?.trim_ascii() {
                [b'"', value @ .., b'"'] | value => Some(value),
            }
        })
    }

    pub(crate) fn set_path(&mut self, path: &str) -> Result<(), Box<Failure>> {
        self.set_target(match self.target.query() {
            Some(query) => [path, "?", query].concat(),
            None => path.to_owned(),
        })
    }

    pub(crate) fn set_target(&mut self, target: String) -> Result<(), Box<Failure>> {
        let too_long = |_| {
            Failure::saying(
                FailureKind::TooLarge,
                StatusCode::URI_TOO_LONG,
                "the rewritten URL is too long",
            )
        };
        self.target = target.try_into().map_err(too_long)?;
        Ok(())
    }
}

/// Whether `Host` names another host than `:authority` does (RFC 9113, section 8.3.1).
fn names_two_hosts(uri: &Uri, headers: &HeaderMap) -> bool {
    let (Some(authority), Some(host)) = (uri.authority(), headers.get(HOST)) else {
        return false;
    };
    let default_port = match uri.scheme_str() {
        Some("https") => ":443",
        _ => ":80",
    };
    let [authority, host] = [authority.as_str(), host.to_str().unwrap_or_default()]
        .map(|host| host.strip_suffix(default_port).unwrap_or(host));
    !authority.eq_ignore_ascii_case(host)
}

/// Adds this hop to an existing `Via`. The gateway never creates the header, since nginx does not compress its
/// reply to a request that has `Via`.
fn continue_via(headers: &mut HeaderMap, version: Version) {
    if headers.contains_key(VIA) {
        let hop = HeaderValue::from_static(match version {
            Version::HTTP_10 => "1.0 breakerbox",
            Version::HTTP_2 => "2 breakerbox",
            _ => "1.1 breakerbox",
        });
        let hops = hop_by_hop::joined(headers.get_all(VIA).iter().chain([&hop]), ", ");
        headers.insert(VIA, hops);
    }
}

/// HTTP/2 may split `Cookie` into many lines, which HTTP/1.1 forbids.
fn join_cookies(headers: &mut HeaderMap) {
    let lines = headers.get_all(COOKIE);
    if lines.iter().nth(1).is_some() {
        headers.insert(COOKIE, hop_by_hop::joined(lines, "; "));
    }
}
