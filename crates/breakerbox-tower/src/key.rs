//! Which breaker of a registry a request belongs to.

use std::borrow::Cow;

use http::header::HOST;
use http::uri::Authority;

/// Names the breaker of a request. A closure from `&Request` to a `String` or `&'static str` is a key.
pub trait Key<Request> {
    /// The name under which the [`Registry`](breakerbox::Registry) keeps this request's breaker.
    fn key<'a>(&self, request: &'a Request) -> Cow<'a, str>;
}

impl<Request, F, Name> Key<Request> for F
where
    F: Fn(&Request) -> Name,
    Name: Into<Cow<'static, str>>,
{
    fn key<'a>(&self, request: &'a Request) -> Cow<'a, str> {
        self(request).into()
    }
}

/// Keys HTTP requests by host: in lower case, with the port unless it is the scheme's default, and
/// never with a user name or password. The `Host` header stands in when the URI has no host.
///
/// Requests with neither share the breaker `(no host)`. That includes the requests of a tonic
/// client, unless the client is made by `with_origin`: a `Channel` adds its address only after the
/// layers have run.
#[derive(Clone, Copy, Debug, Default)]
pub struct PerHost;

/// No host can have this name.
const NO_HOST: &str = "(no host)";

impl<B> Key<http::Request<B>> for PerHost {
    fn key<'a>(&self, request: &'a http::Request<B>) -> Cow<'a, str> {
        let uri = request.uri();
        let default_port = match uri.scheme_str() {
            Some("https" | "wss") => 443,
            _ => 80,
        };
        if let Some(authority) = uri.authority() {
            return name_of(authority, default_port);
        }
        let header = request.headers().get(HOST);
        match header.and_then(|host| Authority::try_from(host.as_bytes()).ok()) {
            Some(authority) => name_of(&authority, default_port).into_owned().into(),
            None => NO_HOST.into(),
        }
    }
}

#[cfg(feature = "reqwest")]
impl Key<reqwest::Request> for PerHost {
    fn key<'a>(&self, request: &'a reqwest::Request) -> Cow<'a, str> {
        let url = request.url();
        host_name(url.host_str().unwrap_or(NO_HOST), url.port())
    }
}

/// The key of a layer that has one breaker for all requests. It has no values.
#[derive(Clone, Copy, Debug)]
pub enum Unkeyed {}

impl<Request> Key<Request> for Unkeyed {
    fn key<'a>(&self, _: &'a Request) -> Cow<'a, str> {
        match *self {}
    }
}

fn name_of(authority: &Authority, default_port: u16) -> Cow<'_, str> {
    let port = authority.port_u16().filter(|&port| port != default_port);
    host_name(authority.host(), port)
}

fn host_name(host: &str, port: Option<u16>) -> Cow<'_, str> {
    let mut name = match port {
        Some(port) => Cow::Owned(format!("{host}:{port}")),
        None => Cow::Borrowed(host),
    };
    if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        name.to_mut().make_ascii_lowercase();
    }
    name
}
