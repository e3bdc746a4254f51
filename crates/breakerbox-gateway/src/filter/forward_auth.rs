//! `ForwardAuth` asks another service whether a request may pass.

use std::sync::Arc;
use std::time::Duration;

use breakerbox::internals::describe::{Field, Fields};
use breakerbox::{Breaker, ConfigError, Timeout, fields};
use breakerbox_config::dialect::check_name;
use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, RANGE, RETRY_AFTER, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};

use super::chain::{Context, Next, Running, Wrap, timeout};
use super::definition::{Access, Filter, Preparation, Role, WrapSpec};
use super::handover::Handover;
use super::reader::{Reader, Syntax};
use crate::config::Url;
use crate::config::args::Args;
use crate::config::web::{self, identity_header_name};
use crate::exchange::hop_by_hop::remove_where;
use crate::exchange::{
    Admitted, Answer, Exchange, Failure, FailureKind, Reply, ReplyBody, Request, RequestBody,
    Statuses, Witnesses, forwarded, path, within_timeout,
};
use crate::metrics::RoutePolicies;
use crate::upstream::Service;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
struct Spec {
    url: Url,
    /// The headers of a 2xx that go on to the upstream.
    response_headers: Vec<HeaderName>,
    /// For the whole reply.
    timeout: Duration,
    /// A key of [`Config::breakers`](breakerbox_config::Config::breakers).
    breaker: String,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("ForwardAuth", &["uri", "responseHeaders"], read)];

fn read(args: &Args<'_, '_>, reader: &mut Reader<'_, '_>) -> Option<Filter> {
    let headers = args.restricting_list("responseHeaders");
    let (name, timeout) = (args.value("name"), args.parse("timeout", web::timeout));
    let url = args.required("uri")?.parse(Url::parse)?;
    let breaker = match name {
        Some(name) => name.text().to_owned(),
        None => format!("auth@{}:{}", url.address.authority.host(), url.address.port),
    };
    let (dialects, timeout) = (&mut *reader.dialects, timeout.unwrap_or(TIMEOUT));
    if !dialects.breakers.contains_key(&breaker) {
        check_name(&breaker, args.node());
        let config = dialects.own_breaker();
        dialects.breakers.insert(breaker.clone(), config);
    }
    let response_headers = Vec::from_iter(
        headers?
            .iter()
            .filter_map(|it| it.parse(identity_header_name)),
    );
    let access = Access::new(Role::Admits, response_headers.clone());
    Some(Filter::wrap(
        access,
        Spec {
            url,
            response_headers,
            timeout,
            breaker,
        },
    ))
}

impl WrapSpec for Spec {
    fn describe(&self) -> Fields {
        fields![
            "uri": Field::text(&self.url),
            "timeout_ms": self.timeout,
            "breaker": &*self.breaker,
            "response_headers": Field::list(&self.response_headers),
        ]
    }

    fn prepare(&self, route: &mut Preparation<'_>) -> Result<Box<dyn Wrap>, ConfigError> {
        Ok(Box::new(ForwardAuth {
            spec: self.clone(),
            service: (route.service_at)(&self.url.address),
            breaker: route.registry.get(&self.breaker),
            timeout: timeout(Some(self.timeout)),
            statuses: Statuses::default(),
            witnesses: Arc::default(),
        }))
    }
}

/// A longer body is left out of the reply.
const MAX_BODY_BYTES: usize = 256 << 10;

/// Traefik's names, and those that are usual with nginx.
const METHOD: [&str; 2] = ["x-forwarded-method", "x-original-method"];
const URI: [&str; 2] = ["x-forwarded-uri", "x-original-uri"];

struct ForwardAuth {
    spec: Spec,
    service: Service,
    breaker: Breaker,
    timeout: Option<Timeout>,
    statuses: Statuses,
    witnesses: Arc<Witnesses>,
}

impl Wrap for ForwardAuth {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> Running<'a> {
        Box::pin(self.run(request, next))
    }

    fn commit(&mut self, _: &str, handover: &mut Handover<'_>) {
        self.breaker = handover.registry.get(&self.spec.breaker);
        handover.keep(("clients", &self.spec.breaker), &mut self.witnesses);
        if let Some(timeout) = &mut self.timeout {
            handover.keep_totals(&self.spec.breaker, timeout);
        }
    }

    fn list_policies(&self, policies: &mut RoutePolicies) {
        policies.timeouts.extend(self.timeout.clone());
    }
}

