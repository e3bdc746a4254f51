//! Sending a request to one address.

use std::rc::Rc;

use breakerbox_config::gateway::Scheme;
use breakerbox_tower::is_idempotent;
use http::header::{CONTENT_LENGTH, HOST, TE, TRANSFER_ENCODING};
use http::{HeaderValue, Method, Response, StatusCode, Uri, Version, uri};

use super::http2;
use super::pool::{Connection, Pool, Protocol};
use crate::exchange::Exchange;
use crate::hop_by_hop;
use crate::plan::Route;
use crate::reply::{Answer, Failure, FailureKind, ReplyBody, Source};
use crate::request::{self, AttemptBody, Request, RequestBody, forwarded};

/// The most headers that the gateway adds to a request.
const ADDED_HEADERS: usize = 8;

/// An HTTP/2 upstream turns streams away whenever it retires a connection. A body of this size, or
/// of an unknown one, is kept until the reply so that it can be sent again.
const MAX_SPARE_BODY: u64 = 64 << 10;

/// How many connections to one address may turn a request away unread.
const MAX_TRIES: u32 = 5;

/// Whether the request may be sent again unasked, though the upstream may have seen it.
pub(super) fn is_harmless(request: &Request) -> bool {
    request.body.is_empty() && is_idempotent(&request.method)
}

/// Takes the body out of `request` once there is a connection. So after a failure, the request is
/// whole if the address was unreachable or it had no body.
pub(super) async fn send(
    request: &mut Request,
    pool: &Rc<Pool>,
    route: &Route,
    exchange: &Exchange,
) -> Answer {
    let plan = &exchange.site.plan;
    let protocol = protocol(request, pool, exchange);
    let is_harmless = is_harmless(request);
    let reuse = || pool.reuse(protocol, exchange.started, plan.upstream.idle_timeout);
    let (mut reused, mut tries) = (reuse(), 0);
    loop {
        tries += 1;
        let is_reused = reused.is_some();
        let connection = match reused.take() {
            Some(connection) => connection,
            // Boxed, so that a request on an open connection does not carry a handshake's state.
            None => {
                Box::pin(pool.connect(protocol, &plan.connectors, route.config.connect_timeout))
                    .await?
            }
        };
        let mut spare_body = None;
        let received = match connection {
            Connection::Http1(connection) => {
                connection
                    .send(for_http1(request, pool, route, exchange)?, pool)
                    .await
            }
            Connection::Http2(connection) => {
                let is_small = request
                    .body
                    .length()
                    .is_none_or(|length| length <= MAX_SPARE_BODY);
                spare_body = is_small.then(|| request.body.clone());
                let outgoing = for_http2(request, pool, route, exchange)?;
                let received = Box::pin(connection.send(outgoing, exchange)).await;
                pool.has_spoken_http2.update(|had| had || received.is_ok());
                received
            }
        };
        let mut error = match received {
            Ok(response) => return accept(response, request.is_websocket),
            Err(error) => error,
        };
        let (unsent, error) = (error.take_message(), error.into_error());
        let failure = |kind| Err(Failure::caused_by(kind, &error));
        if let Some(clients_fault) = exchange.upload.failure() {
            return Err(clients_fault);
        }
        let is_unprocessed = http2::is_unprocessed(&error);
        if !is_unprocessed && is_forced(protocol, pool) {
            return failure(FailureKind::Declined);
        }
        if unsent.is_some() || is_unprocessed {
            let body = unsent.map(|unsent| unsent.into_body().into_claim());
            match body.or(spare_body).filter(RequestBody::can_be_resent) {
                Some(body) => request.body = body,
                None => return failure(FailureKind::Declined),
            }
            if tries >= MAX_TRIES {
                return failure(FailureKind::Unreachable);
            }
            reused = reuse();
        } else if error.is_parse() {
            return failure(FailureKind::Garbled);
        } else if !(is_reused && is_harmless) {
            // Otherwise the upstream may have closed an idle connection just as it was taken.
            return failure(FailureKind::Reset);
        }
    }
}

