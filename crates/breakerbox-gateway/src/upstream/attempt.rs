//! Sending a request to one address.

use std::time::Duration;

use breakerbox_tower::internals::is_stream;
use breakerbox_tower::is_idempotent;
use http::header::CONTENT_LENGTH;
use http::{HeaderValue, StatusCode, Version};
use http_body::Body;
use tokio::time::Instant;

use super::http1::{Encoder, Malformed};
use super::http2;
use super::outgoing::Outgoing;
use super::pool::{Connection, Pool, Protocol};
use crate::config::{Scheme, Timeouts};
use crate::exchange::{
    Answer, Exchange, Failure, FailureKind, IdleLimits, Reply, Request, RequestBody, hop_by_hop,
};
use crate::net::tls::Connectors;

/// An HTTP/2 upstream turns streams away whenever it retires a connection. So a body up to this size, or of unknown
/// size, is kept until the reply in case it must be sent again.
const MAX_SPARE_BODY: u64 = 64 << 10;

/// How many times one instance may turn a request away unprocessed before the attempt fails.
const MAX_TRIES: u32 = 5;

/// A server may close a whole HTTP/2 connection because of one long field or a large head, as nginx does. These are
/// the smallest such limits in common use, for one field and for the whole head.
const MAX_SHARED_HEAD: (usize, usize) = (4 << 10, 16 << 10);

/// Most servers refuse a larger head, and some do that by hanging up.
const MAX_USUAL_HEAD: usize = 8_000;

/// A route's settings for its attempts.
#[derive(Clone, Copy)]
pub(crate) struct Options {
    /// In this module, the response timeout limits only a silence in a body that is not a stream.
    pub(crate) timeouts: Timeouts,
    pub(crate) introduces_clients: bool,
}

impl Options {
    /// The options for a request that the gateway itself makes. The caller limits that request's total time.
    pub(crate) fn for_own_requests(connect: Duration) -> Self {
        let (response, body_idle) = (None, None);
        Self {
            timeouts: Timeouts {
                response,
                response_is_default: false,
                connect,
                body_idle,
            },
            introduces_clients: false,
        }
    }

    /// How long the body of `reply` may be silent. A stream of messages may just have nothing to say, and an
    /// open-ended reply to an upload may be waiting for the client.
    pub(super) fn idle_limits(&self, reply: &Reply, exchange: &Exchange) -> IdleLimits {
        let has_known_length = reply.size_hint().exact().is_some();
        let may_pause = !has_known_length && (is_stream(reply) || exchange.upload.is_under_way());
        let with_client = match self.timeouts.body_idle {
            Some(Duration::MAX) => return IdleLimits::default(),
            Some(limit) => Some(limit),
            None => self.timeouts.response.filter(|_| !may_pause),
        };
        let without_client = with_client.or(has_known_length.then_some(Timeouts::DEFAULT_RESPONSE));
        IdleLimits {
            with_client,
            // A gRPC server must learn at once that a call is cancelled.
            without_client: without_client.filter(|_| !may_pause && !exchange.is_grpc),
        }
    }
}

/// Whether the request may be sent again without a `Retry` filter, though the upstream may have seen it.
pub(super) fn is_harmless(request: &Request) -> bool {
    request.body.is_empty() && is_idempotent(&request.method)
}

