//! A client's request, checked and in the form that filters work on.

mod body;
pub(crate) mod forwarded;
pub(crate) mod path;
mod upload;

use std::borrow::Cow;
use std::rc::Rc;

use breakerbox_config::gateway::RequestHead;
use http::header::{COOKIE, EXPECT, HOST, TE};
use http::request::Parts;
use http::uri::{Authority, PathAndQuery};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Version};
use hyper::body::Incoming;

use crate::exchange::Exchange;
use crate::hop_by_hop;
use crate::reply::Failure;
pub(crate) use body::{AttemptBody, RequestBody};
pub(crate) use upload::Upload;

/// A filter that may send the request again keeps a clone. That is what makes the body be recorded.
///
/// It travels in a box, or each filter's future would hold and move a copy.
#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) target: PathAndQuery,
    pub(crate) headers: HeaderMap,
    pub(crate) body: RequestBody,
    /// Whether `Host` goes upstream as it stands.
    pub(crate) keeps_host: bool,
    pub(crate) is_websocket: bool,
    /// The headers that filters have set or removed, to which the gateway adds no hop.
    pub(crate) decided: Vec<HeaderName>,
}

impl Request {
    pub(crate) fn admit(
        head: Parts,
        body: Incoming,
        exchange: &Rc<Exchange>,
    ) -> Result<Box<Self>, Box<Failure>> {
        let Parts {
            method,
            version,
            mut headers,
            ..
        } = head;
        // The gateway answers this itself, when it first reads the body.
        let awaits_continue =
            !http_body::Body::is_end_stream(&body) && headers.remove(EXPECT).is_some();
        let body = RequestBody::new(body, awaits_continue, exchange);
        if method == Method::CONNECT {
            return Err(Failure::refused(
                StatusCode::METHOD_NOT_ALLOWED,
                "this is no forward proxy",
            ));
        }
        let host = exchange.host.as_ref();
        let host =
            host.ok_or_else(|| Failure::bad_request("the request needs one valid Host header"))?;
        let path = path::normalize(exchange.target.path()).ok_or_else(Failure::unsafe_path)?;

        let mut is_websocket = false;
        if hop_by_hop::any_but_keep_alive(&mut headers) {
            if hop_by_hop::has_unknown_coding(&headers) {
                return Err(Failure::refused(
                    StatusCode::NOT_IMPLEMENTED,
                    "the transfer coding is unknown",
                ));
            }
            is_websocket =
                version == Version::HTTP_11 && hop_by_hop::is_websocket_upgrade(&headers);
            let takes_trailers = hop_by_hop::lists(&headers, TE, "trailers");
            hop_by_hop::remove(&mut headers);
            if is_websocket {
                // Routes tell WebSockets apart by these.
                hop_by_hop::add_websocket_upgrade(&mut headers);
            }
            if takes_trailers {
                // gRPC servers insist on it.
                headers.insert(TE, HeaderValue::from_static("trailers"));
            }
        }
        if !exchange.is_from_trusted_proxy {
            forwarded::remove(&mut headers);
        }
        if version == Version::HTTP_2 {
            join_cookies(&mut headers);
        }
        if !host.is_empty() {
            headers.insert(HOST, host.clone());
        }

        let target = exchange.target.clone();
        let mut request = Box::new(Self {
            method,
            target,
            headers,
            body,
            keeps_host: false,
            is_websocket,
            decided: Vec::new(),
        });
        if let Cow::Owned(path) = path {
            request.set_path(&path)?;
        }
        Ok(request)
    }

    pub(crate) fn path(&self) -> &str {
        self.target.path()
    }

    pub(crate) fn query(&self) -> &str {
        self.target.query().unwrap_or_default()
    }

    pub(crate) fn host(&self) -> &str {
        self.headers
            .get(HOST)
            .and_then(|host| host.to_str().ok())
            .unwrap_or_default()
    }

    /// What predicates would see if the request were for `path`.
    pub(crate) fn head_for<'a>(&'a self, path: &'a str) -> RequestHead<'a> {
        RequestHead::new(&self.method, self.host(), path, self.query(), &self.headers)
    }

    pub(crate) fn set_path(&mut self, path: &str) -> Result<(), Box<Failure>> {
        self.set_target(match self.target.query() {
            Some(query) => [path, "?", query].concat(),
            None => path.to_owned(),
        })
    }

    pub(crate) fn set_target(&mut self, target: String) -> Result<(), Box<Failure>> {
        let too_long =
            |_| Failure::refused(StatusCode::URI_TOO_LONG, "the rewritten URL is too long");
        self.target = target.try_into().map_err(too_long)?;
        Ok(())
    }
}

/// The host that a request is for: empty if HTTP/1.0 names none, `None` if it is missing or unclear.
pub(crate) fn host(head: &Parts) -> Option<HeaderValue> {
    let mut lines = head.headers.get_all(HOST).iter();
    let host = match (head.uri.authority(), lines.next(), lines.next()) {
        (_, _, Some(_)) => return None,
        (Some(authority), ..) => HeaderValue::from_str(authority.as_str()).ok()?,
        (None, Some(line), _) => line.clone(),
        (None, None, _) => {
            return (head.version == Version::HTTP_10).then(|| HeaderValue::from_static(""));
        }
    };
    // Narrower than RFC 3986, so that a host cannot add an item to a forwarding header.
    let is_plain = |byte: &u8| {
        byte.is_ascii_alphanumeric()
            || matches!(byte, b'-' | b'.' | b'_' | b'~' | b':' | b'[' | b']')
    };
    (!host.is_empty() && host.as_bytes().iter().all(is_plain)).then_some(host)
}

/// `Host` as HTTP/2 wants it.
pub(crate) fn authority(host: &HeaderValue) -> Result<Authority, Box<Failure>> {
    Authority::try_from(host.as_bytes()).map_err(|_| Failure::bad_request("the host is malformed"))
}

/// HTTP/2 may split `Cookie` into many lines, which HTTP/1.1 forbids.
fn join_cookies(headers: &mut HeaderMap) {
    let lines: Vec<_> = headers
        .get_all(COOKIE)
        .iter()
        .map(HeaderValue::as_bytes)
        .collect();
    if lines.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&lines.join(&b"; "[..]))
    {
        headers.insert(COOKIE, joined);
    }
}