/// Whether the client has chosen a protocol that the upstream is not known to speak.
fn is_forced(protocol: Protocol, pool: &Pool) -> bool {
    match pool.address.scheme {
        Scheme::H2c => protocol == Protocol::Http1,
        _ => protocol == Protocol::Http2 && !pool.has_spoken_http2.get(),
    }
}

fn protocol(request: &Request, pool: &Pool, exchange: &Exchange) -> Protocol {
    match pool.address.scheme {
        _ if request.is_websocket => Protocol::Http1,
        _ if exchange.is_grpc => Protocol::Http2,
        Scheme::Https if exchange.site.plan.upstream.http2 => Protocol::Either,
        Scheme::H2c => Protocol::Http2,
        _ => Protocol::Http1,
    }
}

fn outgoing(
    request: &mut Request,
    pool: &Pool,
    route: &Route,
    exchange: &Exchange,
) -> Result<http::Request<AttemptBody>, Box<Failure>> {
    let mut headers = http::HeaderMap::with_capacity(request.headers.keys_len() + ADDED_HEADERS);
    if !request.keeps_host || !request.headers.contains_key(HOST) {
        headers.insert(HOST, pool.host_header.clone());
    }
    for (name, value) in &request.headers {
        if name != HOST || request.keeps_host {
            headers.append(name, value.clone());
        }
    }
    if exchange.is_from_trusted_proxy || route.config.introduces_clients {
        forwarded::append(&mut headers, exchange, request);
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
    *outgoing.headers_mut() = headers;
    Ok(outgoing)
}

fn for_http1(
    request: &mut Request,
    pool: &Pool,
    route: &Route,
    exchange: &Exchange,
) -> Result<http::Request<AttemptBody>, Box<Failure>> {
    let is_chunked = request.body.length().is_none();
    let mut outgoing = outgoing(request, pool, route, exchange)?;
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
    Ok(outgoing)
}

fn for_http2(
    request: &mut Request,
    pool: &Pool,
    route: &Route,
    exchange: &Exchange,
) -> Result<http::Request<AttemptBody>, Box<Failure>> {
    let mut outgoing = outgoing(request, pool, route, exchange)?;
    let host = outgoing.headers_mut().remove(HOST);
    let is_tls = pool.address.scheme == Scheme::Https;
    *outgoing.uri_mut() = Uri::builder()
        .scheme(if is_tls {
            uri::Scheme::HTTPS
        } else {
            uri::Scheme::HTTP
        })
        .authority(request::authority(
            host.as_ref().unwrap_or(&pool.host_header),
        )?)
        .path_and_query(request.target.clone())
        .build()
        .map_err(|_| Failure::bad_request("the URL is malformed"))?;
    *outgoing.version_mut() = Version::HTTP_2;
    Ok(outgoing)
}

fn accept(mut response: Response<Source>, is_websocket: bool) -> Answer {
    let is_upgrade = response.status() == StatusCode::SWITCHING_PROTOCOLS;
    let headers = response.headers_mut();
    if is_upgrade && !(is_websocket && hop_by_hop::is_websocket_upgrade(headers)) {
        return Err(Failure::new(FailureKind::Garbled));
    }
    if hop_by_hop::any_but_keep_alive(headers) {
        if hop_by_hop::has_unknown_coding(headers) {
            return Err(Failure::new(FailureKind::Garbled));
        }
        hop_by_hop::remove(headers);
    }
    // hyper accepts a length that is repeated, which not every client does.
    if let Some(length) = headers.get_mut(CONTENT_LENGTH)
        && let Some((first, _)) = length.to_str().unwrap_or_default().split_once(',')
        && let Ok(first) = HeaderValue::from_str(first.trim())
    {
        *length = first;
    }
    if is_upgrade {
        hop_by_hop::add_websocket_upgrade(headers);
    }
    // The upstream's version and reason phrase are its connection's, not the client's.
    *response.version_mut() = Version::HTTP_11;
    response.extensions_mut().clear();
    Ok(response.map(ReplyBody::new))
}