impl ForwardAuth {
    async fn run(&self, mut request: Box<Request>, next: Next<'_>) -> Answer {
        let exchange = next.context.exchange;
        let asked = Box::pin(self.ask(&request, next.context));
        let asked = exchange.authorizing.count(asked).await;
        let (reply, body) = asked.map_err(|cause| unavailable(&cause))?;
        let (head, _) = reply.into_parts();
        if !head.status.is_success() || exchange.has_client_left.get() {
            return Err(refusal(head.status, head.headers, body));
        }
        let replaced = self.replace(&mut request.headers, &head.headers);
        (exchange.replaced.borrow_mut()).push((self.spec.url.clone(), replaced));
        let names = self.spec.response_headers.iter();
        (request.decided).extend(names.filter(|it| forwarded::is_forwarding(it)).cloned());
        next.run(request).await
    }

    /// Makes the headers that are passed on those of `source`, and returns what they were.
    fn replace(&self, headers: &mut HeaderMap, source: &HeaderMap) -> HeaderMap {
        let mut replaced = HeaderMap::new();
        for name in &self.spec.response_headers {
            replaced.extend(
                headers
                    .get_all(name)
                    .iter()
                    .map(|it| (name.clone(), it.clone())),
            );
            headers.remove(name);
            headers.extend(
                source
                    .get_all(name)
                    .iter()
                    .map(|it| (name.clone(), it.clone())),
            );
        }
        replaced
    }

    /// The service's reply, and apart from that its body, unless it is too long.
    async fn ask(
        &self,
        request: &Request,
        context: &Context<'_>,
    ) -> Result<(Reply, Option<Bytes>), Box<Failure>> {
        let exchange = context.exchange.for_own_call();
        let admitted = Admitted::new(None, Some(&self.breaker), &self.witnesses, &exchange)?;
        let mut body = None;
        let call = async {
            let question = self.question(request, context.exchange);
            let mut reply = (self.service.send(question, context.pools, &exchange)).await?;
            let sent: ReplyBody = std::mem::take(reply.body_mut());
            body = match Limited::new(sent, MAX_BODY_BYTES).collect().await {
                Ok(whole) => Some(whole.to_bytes()),
                Err(error) if error.is::<LengthLimitError>() => None,
                Err(error) => return Err(Failure::caused_by(FailureKind::Reset, &*error)),
            };
            Ok(reply)
        };
        let (timeout, kind) = (self.timeout.as_ref(), FailureKind::ResponseTimeout);
        let mut answer = within_timeout(&exchange, timeout, kind, call).await;
        admitted.judge(&self.statuses, &mut answer);
        if let Err(failure) = &mut answer {
            let cause = failure.detail.take().map(|it| format!(": {it}"));
            failure.detail = Some(format!(
                "ForwardAuth {}{}",
                self.spec.url,
                cause.unwrap_or_default()
            ));
        }
        context.log_failure(&mut answer);
        Ok((answer?, body))
    }

    /// A `GET` with the request's headers, and with others that tell what the client asks for.
    fn question(&self, request: &Request, exchange: &Exchange) -> Box<Request> {
        let mut question = Box::new(request.clone());
        (question.method, question.target) = (Method::GET, self.spec.url.target.clone());
        question.body = RequestBody::default();
        (question.keeps_host, question.is_websocket) = (false, false);
        // On a fallback's route it is asked again, and is not to be shown its own answer.
        let replaced = exchange.replaced.borrow();
        if let Some((_, sent)) = replaced.iter().find(|(url, _)| *url == self.spec.url) {
            self.replace(&mut question.headers, sent);
        }
        forwarded::tell_of_client_alone(&mut question.headers, &mut question.decided, exchange);
        // These would be read as being about the service's own resource.
        remove_where(&mut question.headers, |name| {
            [CONNECTION, CONTENT_LENGTH, RANGE, UPGRADE].contains(name)
                || name.as_str().starts_with("if-")
                || name.as_str().replace('_', "-").starts_with("x-original-")
        });
        let mut uri = path::as_matched(exchange.target.path());
        uri.extend(exchange.target.query().into_iter().flat_map(|it| ["?", it]));
        for (names, value) in [(METHOD, exchange.method.as_str()), (URI, &uri)] {
            let value =
                HeaderValue::from_bytes(value.as_bytes()).expect("it came in a request's head");
            for name in names {
                (question.headers).insert(HeaderName::from_static(name), value.clone());
            }
        }
        question
    }
}

/// The service's own reply, in a form that no fallback replaces and no breaker counts.
fn refusal(status: StatusCode, mut headers: HeaderMap, body: Option<Bytes>) -> Box<Failure> {
    let mut failure = Failure::refused(status, "the request is not authorized");
    headers.remove(CONTENT_LENGTH);
    if body.is_none() {
        headers.remove(CONTENT_ENCODING);
    }
    (failure.headers, failure.body) = (headers, Some(body.unwrap_or_default()));
    failure
}

fn unavailable(cause: &Failure) -> Box<Failure> {
    let mut failure = Failure::unauthorized_for_now();
    (failure.headers).extend(
        cause
            .headers
            .get(RETRY_AFTER)
            .map(|it| (RETRY_AFTER, it.clone())),
    );
    failure
}
