//! A request as it goes upstream.

use std::borrow::Cow;
use std::cell::RefMut;
use std::time::Duration;

use breakerbox_tower::internals::{GRPC_TIMEOUT, format_grpc_timeout, grpc_timeout};
use http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::uri::{self, Authority};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, Version};

use crate::config::{Address, Scheme};
use crate::exchange::forwarded::{self, Hop, lists_hops};
use crate::exchange::loops::{self, CDN_LOOP};
use crate::exchange::{AttemptBody, Exchange, Failure, FailureKind, Request, hop_by_hop};

/// The parts from which both the HTTP/1.1 and the HTTP/2 request are made.
pub(super) struct Outgoing<'a> {
    pub(super) request: &'a mut Request,
    /// The upstream's own name, which is sent as `Host` unless the request keeps its host.
    pub(super) host: &'a HeaderValue,
    pub(super) introduces_clients: bool,
    pub(super) exchange: &'a Exchange,
}

impl Outgoing<'_> {
    /// Calls `add` for each header, beginning with `Host`, so that HTTP/1.1 can write the head without building a
    /// map.
    ///
    /// If the only forwarding headers are the gateway's own hop, that hop is returned and is not passed to `add`.
    #[must_use]
    pub(super) fn for_each_header(
        &self,
        mut add: impl FnMut(&HeaderName, &HeaderValue),
    ) -> Option<RefMut<'_, Hop>> {
        let (request, exchange) = (&*self.request, self.exchange);
        let kept_host = request.keeps_host.then(|| request.headers.get(HOST));
        add(&HOST, kept_host.flatten().unwrap_or(self.host));
        let adds_hop = exchange.is_from_trusted_proxy || self.introduces_clients;
        let (mut has_earlier_hops, mut has_length) = (false, false);
        for (name, value) in &request.headers {
            match *name {
                HOST | TRANSFER_ENCODING => {}
                CONTENT_LENGTH => has_length = true,
                _ if adds_hop && lists_hops(name) => has_earlier_hops = true,
                _ if name == GRPC_TIMEOUT => match self.time_left() {
                    Some(left) => add(name, &format_grpc_timeout(left)),
                    // A malformed value is passed on, for the upstream to refuse.
                    None => add(name, value),
                },
                _ => add(name, value),
            }
        }
        add(
            &CDN_LOOP,
            (request.passes.as_ref()).unwrap_or(&loops::first_pass()),
        );
        // Whatever filters or `Connection` have changed, the framing must fit the body.
        let expects_body = matches!(request.method, Method::POST | Method::PUT | Method::PATCH);
        let length = request.body.length();
        if let Some(length) = length.filter(|length| *length > 0 || has_length || expects_body) {
            add(&CONTENT_LENGTH, &length.into());
        }
        let own = adds_hop.then(|| own_hop(exchange))?;
        let Cow::Owned(all) = self.all_hops(&own.headers, has_earlier_hops) else {
            return Some(own);
        };
        all.iter().for_each(|(name, value)| add(name, value));
        None
    }

    /// The request's `grpc-timeout` as filters have left it, less the time that has been spent in the gateway.
    fn time_left(&self) -> Option<Duration> {
        let timeout = grpc_timeout(&self.request.headers)?;
        Some(timeout.saturating_sub(self.exchange.started.elapsed()))
    }

    /// All forwarding headers of the request. Most requests have only the gateway's `own` hop.
    fn all_hops<'a>(&self, own: &'a HeaderMap, has_earlier_hops: bool) -> Cow<'a, HeaderMap> {
        let (request, exchange) = (&*self.request, self.exchange);
        let mut hops = Cow::Borrowed(own);
        if let Some((name, prefix)) = forwarded::prefix(exchange.target.path(), request.path()) {
            hops.to_mut().insert(name, prefix);
        }
        for name in &request.decided {
            hops.to_mut().remove(name);
        }
        if has_earlier_hops {
            // Each header is joined into one line, because many servers read only the first line.
            for name in request.headers.keys().filter(|name| lists_hops(name)) {
                let lines = request.headers.get_all(name).iter().chain(hops.get(name));
                let line = hop_by_hop::joined(lines, ",");
                hops.to_mut().insert(name, line);
            }
        }
        // Most servers read one scheme and one host. Routes from Spring's files send lists, as Spring does.
        if self.introduces_clients && exchange.is_from_trusted_proxy {
            let is_https = exchange.client_info.is_https;
            let asked_for = forwarded::scheme_host_and_port(is_https, exchange.client_host());
            for (name, value) in asked_for.filter(|(name, _)| !request.decided.contains(name)) {
                hops.to_mut().insert(name, value);
            }
        }
        hops
    }

    pub(super) fn take_body(&mut self) -> Result<AttemptBody, Box<Failure>> {
        let body = std::mem::take(&mut self.request.body).for_attempt();
        body.ok_or_else(|| {
            let mut failure = Failure::new(FailureKind::Overloaded);
            failure.message = "the request body is too large to be sent again";
            failure
        })
    }

    /// Builds the HTTP/2 request, and takes the body out of `self.request`.
    pub(super) fn for_http2(
        mut self,
        address: &Address,
    ) -> Result<http::Request<AttemptBody>, Box<Failure>> {
        let mut headers = HeaderMap::with_capacity(24);
        let mut authority = None;
        let hop = self.for_each_header(|name, value| match *name {
            HOST => authority = Authority::try_from(value.as_bytes()).ok(),
            _ => drop(headers.append(name, value.clone())),
        });
        for (name, value) in hop.iter().flat_map(|it| &it.headers) {
            headers.append(name, value.clone());
        }
        drop(hop);
        if self.exchange.is_grpc && self.time_left() == Some(Duration::ZERO) {
            return Err(Failure::request_timeout("the deadline has passed"));
        }
        let uri = Uri::builder()
            .scheme(match address.scheme {
                Scheme::Https => uri::Scheme::HTTPS,
                Scheme::Http | Scheme::H2c => uri::Scheme::HTTP,
            })
            .authority(authority.ok_or_else(|| Failure::bad_request("the host is malformed"))?)
            .path_and_query(self.request.target.clone())
            .build()
            .map_err(|_| Failure::bad_request("the URL is malformed"))?;
        let mut outgoing = http::Request::new(self.take_body()?);
        *outgoing.method_mut() = self.request.method.clone();
        *outgoing.uri_mut() = uri;
        *outgoing.version_mut() = Version::HTTP_2;
        *outgoing.headers_mut() = headers;
        Ok(outgoing)
    }
}

/// The gateway's own hop. It is cached on the client's connection, whose requests are usually all for one host.
fn own_hop(exchange: &Exchange) -> RefMut<'_, Hop> {
    let client = &exchange.client;
    RefMut::map(client.hop.borrow_mut(), |kept| {
        kept.take_if(|hop| Some(&hop.host) != exchange.host.as_ref());
        &mut **kept
            .get_or_insert_with(|| Hop::new(client.address, client.is_tls, exchange.host()).into())
    })
}
