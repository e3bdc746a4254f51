//! Answers preflights, refuses origins that are not allowed, and adds the CORS headers to replies.

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE,
    ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use crate::config::{AnyOr, Cors};
use crate::exchange::hop_by_hop::{items, lists};
use crate::exchange::{Answer, Exchange, Failure, FailureKind, Reply, Request};

const REQUEST_PRIVATE_NETWORK: HeaderName =
    HeaderName::from_static("access-control-request-private-network");
const ALLOW_PRIVATE_NETWORK: HeaderName =
    HeaderName::from_static("access-control-allow-private-network");

const VARIES_BY: [&str; 3] = [
    "Origin",
    "Access-Control-Request-Method",
    "Access-Control-Request-Headers",
];

/// The method that `request` asks about, if it is a preflight.
pub(crate) fn preflight_method(request: &Request) -> Option<Method> {
    if request.method != Method::OPTIONS || !request.headers.contains_key(ORIGIN) {
        return None;
    }
    let asked = request.headers.get(ACCESS_CONTROL_REQUEST_METHOD)?;
    Method::from_bytes(asked.as_bytes()).ok()
}

/// Decides which CORS headers the reply to one request gets.
pub(crate) struct CorsDecision<'a> {
    cors: &'a Cors,
    /// This is `None` unless the request came from another origin that is allowed.
    origin: Option<HeaderValue>,
}

impl<'a> CorsDecision<'a> {
    /// Also returns the answer, if the request is a preflight or is refused.
    pub(crate) fn new(
        cors: &'a Cors,
        request: &Request,
        exchange: &Exchange,
    ) -> (Self, Option<Answer>) {
        let preflight = preflight_method(request);
        // No browser sends a preflight to its own origin.
        let is_foreign = |origin: &&HeaderValue| preflight.is_some() || !is_own(origin, exchange);
        let mut cors_decision = Self { cors, origin: None };
        let Some(origin) = request.headers.get(ORIGIN).filter(is_foreign) else {
            return (cors_decision, None);
        };
        let method = preflight.as_ref().unwrap_or(&request.method);
        let answer = match allowed_origin(cors, origin) {
            None => Some(refusal("CORS does not allow this origin")),
            Some(_) if matches!(&cors.methods, AnyOr::Only(it) if !it.contains(method)) => {
                Some(refusal("CORS does not allow this method"))
            }
            Some(origin) => {
                let answer = (preflight.as_ref()).map(|it| answer_preflight(cors, it, request));
                cors_decision.origin = (!matches!(answer, Some(Err(_)))).then_some(origin);
                answer
            }
        };
        (cors_decision, answer)
    }

    /// Replaces the upstream's allowed origin, because a browser rejects a reply that has two.
    pub(crate) fn add_to(self, headers: &mut HeaderMap) {
        if !lists(headers, VARY, "*") {
            for name in VARIES_BY {
                if !lists(headers, VARY, name) {
                    headers.append(VARY, HeaderValue::from_static(name));
                }
            }
        }
        let Some(origin) = self.origin else { return };
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.remove(ACCESS_CONTROL_ALLOW_CREDENTIALS);
        if self.cors.allows_credentials {
            headers.insert(ACCESS_CONTROL_ALLOW_CREDENTIALS, TRUE);
        }
        let exposed = self.cors.exposed_headers.iter().map(HeaderName::as_str);
        let added = exposed.filter(|name| !lists(headers, ACCESS_CONTROL_EXPOSE_HEADERS, name));
        if let Some(names) = list(added) {
            headers.append(ACCESS_CONTROL_EXPOSE_HEADERS, names);
        }
    }
}

const TRUE: HeaderValue = HeaderValue::from_static("true");

fn refusal(message: &'static str) -> Answer {
    Err(Failure::saying(
        FailureKind::Cors,
        StatusCode::FORBIDDEN,
        message,
    ))
}

/// Whether the request is same-origin. An `https` origin counts on plain HTTP too, since an
/// untrusted load balancer may have terminated TLS.
fn is_own(origin: &HeaderValue, exchange: &Exchange) -> bool {
    let origin = origin.to_str().unwrap_or_default();
    let (host, default_port) = match origin.split_once("://") {
        Some(("https", host)) => (host, ":443"),
        Some(("http", host)) if !exchange.client_info.is_https => (host, ":80"),
        _ => return false,
    };
    let own = exchange.client_host();
    (own.strip_suffix(default_port).unwrap_or(own)).eq_ignore_ascii_case(host)
}

fn allowed_origin(cors: &Cors, origin: &HeaderValue) -> Option<HeaderValue> {
    let AnyOr::Only(listed) = &cors.origins else {
        return Some(HeaderValue::from_static("*"));
    };
    let text = origin.to_str().ok()?.trim_end_matches('/');
    let fits = listed.contains(&text.to_ascii_lowercase())
        || (cors.origin_patterns.iter()).any(|(_, pattern)| pattern.is_match(text));
    fits.then(|| origin.clone())
}

fn answer_preflight(cors: &Cors, method: &Method, request: &Request) -> Answer {
    let asked = items(&request.headers, ACCESS_CONTROL_REQUEST_HEADERS);
    let asked = Vec::from_iter(asked.filter_map(|name| HeaderName::from_bytes(name).ok()));
    let allowed = asked.iter().filter(|name| match &cors.headers {
        AnyOr::Any => true,
        AnyOr::Only(listed) => listed.contains(name),
    });
    let mut reply = Reply::default();
    let headers = reply.headers_mut();
    // As in Spring, list the allowed headers, and let the browser notice any that are missing.
    match list(allowed.map(HeaderName::as_str)) {
        Some(names) => drop(headers.insert(ACCESS_CONTROL_ALLOW_HEADERS, names)),
        None if asked.is_empty() => {}
        None => return refusal("CORS does not allow these headers"),
    }
    let methods = match &cors.methods {
        AnyOr::Any => std::slice::from_ref(method),
        AnyOr::Only(listed) => listed,
    };
    if let Some(methods) = list(methods.iter().map(Method::as_str)) {
        headers.insert(ACCESS_CONTROL_ALLOW_METHODS, methods);
    }
    if let Some(max_age) = cors.max_age {
        headers.insert(ACCESS_CONTROL_MAX_AGE, max_age.as_secs().into());
    }
    if cors.allows_private_network && lists(&request.headers, REQUEST_PRIVATE_NETWORK, "true") {
        headers.insert(ALLOW_PRIVATE_NETWORK, TRUE);
    }
    Ok(reply)
}

/// Joins the names with commas. Returns `None` if there are no names.
fn list<'a>(names: impl Iterator<Item = &'a str>) -> Option<HeaderValue> {
    let names = Vec::from_iter(names).join(", ");
    (!names.is_empty()).then(|| names.try_into().expect("names and methods are tokens"))
}
