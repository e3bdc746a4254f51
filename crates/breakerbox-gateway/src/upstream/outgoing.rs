//! A request as it goes upstream.

use http::header::{CONTENT_LENGTH, HOST, TE, TRANSFER_ENCODING};
use http::uri::{self, Authority, PathAndQuery};
use http::{HeaderMap, HeaderValue, Method, Uri, Version};
use http_body::Body;
use hyper::client::conn::TrySendError;

use crate::config::{Address, Scheme};
use crate::exchange::forwarded::{self, lists_hops};
use crate::exchange::loops::{self, CDN_LOOP};
use crate::exchange::request_id::X_REQUEST_ID;
use crate::exchange::{
    AttemptBody, Exchange, Failure, FailureKind, Reply, Request, grpc, hop_by_hop,
};

pub(super) type Outgoing = http::Request<AttemptBody>;

/// A reply, or an error that holds the request if none of it was sent.
pub(super) type Received = Result<Reply, Box<TrySendError<Outgoing>>>;

/// The part that is alike in both versions of HTTP. It takes the body out of `request`.
pub(super) fn outgoing(
    request: &mut Request,
    host: &HeaderValue,
    version: Version,
    introduces_clients: bool,
    exchange: &Exchange,
) -> Result<Outgoing, Box<Failure>> {
    let adds_hop = exchange.is_from_trusted_proxy || introduces_clients;
    let mut headers = match adds_hop {
        true => added_with_hop(exchange),
        false => added(),
    };
    if adds_hop
        && let Some((name, prefix)) = forwarded::prefix(exchange.target.path(), request.path())
    {
        headers.insert(name, prefix);
    }
    for name in &request.decided {
        headers.remove(name);
    }
    let (mut host, mut id, mut has_earlier_hops) = (host, None, false);
    for (name, value) in &request.headers {
        match *name {
            HOST if request.keeps_host => host = value,
            HOST => {}
            TE if version != Version::HTTP_2 => {}
            _ if name == X_REQUEST_ID => id = Some(value),
            _ if adds_hop && lists_hops(name) => has_earlier_hops = true,
            _ => drop(headers.append(name, value.clone())),
        }
    }
    if has_earlier_hops {
        // As one line each, because many servers read only the first.
        for name in request.headers.keys().filter(|name| lists_hops(name)) {
            let earlier = request.headers.get_all(name);
            let lines = earlier.iter().chain(headers.get(name));
            headers.insert(name, hop_by_hop::joined(lines, ","));
        }
    }
    // Most servers read one scheme and one host. Spring's routes send lists of them, as Spring does.
    if introduces_clients && exchange.is_from_trusted_proxy {
        let asked_for =
            forwarded::scheme_host_and_port(exchange.client_info.is_https, exchange.client_host());
        for (name, value) in asked_for.filter(|(name, _)| !request.decided.contains(name)) {
            headers.insert(name, value);
        }
    }
    for (place, value) in headers.values_mut().zip([host].into_iter().chain(id)) {
        *place = value.clone();
    }
    if id.is_none() {
        headers.remove(X_REQUEST_ID);
    }
    if let Some(passes) = &request.passes {
        headers.insert(CDN_LOOP, passes.clone());
    }
    if exchange.is_grpc {
        grpc::shorten_timeout(&mut headers, exchange.started.elapsed())?;
    }
    // Whatever filters or `Connection` have removed, the framing must fit the body.
    match request.body.length() {
        Some(0) if !matches!(request.method, Method::POST | Method::PUT | Method::PATCH) => {}
        Some(length) => drop(headers.insert(CONTENT_LENGTH, length.into())),
        None => drop(headers.remove(CONTENT_LENGTH)),
    }
    let body = std::mem::take(&mut request.body)
        .for_attempt()
        .ok_or_else(|| {
            let mut failure = Failure::new(FailureKind::Overloaded);
            failure.message = "the request body is too large to be sent again";
            failure
        })?;
    let mut outgoing = http::Request::new(body);
    *outgoing.method_mut() = request.method.clone();
    *outgoing.version_mut() = version;
    *outgoing.headers_mut() = headers;
    Ok(outgoing)
}

/// Places for `Host` and the id, which come first, and `CDN-Loop`.
fn added() -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(24);
    headers.insert(HOST, HeaderValue::from_static(""));
    headers.insert(X_REQUEST_ID, HeaderValue::from_static(""));
    headers.insert(CDN_LOOP, loops::first_pass());
    headers
}

/// A connection's requests are for one host as a rule, and copying a map hashes nothing.
fn added_with_hop(exchange: &Exchange) -> HeaderMap {
    let (client, host) = (&exchange.client, exchange.host());
    let mut kept = client.added_headers.borrow_mut();
    kept.take_if(|(earlier, _)| *earlier != *host);
    let (_, headers) = kept.get_or_insert_with(|| {
        let mut headers = added();
        forwarded::add_hop(&mut headers, client.address, client.is_tls, host);
        // Copies, which hold neither the request's buffer nor spare room.
        (forwarded::value(host), headers.clone())
    });
    headers.clone()
}

pub(super) fn for_http1(mut outgoing: Outgoing, request: &Request) -> Outgoing {
    let is_chunked = outgoing.body().size_hint().exact().is_none();
    *outgoing.uri_mut() = request.target.clone().into();
    let headers = outgoing.headers_mut();
    if is_chunked {
        // Without this, hyper takes a GET of unknown length to have no body.
        headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    if request.is_websocket {
        hop_by_hop::add_websocket_upgrade(headers);
    }
    outgoing
}

pub(super) fn for_http2(
    mut outgoing: Outgoing,
    target: &PathAndQuery,
    address: &Address,
) -> Result<Outgoing, Box<Failure>> {
    let host = outgoing.headers_mut().remove(HOST);
    let authority = host.and_then(|host| Authority::try_from(host.as_bytes()).ok());
    *outgoing.uri_mut() = Uri::builder()
        .scheme(match address.scheme {
            Scheme::Https => uri::Scheme::HTTPS,
            Scheme::Http | Scheme::H2c => uri::Scheme::HTTP,
        })
        .authority(authority.ok_or_else(|| Failure::bad_request("the host is malformed"))?)
        .path_and_query(target.clone())
        .build()
        .map_err(|_| Failure::bad_request("the URL is malformed"))?;
    Ok(outgoing)
}