/// Sends the request, and takes its body once there is a connection. After a failure, `request` can be sent again
/// only if the instance was unreachable or the request had no body.
pub(super) async fn send(
    request: &mut Request,
    pool: &Pool,
    connectors: &Connectors,
    options: &Options,
    exchange: &Exchange,
) -> Answer {
    let (protocol, pool) = match protocol(request, pool, connectors, exchange) {
        protocol if protocol == Protocol::Http1 || may_share(request) => (protocol, pool),
        Protocol::Either => (Protocol::Http1, pool),
        protocol => (protocol, pool.for_large_heads()),
    };
    let is_harmless = is_harmless(request);
    // The request may have waited in a queue or a backoff, while the connections were idle.
    let now = Instant::now();
    let reuse = || pool.reuse(protocol, now, connectors.idle_timeout);
    let (mut reused, mut tries) = (reuse(), 0);
    loop {
        tries += 1;
        let is_reused = reused.is_some();
        let connection = match reused.take() {
            Some(connection) => connection,
            // This future is boxed, so that a request on an open connection does not carry a handshake's state.
            None => Box::pin(pool.connect(protocol, connectors, options.timeouts.connect)).await?,
        };
        let is_small = (request.body.length()).is_none_or(|length| length <= MAX_SPARE_BODY);
        let is_http2 = matches!(connection, Connection::Http2(_));
        let mut spare_body = (is_http2 && is_small).then(|| request.body.clone());
        let outgoing = Outgoing {
            request,
            host: &pool.host_header,
            introduces_clients: options.introduces_clients,
            exchange,
        };
        let mut is_unsent = false;
        let received = match connection {
            Connection::Http1(connection) => {
                let sent = connection.send(Encoder::new(outgoing)?, &pool.idle, now);
                sent.await
            }
            Connection::Http2(connection) => {
                let sent = Box::pin(
                    connection.send(outgoing.for_http2(&pool.destination.address)?, exchange),
                );
                let received = sent.await;
                pool.has_spoken_http2.update(|had| had || received.is_ok());
                received.map_err(|mut error| {
                    if let Some(unsent) = error.take_message() {
                        (is_unsent, spare_body) = (true, Some(unsent.into_body().into_handle()));
                    }
                    error.into_error().into()
                })
            }
        };
        let error = match received {
            Ok(response) => return accept(response, request.is_websocket),
            Err(error) => error,
        };
        let is_oversized = field_sizes(request).sum::<usize>() > MAX_USUAL_HEAD;
        let failure = |kind| {
            let kind = if is_oversized {
                FailureKind::Declined
            } else {
                kind
            };
            Err(Failure::caused_by(kind, &*error))
        };
        exchange.upload.blame_if_stalled(exchange.is_grpc);
        if let Some(clients_fault) = exchange.upload.failure() {
            return Err(clients_fault);
        }
        let is_unprocessed = error.downcast_ref().is_some_and(http2::is_unprocessed);
        if !is_unprocessed && is_forced(protocol, pool) {
            return failure(FailureKind::Declined);
        }
        if is_unsent || is_unprocessed {
            match spare_body.filter(RequestBody::can_be_resent) {
                Some(body) => request.body = body,
                None => return failure(FailureKind::Declined),
            }
            if tries >= MAX_TRIES {
                return failure(FailureKind::Unreachable);
            }
            reused = reuse();
        } else if error.is::<Malformed>() {
            return failure(FailureKind::InvalidReply);
        } else if !(is_reused && is_harmless) {
            // A harmless request on a reused connection is sent again, since the upstream may have been closing
            // that connection as idle. Any other request fails here.
            return failure(FailureKind::Reset);
        }
    }
}

fn field_sizes(request: &Request) -> impl Iterator<Item = usize> {
    let headers = request.headers.iter();
    let headers = headers.map(|(name, value)| name.as_str().len() + value.len());
    headers.chain([request.target.as_str().len()])
}

fn may_share(request: &Request) -> bool {
    let (field, head) = MAX_SHARED_HEAD;
    let add = |sum: usize, size| (size <= field && sum + size <= head).then_some(sum + size);
    field_sizes(request).try_fold(0, add).is_some()
}

/// Whether the client has chosen a protocol that the upstream is not known to speak.
fn is_forced(protocol: Protocol, pool: &Pool) -> bool {
    match pool.destination.address.scheme {
        Scheme::H2c => protocol == Protocol::Http1,
        _ => protocol == Protocol::Http2 && !pool.has_spoken_http2.get(),
    }
}

fn protocol(
    request: &Request,
    pool: &Pool,
    connectors: &Connectors,
    exchange: &Exchange,
) -> Protocol {
    match pool.destination.address.scheme {
        _ if request.is_websocket => Protocol::Http1,
        _ if exchange.is_grpc => Protocol::Http2,
        Scheme::Https if connectors.offers_http2 => Protocol::Either,
        Scheme::H2c => Protocol::Http2,
        _ => Protocol::Http1,
    }
}

fn accept(mut response: Reply, is_websocket: bool) -> Answer {
    let status = response.status();
    let is_upgrade = status == StatusCode::SWITCHING_PROTOCOLS;
    let headers = response.headers_mut();
    if is_upgrade && !(is_websocket && hop_by_hop::is_websocket_upgrade(headers)) {
        return Err(Failure::new(FailureKind::InvalidReply));
    }
    if hop_by_hop::any_but_keep_alive(headers) {
        if hop_by_hop::has_unknown_coding(headers) {
            return Err(Failure::new(FailureKind::InvalidReply));
        }
        hop_by_hop::remove_from_reply(headers, status);
    }
    // An upstream may repeat the length, in two lines or as `5, 5`, but not every client accepts that.
    let mut lines = headers.get_all(CONTENT_LENGTH).iter();
    if let Some(line) = lines.next()
        && let Some(first) = line.as_bytes().split(|byte| *byte == b',').next()
        && (first.len() < line.len() || lines.next().is_some())
        && let Ok(first) = HeaderValue::from_bytes(first.trim_ascii())
    {
        headers.insert(CONTENT_LENGTH, first);
    }
    if is_upgrade {
        hop_by_hop::add_websocket_upgrade(headers);
    }
    // The upstream's HTTP version applies only to its own connection, and must not reach the client.
    *response.version_mut() = Version::HTTP_11;
    Ok(response)
}
