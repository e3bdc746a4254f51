//! What the filters, the attempts and the bodies of one request share.

use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::net::Ipv4Addr;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use breakerbox::internals::deadline_margin;
use breakerbox_tower::internals::{ReplayBudget, grpc_timeout, is_grpc};
use http::header::HOST;
use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Version};
use tokio::time::Instant;

use super::attempts::Attempts;
use super::claims::Claims;
use super::client::Client;
use super::client_info::{ClientInfo, is_trusted, network_of};
use super::failure::Failure;
use super::request_id::RequestId;
use super::upload::Upload;
use crate::config::{Limits, TrustedProxies, Url};
use crate::ending::FailureKind::{self, AuthUnavailable};
use crate::judge;

/// The limits on clients, and the proxies whose forwarding headers are trusted.
#[derive(Clone)]
pub(crate) struct ClientRules {
    pub(crate) limits: Limits,
    pub(crate) trusted_proxies: TrustedProxies,
    pub(crate) replay_budget: ReplayBudget,
}

impl ClientRules {
    pub(crate) fn new(limits: Limits, trusted_proxies: TrustedProxies) -> Self {
        Self {
            replay_budget: ReplayBudget::new(limits.replay_total),
            limits,
            trusted_proxies,
        }
    }
}

pub(crate) struct Exchange {
    pub(crate) id: RequestId,
    pub(crate) client: Rc<Client>,
    /// The rules at the request's start. A reload does not change them for this request.
    pub(crate) rules: Rc<ClientRules>,
    pub(crate) started: Instant,
    pub(crate) method: Method,
    pub(crate) version: Version,
    /// The path and query as the client sent them.
    pub(crate) target: PathAndQuery,
    pub(crate) host: Option<HeaderValue>,
    pub(crate) is_from_trusted_proxy: bool,
    pub(crate) client_info: ClientInfo,
    /// The claims of the request's token, once the token has been verified.
    pub(crate) claims: OnceCell<Claims>,
    pub(crate) is_grpc: bool,
    /// The client's `grpc-timeout`, which counts from `started`.
    pub(crate) deadline: Option<Duration>,
    pub(crate) upload: Upload,
    /// The number of the route that matched.
    pub(crate) route: Cell<Option<usize>>,
    /// This is `None` unless the request is logged or traced.
    pub(crate) attempts: Option<Box<Attempts>>,
    /// How long the client waited for the reply's head.
    pub(crate) waited: Cell<Duration>,
    /// The keys of the instances that a balancer has sent the request to.
    pub(crate) tried: RefCell<Vec<u64>>,
    pub(crate) has_client_left: Cell<bool>,
    /// How many breakers want to learn how the call ends even if the client leaves.
    pub(crate) waiting_breakers: Cell<u32>,
    pub(crate) has_time_limit: Cell<bool>,
    queued: Waits,
    /// The kind and name of the last bulkhead in whose queue the request waited.
    queue: Cell<Option<Box<(FailureKind, String)>>>,
    /// The waits for the auth service of a `ForwardAuth` filter.
    pub(crate) authorizing: Waits,
    /// For each auth service that has replaced headers, the original values of those headers.
    pub(crate) replaced: RefCell<Vec<(Url, HeaderMap)>>,
    /// The failure of a call that has timed out. It is set only while that call is being dropped.
    pub(super) timeout: RefCell<Option<Box<Failure>>>,
}

impl Exchange {
    pub(crate) fn new(
        client: &Rc<Client>,
        rules: &Rc<ClientRules>,
        head: &Parts,
        attempts: Option<Box<Attempts>>,
    ) -> Rc<Self> {
        let peer = client.address.ip();
        let is_from_trusted_proxy = is_trusted(&rules.trusted_proxies, peer);
        let is_grpc = head.version == Version::HTTP_2 && is_grpc(&head.headers);
        let (host, mut client_info) = (host(head), ClientInfo::of_peer(peer, client.is_tls));
        if is_from_trusted_proxy {
            client_info =
                client_info.behind_proxies(&head.headers, host.as_ref(), &rules.trusted_proxies);
        }
        let target = head.uri.path_and_query().cloned();
        client.begin_request();
        Rc::new(Self {
            id: RequestId::of(&head.headers),
            client: Rc::clone(client),
            started: Instant::now(),
            method: head.method.clone(),
            version: head.version,
            target: target.unwrap_or(PathAndQuery::from_static("/")),
            host,
            is_from_trusted_proxy,
            client_info,
            claims: OnceCell::new(),
            is_grpc,
            deadline: grpc_timeout(&head.headers),
            rules: Rc::clone(rules),
            upload: Upload::default(),
            route: Cell::new(None),
            attempts,
            waited: Cell::default(),
            tried: RefCell::default(),
            has_client_left: Cell::new(false),
            waiting_breakers: Cell::new(0),
            has_time_limit: Cell::new(false),
            queued: Waits::default(),
            queue: Cell::new(None),
            authorizing: Waits::default(),
            replaced: RefCell::default(),
            timeout: RefCell::default(),
        })
    }

    /// Makes the exchange for a request that the gateway itself sends, perhaps on a client's behalf.
    pub(crate) fn for_own_request(client: Option<&ClientInfo>) -> Rc<Self> {
        let (head, ()) = http::Request::new(()).into_parts();
        let nobody = Client::new(0, (Ipv4Addr::UNSPECIFIED, 0).into(), false);
        let rules = ClientRules::new(Limits::default(), TrustedProxies::default());
        let mut own = Self::new(&nobody, &Rc::new(rules), &head, None);
        if let Some(client) = client {
            Rc::get_mut(&mut own).expect("it is new").client_info = client.clone();
        }
        own
    }

