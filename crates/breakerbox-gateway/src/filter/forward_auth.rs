//! `ForwardAuth` asks another service whether a request may pass.

use std::sync::Arc;
use std::time::Duration;

use breakerbox::Timeout;
use breakerbox_tower::HttpClassifier;
use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, RANGE, RETRY_AFTER, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::prelude::*;
use crate::config::web::{self, identity_header_name, split_port};
use crate::config::{Address, Url};
use crate::exchange::hop_by_hop::{remove_where, set_all};
use crate::exchange::{Admitted, Exchange, ReplyBody, forwarded, path, within_timeout};
use crate::judge::Judge;
use crate::upstream::fetch::{Fetch, read_whole};
use crate::upstream::{Options, Service};

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
struct AuthSpec {
    url: Url,
    /// The headers of the auth service's 2xx reply that go to the upstream, and those that go to the client.
    for_upstream: Vec<HeaderName>,
    for_client: Vec<HeaderName>,
    /// The time limit for the auth service's whole reply.
    timeout: Duration,
    /// A key of [`Config::breakers`](breakerbox_config::Config::breakers).
    breaker: String,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("ForwardAuth", &["uri", "responseHeaders"], read)];

fn read(args: &Definition<'_>, reader: &mut Reader<'_>) -> Option<Filter> {
    let headers = args.restricting_list("responseHeaders");
    let (name, timeout) = (args.value("name"), args.duration("timeout", web::timeout));
    let url = args.required("uri")?.parse(Url::parse)?;
    let breaker = match name {
        Some(name) => name.text().to_owned(),
        None => format!("auth@{}:{}", url.address.authority.host(), url.address.port),
    };
    reader.declare_breaker(&breaker, &args.node, |it| it.own_breaker());
    let names = headers?
        .into_iter()
        .filter_map(|it| it.parse(identity_header_name));
    let (for_client, for_upstream): (Vec<_>, _) =
        names.partition(|name| FOR_CLIENTS.contains(&name.as_str()));
    let role = Role::Authorizes(for_upstream.clone());
    let spec = AuthSpec {
        url,
        for_upstream,
        for_client,
        timeout: timeout.unwrap_or(TIMEOUT),
        breaker,
    };
    Some(Filter::wrap(role, spec))
}

impl WrapSpec for AuthSpec {
    fn describe(&self) -> Fields {
        fields![
            "uri": Field::text(&self.url),
            "timeout_ms": self.timeout,
            "breaker": &*self.breaker,
            "for_upstream": Field::list(&self.for_upstream),
            "for_client": Field::list(&self.for_client),
        ]
    }

    fn server(&self) -> Option<&Address> {
        Some(&self.url.address)
    }

    fn start(&self, route: &mut StartingRoute<'_, '_>) -> Box<dyn Wrap> {
        let (name, handover) = (&*self.breaker, &mut *route.handover);
        let cluster = handover.clusters[&self.url.address.to_string()];
        let filter = ForwardAuth {
            spec: self.clone(),
            service: Service::new(cluster, Options::for_own_requests(route.timeouts.connect)),
            judge: handover.judge(("auth results", name), Some(name), false),
            timeout: handover.timeout(name, Some(self.timeout)),
            classifier: HttpClassifier::new(),
        };
        route.policies.judges.push(Arc::clone(&filter.judge));
        route.policies.timeouts.extend(filter.timeout.clone());
        Box::new(filter)
    }
}

/// These headers only make sense in a reply. For example, an auth service renews a session with a cookie.
const FOR_CLIENTS: [&str; 4] = [
    "set-cookie",
    "authentication-info",
    "www-authenticate",
    "clear-site-data",
];
/// A longer body from the auth service is left out of the reply.
const MAX_BODY_BYTES: usize = 256 << 10;

/// The header names that Traefik uses, and the names that are usual with nginx.
const METHOD: [&str; 2] = ["x-forwarded-method", "x-original-method"];
const URI: [&str; 2] = ["x-forwarded-uri", "x-original-uri"];

struct ForwardAuth {
    spec: AuthSpec,
    service: Service,
    judge: Arc<Judge>,
    timeout: Option<Timeout>,
    classifier: HttpClassifier,
}

impl Wrap for ForwardAuth {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> AnswerFuture<'a> {
        Box::pin(self.run(request, next))
    }
}

impl ForwardAuth {
    async fn run(&self, mut request: Box<Request>, next: Next<'_>) -> Answer {
        let exchange = next.context.exchange;
        let asked = Box::pin(self.ask(&request, next.context));
        let asked = exchange.authorizing.count(asked).await;
        let (head, body) = asked.map_err(|cause| unavailable(&cause))?.into_parts();
        if !head.status.is_success() || exchange.has_client_left.get() {
            return Err(refusal(&self.spec.breaker, head.status, head.headers, body));
        }
        let replaced = self.replace(&mut request.headers, &head.headers);
        (exchange.replaced.borrow_mut()).push((self.spec.url.clone(), replaced));
        let names = self.spec.for_upstream.iter();
        (request.decided).extend(names.filter(|it| forwarded::is_forwarding(it)).cloned());
        let mut answer = next.run(request).await;
        let headers = headers_of(&mut answer);
        for name in &self.spec.for_client {
            // The upstream's values come last, so that its logout wins over a renewal.
            let renewed = head.headers.get_all(name);
            let both = renewed.iter().chain(headers.get_all(name));
            set_all(headers, name, both.cloned().collect());
        }
        answer
    }

