//! A request as it goes upstream.

use breakerbox_config::gateway::{Address, Scheme};
use http::header::{CONTENT_LENGTH, HOST, TE, TRANSFER_ENCODING};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Method, Uri, Version, uri};
use http_body::Body;
use hyper::client::conn::TrySendError;

use crate::exchange::forwarded::{self, Hop};
use crate::exchange::loops::CDN_LOOP;
use crate::exchange::{AttemptBody, Exchange, Failure, FailureKind, Reply, Request, hop_by_hop};

pub(super) type Outgoing = http::Request<AttemptBody>;

/// A reply, or an error that holds the request if none of it was sent.
pub(super) type Received = Result<Reply, Box<TrySendError<Outgoing>>>;

/// The most headers that the gateway adds to a request.
const ADDED_HEADERS: usize = 9;

/// The part that is the same in every version of HTTP. It takes the body out of `request`.
pub(super) fn outgoing(
    request: &mut Request,
    host: &HeaderValue,
    adds_hop: bool,
    exchange: &Exchange,
) -> Result<Outgoing, Box<Failure>> {
    let mut headers = HeaderMap::with_capacity(request.headers.keys_len() + ADDED_HEADERS);
    if !request.keeps_host || !request.headers.contains_key(HOST) {
        headers.insert(HOST, host.clone());
    }
    for (name, value) in &request.headers {
        if name != HOST || request.keeps_host {
            headers.append(name, value.clone());
        }
    }
    if adds_hop {
        add_hop(&mut headers, request, exchange);
    }
    headers.insert(CDN_LOOP, request.passes.clone());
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
    *outgoing.headers_mut() = headers;
    Ok(outgoing)
}

fn add_hop(headers: &mut HeaderMap, request: &Request, exchange: &Exchange) {
    let client = &exchange.client;
    let host = (exchange.host.as_ref()).map_or(&[][..], HeaderValue::as_bytes);
    let mut hop = client.hop.borrow_mut();
    hop.take_if(|hop| hop.host != *host);
    let hop = hop.get_or_insert_with(|| Hop::new(client.address, client.is_tls, host));
    let prefix = forwarded::prefix(exchange.target.path(), request.path());
    for (name, value) in hop.headers.iter().chain(&prefix) {
        if !request.decided.contains(name) {
            forwarded::append_item(headers, name, value);
        }
    }
}

pub(super) fn for_http1(mut outgoing: Outgoing, request: &Request) -> Outgoing {
    let is_chunked = outgoing.body().size_hint().exact().is_none();
    *outgoing.uri_mut() = request.target.clone().into();
    let headers = outgoing.headers_mut();
    headers.remove(TE);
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
    request: &Request,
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
        .path_and_query(request.target.clone())
        .build()
        .map_err(|_| Failure::bad_request("the URL is malformed"))?;
    *outgoing.version_mut() = Version::HTTP_2;
    Ok(outgoing)
}