    /// The request's `Host`; empty if it has none.
    pub(crate) fn host(&self) -> &str {
        (self.host.as_ref().and_then(|it| it.to_str().ok())).unwrap_or_default()
    }

    /// The host that the client asked for, which a trusted proxy may have changed since.
    pub(crate) fn client_host(&self) -> &str {
        let forwarded = self.client_info.forwarded_host.as_ref();
        (forwarded.and_then(|it| it.to_str().ok())).unwrap_or(self.host())
    }

    pub(crate) fn to_judge(&self) -> judge::JudgedRequest<'_> {
        judge::JudgedRequest {
            client: network_of(self.client_info.address),
            method: self.method.as_str(),
            target: self.target.as_str(),
            is_grpc: self.is_grpc,
        }
    }

    /// How the call has failed, if the call is being dropped because a time limit has passed.
    pub(crate) fn timeout_kind(&self) -> Option<FailureKind> {
        self.timeout.borrow().as_ref().map(|failure| failure.kind)
    }

    /// Whether the client sends its body so slowly that the upstream may have given up on it.
    pub(super) fn is_held_up(&self) -> bool {
        self.upload.holds_up(self.is_grpc)
    }

    /// Whether the request is in a queue or is being authorized, for which no upstream is to blame.
    pub(super) fn waits_for_gateway(&self) -> bool {
        self.queued.any() || self.authorizing.any()
    }

    /// Whether the client's deadline has passed or nearly passed. A server may round a deadline down, or stop early
    /// to leave time for its answer.
    pub(crate) fn is_past_deadline(&self) -> bool {
        (self.deadline)
            .is_some_and(|given| self.started.elapsed() + deadline_margin(given) >= given)
    }

    /// Drops a call that has timed out, and lets the breakers inside the call judge the failure. The failure is of
    /// `kind`, unless the request was waiting for the client or for the gateway.
    pub(super) fn time_out(&self, kind: FailureKind, drop_call: impl FnOnce()) -> Box<Failure> {
        self.upload.blame_if_silent();
        let excuse = self.upload.failure();
        let excuse = excuse.or_else(|| {
            self.authorizing
                .any()
                .then(|| Failure::new(AuthUnavailable))
        });
        let excuse = excuse.or_else(|| self.refusal_by_queue());
        let failure = excuse.unwrap_or_else(|| Failure::new(kind));
        self.timeout.replace(Some(failure));
        drop_call();
        self.timeout.take().expect("each breaker gives it back")
    }

    /// Awaits a slot of the bulkhead `name`, and records that no upstream is to blame for this wait.
    pub(crate) async fn in_queue<T>(
        &self,
        kind: FailureKind,
        name: &str,
        wait: impl Future<Output = T>,
    ) -> T {
        let mut wait = pin!(wait);
        let noted = poll_fn(|cx| {
            let polled = wait.as_mut().poll(cx);
            if polled.is_pending() {
                self.queue.set(Some(Box::new((kind, name.into()))));
            }
            polled
        });
        self.queued.count(noted).await
    }

    /// A request that times out or loses its client in a bulkhead's queue counts as refused by that bulkhead.
    pub(crate) fn refusal_by_queue(&self) -> Option<Box<Failure>> {
        let queue = self.queue.take();
        let refusal = (queue.as_deref().filter(|_| self.queued.any()))
            .map(|(kind, name)| Failure::new(*kind).by(name));
        self.queue.set(queue);
        refusal
    }
}

/// How many of a request's attempts are in one kind of wait.
#[derive(Default)]
pub(crate) struct Waits(Cell<u32>);

impl Waits {
    pub(crate) fn any(&self) -> bool {
        self.0.get() > 0
    }

    pub(crate) async fn count<T>(&self, wait: impl Future<Output = T>) -> T {
        struct Counted<'a>(&'a Cell<u32>);

        impl Drop for Counted<'_> {
            fn drop(&mut self) {
                self.0.update(|waits| waits - 1);
            }
        }

        self.0.update(|waits| waits + 1);
        let _counted = Counted(&self.0);
        wait.await
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.client.end_request();
    }
}

/// The host that a request is for. It is empty for an HTTP/1.0 request without a host, and `None` if the host is
/// otherwise missing, repeated or malformed.
fn host(head: &Parts) -> Option<HeaderValue> {
    let mut lines = head.headers.get_all(HOST).iter();
    let host = match (head.uri.authority(), lines.next(), lines.next()) {
        (_, _, Some(_)) => return None,
        (Some(authority), ..) => HeaderValue::from_str(authority.as_str()).ok()?,
        (None, Some(line), _) => line.clone(),
        (None, None, _) => {
            return (head.version == Version::HTTP_10).then(|| HeaderValue::from_static(""));
        }
    };
    // This is stricter than RFC 3986, so that a host cannot add an item to a forwarding header.
    let is_plain = |byte: &u8| {
        byte.is_ascii_alphanumeric()
            || matches!(byte, b'-' | b'.' | b'_' | b'~' | b':' | b'[' | b']')
    };
    (!host.is_empty() && host.as_bytes().iter().all(is_plain)).then_some(host)
}
