//! Asking one instance whether it is well.

use std::sync::{Arc, LazyLock};

use http::header::{HOST, USER_AGENT};
use http::{HeaderValue, StatusCode};
use http_body_util::BodyExt;
use tokio::time::{sleep, timeout};

use super::cluster::Endpoint;
use super::health::{Health, Verdict};
use super::outgoing::{Outgoing, for_http2};
use super::pool::{Connection, Pool, Protocol};
use crate::config::{HealthCheck, Scheme};
use crate::exchange::loops::{self, CDN_LOOP};
use crate::exchange::{Failure, FailureKind, RequestBody};
use crate::net::tls::Connectors;
use crate::throttle::Throttle;

/// How much of a reply is read. Hanging up on an unread one makes servers log an error.
const MAX_BODY: usize = 64 << 10;

pub(super) async fn repeat(
    check: HealthCheck,
    instance: Endpoint,
    health: Arc<Health>,
    tls: Connectors,
) {
    static THROTTLE: LazyLock<Throttle> = LazyLock::new(Throttle::new);
    let endpoint = on_port(instance.clone(), check.port);
    loop {
        let asked = timeout(check.timeout, ask(&check, &endpoint, &tls)).await;
        let error = match asked.unwrap_or_else(|_| Err(Failure::new(FailureKind::ResponseTimeout)))
        {
            // The gateway's own shortage says nothing of the instance.
            Err(failure) if failure.kind == FailureKind::Overloaded => {
                sleep(check.interval).await;
                continue;
            }
            Err(failure) => Some(failure.describe()),
            Ok(status) => (!status.is_success()).then(|| format!("it answered {status}")),
        };
        let verdict = error.as_ref().map_or(Verdict::Passed, |_| Verdict::Failed);
        match (health.set_verdict(verdict) == Verdict::Failed, error) {
            (false, Some(error)) if THROTTLE.allows() => {
                tracing::warn!(target: "breakerbox_gateway", %instance, error, "health check failed");
            }
            (true, None) if THROTTLE.allows() => {
                tracing::info!(target: "breakerbox_gateway", %instance, "health check passed");
            }
            _ => {}
        }
        sleep(check.interval).await;
    }
}

fn on_port(mut endpoint: Endpoint, port: Option<u16>) -> Endpoint {
    if let Some(port) = port {
        let authority = format!("{}:{port}", endpoint.address.authority.host());
        endpoint.address.authority = authority.parse().expect("a host and a port");
        endpoint.address.port = port;
        endpoint.socket.set_port(port);
    }
    endpoint
}

/// On a new connection, since an instance that takes none is not well.
async fn ask(
    check: &HealthCheck,
    endpoint: &Endpoint,
    tls: &Connectors,
) -> Result<StatusCode, Box<Failure>> {
    let pool = Pool::new(endpoint);
    let protocol = match endpoint.address.scheme {
        Scheme::H2c => Protocol::Http2,
        Scheme::Https if tls.offers_http2 => Protocol::Either,
        Scheme::Http | Scheme::Https => Protocol::Http1,
    };
    let mut request = Outgoing::new(RequestBody::default().for_attempt().expect("it is empty"));
    let headers = request.headers_mut();
    headers.insert(HOST, pool.host_header.clone());
    headers.insert(USER_AGENT, HeaderValue::from_static("breakerbox"));
    headers.insert(CDN_LOOP, loops::first_pass());
    let received = match pool.connect(protocol, tls, check.timeout).await? {
        Connection::Http1(connection) => {
            *request.uri_mut() = check.path.clone().into();
            connection.send(request, &pool.idle).await
        }
        Connection::Http2(connection) => {
            let request = for_http2(request, &check.path, &endpoint.address)?;
            connection.send(request, None).await
        }
    };
    let reply = received.map_err(|error| Failure::caused_by(FailureKind::Reset, error.error()))?;
    let (head, mut body) = reply.into_parts();
    let mut read = 0;
    while read < MAX_BODY
        && let Some(frame) = body.frame().await
    {
        let frame = frame.map_err(|error| Failure::caused_by(FailureKind::Reset, &*error))?;
        read += frame.data_ref().map_or(0, |data| data.len());
    }
    Ok(head.status)
}