    /// Copies the `for_upstream` headers from `source` to `headers`, and returns their old values.
    fn replace(&self, headers: &mut HeaderMap, source: &HeaderMap) -> HeaderMap {
        let mut replaced = HeaderMap::new();
        for name in &self.spec.for_upstream {
            let values = |map: &HeaderMap| map.get_all(name).iter().cloned().collect();
            set_all(&mut replaced, name, values(headers));
            set_all(headers, name, values(source));
        }
        replaced
    }

    async fn ask(&self, request: &Request, context: &Context<'_>) -> Fetch {
        let exchange = Exchange::for_own_request(Some(&context.exchange.client_info));
        let mut asked = exchange.to_judge();
        asked.target = self.spec.url.target.path();
        let call = self.judge.admit(&asked, None);
        let mut admitted = Admitted::new(
            call.map_err(Failure::circuit_open)?,
            &self.classifier,
            &exchange,
        );
        let mut question = Request::get(
            self.spec.url.target.clone(),
            self.auth_headers(request, context),
            &exchange,
        );
        question.passes.clone_from(&request.passes);
        let mut body = None;
        let call = async {
            let answer = self.service.send(question, context.pools, &exchange).await;
            let reply = read_whole(answer, MAX_BODY_BYTES).await?;
            Ok(reply.map(|whole| {
                body = whole;
                ReplyBody::default()
            }))
        };
        let (timeout, kind) = (self.timeout.as_ref(), FailureKind::ResponseTimeout);
        let mut answer = within_timeout(&exchange, timeout, kind, call).await;
        admitted.settle(&mut answer, false);
        if let Err(failure) = &mut answer {
            let cause = failure.detail.take().map(|it| format!(": {it}"));
            failure.detail = Some(format!(
                "ForwardAuth {}{}",
                self.spec.url,
                cause.unwrap_or_default()
            ));
        }
        context.log_failure(&mut answer);
        Ok(answer?.map(|_| body))
    }

    /// The headers for the auth service: the request's own, plus the client's address and what it asked for.
    fn auth_headers(&self, request: &Request, context: &Context<'_>) -> HeaderMap {
        let (exchange, mut headers) = (context.exchange, request.headers.clone());
        // A fallback's route may ask the same service again, which must not see the headers from
        // its first answer.
        let replaced = exchange.replaced.borrow();
        if let Some((_, sent)) = replaced.iter().find(|(url, _)| *url == self.spec.url) {
            self.replace(&mut headers, sent);
        }
        // Even a trusted proxy passes on forwarding headers that a client has made up.
        let is_set_by_filter = |name: &HeaderName| {
            request.decided.contains(name) && request.headers.get_all(name).iter().count() == 1
        };
        // The auth service would apply these headers to its own resource.
        let is_about_resource = |name: &HeaderName| {
            [CONNECTION, CONTENT_LENGTH, RANGE, UPGRADE].contains(name)
                || name.as_str().starts_with("if-")
        };
        remove_where(&mut headers, |name| {
            is_about_resource(name) || (forwarded::is_forwarding(name) && !is_set_by_filter(name))
        });
        let client = forwarded::value(&exchange.client_info.address.to_string());
        let address = [forwarded::FOR, forwarded::REAL_IP].map(|name| (name, client.clone()));
        let asked_for = forwarded::scheme_host_and_port(
            exchange.client_info.is_https,
            host_to_authorize(context),
        );
        for (name, value) in asked_for.chain(address) {
            headers.entry(name).or_insert(value);
        }
        let mut uri = path::as_matched(exchange.target.path());
        uri.extend(exchange.target.query().into_iter().flat_map(|it| ["?", it]));
        for (names, value) in [(METHOD, exchange.method.as_str()), (URI, &uri)] {
            let value =
                HeaderValue::from_bytes(value.as_bytes()).expect("it came in a request's head");
            for name in names {
                headers.insert(name, value.clone());
            }
        }
        headers
    }
}

/// If `Host` decides what is served, the auth service must be asked about that same host.
fn host_to_authorize<'a>(context: &'a Context<'_>) -> &'a str {
    let (host, client_host) = (context.exchange.host(), context.exchange.client_host());
    let mut routes = std::iter::successors(Some(context), |it| it.earlier);
    let is_same_name = split_port(host)
        .0
        .eq_ignore_ascii_case(split_port(client_host).0);
    match !is_same_name && routes.any(|it| it.chain.depends_on_host) {
        true => host,
        false => client_host,
    }
}

/// Wraps the auth service's reply as a refusal, which no fallback replaces and no breaker counts.
fn refusal(
    breaker: &str,
    status: StatusCode,
    mut headers: HeaderMap,
    body: Option<Bytes>,
) -> Box<Failure> {
    let mut failure = match status.is_server_error() {
        true => Failure::new(FailureKind::AuthUnavailable),
        false => Failure::saying(
            FailureKind::Unauthorized,
            status,
            "the request is not authorized",
        )
        .by(breaker),
    };
    failure.status = status;
    headers.remove(CONTENT_LENGTH);
    if body.is_none() {
        headers.remove(CONTENT_ENCODING);
    }
    (failure.headers, failure.body) = (headers, Some(body.unwrap_or_default()));
    // Later filters are meant for the upstream's replies, and could break the service's login.
    failure.is_edited = true;
    failure
}

fn unavailable(cause: &Failure) -> Box<Failure> {
    let mut failure = Failure::new(FailureKind::AuthUnavailable);
    if let Some(wait) = cause.headers.get(RETRY_AFTER) {
        failure.headers.insert(RETRY_AFTER, wait.clone());
    }
    failure
}
