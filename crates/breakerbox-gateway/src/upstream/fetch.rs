//! The gateway's own requests, for keys, for health checks and to an auth service. They are sent by
//! the same code as clients' requests, and their replies are read whole.

use std::sync::Weak;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, HOST, USER_AGENT};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::attempt::{self, Options};
use super::cluster::Destination;
use super::dial::HEAD_START;
use super::name::{Resolver, resolve};
use super::pool::Pool;
use super::shortage;
use crate::config::Url;
use crate::exchange::{Answer, Exchange, Failure, FailureKind, Request};
use crate::net::tls::Connectors;

/// How many addresses of a name one request tries.
const MAX_ADDRESSES: usize = 16;

/// A reply with its whole body, or with `None` if the body is over the limit.
pub(crate) type Fetched = http::Response<Option<Bytes>>;

pub(crate) type Fetch = Result<Fetched, Box<Failure>>;

pub(crate) async fn read_whole(answer: Answer, max_bytes: usize) -> Fetch {
    let (head, body) = answer?.into_parts();
    let body = match Limited::new(body, max_bytes).collect().await {
        Ok(whole) => Some(whole.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => None,
        Err(error) => return Err(Failure::caused_by(FailureKind::Reset, &*error)),
    };
    Ok(Fetched::from_parts(head, body))
}

/// Sends a `GET` on a new connection.
#[derive(Clone)]
pub(crate) struct Fetcher {
    pub(crate) connectors: Connectors,
    /// The time limit for the whole reply, including its body.
    pub(crate) time_limit: Duration,
    pub(crate) max_bytes: usize,
}

impl Fetcher {
    pub(super) async fn get_from(
        &self,
        destination: &Destination,
        target: PathAndQuery,
        host: Option<HeaderValue>,
    ) -> Fetch {
        let mut headers = HeaderMap::from_iter(host.map(|it| (HOST, it)));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, */*"));
        headers.insert(USER_AGENT, HeaderValue::from_static("breakerbox"));
        let (pool, exchange) = (Pool::new(destination), Exchange::for_own_request(None));
        let mut request = Request::get(target, headers, &exchange);
        request.keeps_host = true;
        let options = Options::for_own_requests(self.time_limit);
        let sent = attempt::send(&mut request, &pool, &self.connectors, &options, &exchange);
        self.in_time(async { read_whole(sent.await, self.max_bytes).await })
            .await
    }

    /// Tries the host's addresses, starting another after each `HEAD_START`, and returns the first reply. So an
    /// address that drops packets causes only a short delay.
    pub(crate) async fn get(&self, url: &Url, resolver: &Resolver) -> Fetch {
        self.in_time(async {
            let found = resolve(resolver, &url.address.host).await;
            let found = found.map_err(|error| shortage::connect_failure(&error))?;
            // IPv4 and IPv6 addresses are staggered separately, since one whole family may be unreachable.
            let (mut tries, mut started) = (JoinSet::new(), [0_u32; 2]);
            for mut socket in found.into_iter().take(MAX_ADDRESSES) {
                let turn = &mut started[usize::from(socket.is_ipv6())];
                let wait = HEAD_START * *turn;
                *turn += 1;
                socket.set_port(url.address.port);
                let (fetcher, Url { address, target }) = (self.clone(), url.clone());
                let destination = Destination {
                    address,
                    socket,
                    name: None,
                    sockets: Weak::new(),
                };
                tries.spawn_local(async move {
                    sleep(wait).await;
                    fetcher.get_from(&destination, target, None).await
                });
            }
            let mut fetched = Err(Failure::new(FailureKind::Unreachable));
            while fetched.is_err()
                && let Some(Ok(next)) = tries.join_next().await
            {
                fetched = next;
            }
            fetched
        })
        .await
    }

    async fn in_time(&self, fetch: impl Future<Output = Fetch>) -> Fetch {
        let fetched = timeout(self.time_limit, fetch).await;
        fetched.unwrap_or_else(|_| Err(Failure::new(FailureKind::ResponseTimeout)))
    }
}
