//! OpenTelemetry spans, as a collector decodes them.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use http_body_util::BodyExt;
use hyper::{HeaderMap, Request, Response};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, Span};
use prost::Message;
use tokio_rustls::TlsAcceptor;

use crate::support::http2::{body, client, run, serve, stream};
use crate::support::{Gateway, Refusing, Upstream, command, reply, route, wait_until};
use crate::tls::Identity;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00f067aa0ba902b7";
const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

/// With its request's `x-key`.
type Batch = (ResourceSpans, Option<String>);

struct Collector {
    address: SocketAddr,
    batches: Arc<Mutex<Vec<Batch>>>,
}

impl Collector {
    fn new(tls: Option<TlsAcceptor>) -> Self {
        let batches = Arc::<Mutex<Vec<_>>>::default();
        let sink = Arc::clone(&batches);
        let address = serve(tls, move |request| {
            let sink = Arc::clone(&sink);
            async move {
                assert_eq!(request.uri(), "/v1/traces");
                assert_eq!(request.headers()["content-type"], "application/x-protobuf");
                let key = request
                    .headers()
                    .get("x-key")
                    .map(|it| it.to_str().unwrap().to_owned());
                let bytes = request.collect().await.unwrap().to_bytes();
                let batches = ExportTraceServiceRequest::decode(bytes)
                    .unwrap()
                    .resource_spans;
                sink.lock()
                    .unwrap()
                    .extend(batches.into_iter().map(|it| (it, key.clone())));
                Response::new(body(""))
            }
        });
        Self { address, batches }
    }

    fn gateway(&self, variables: &[(&str, &str)], yaml: String) -> Gateway {
        let endpoint = format!("http://{}", self.address);
        start(&[&[(ENDPOINT, &*endpoint)], variables].concat(), yaml)
    }

    /// Stops the gateway, which sends what it has left. The spans are in the order of their starts.
    fn spans(&self, mut gateway: Gateway) -> Vec<Span> {
        gateway.signal("TERM");
        assert!(gateway.wait_for_exit().success());
        let batches = self.batches.lock().unwrap();
        let scopes = batches.iter().flat_map(|it| &it.0.scope_spans);
        let mut spans = Vec::from_iter(scopes.flat_map(|it| it.spans.clone()));
        spans.sort_by_key(|it| it.start_time_unix_nano);
        spans
    }

    fn service_name(&self) -> String {
        let resource = self.batches.lock().unwrap()[0].0.resource.clone();
        value(&resource.unwrap().attributes, "service.name")
    }
}

fn start(variables: &[(&str, &str)], yaml: String) -> Gateway {
    let mut command = command();
    command.envs(variables.iter().copied());
    Gateway::start_by(command, yaml)
}

/// Empty if there is no such attribute.
fn value(attributes: &[KeyValue], key: &str) -> String {
    let found = attributes.iter().find(|it| it.key == key);
    match found.and_then(|it| it.value.clone()?.value) {
        Some(any_value::Value::StringValue(text)) => text,
        Some(any_value::Value::IntValue(number)) => number.to_string(),
        Some(other) => format!("{other:?}"),
        None => String::new(),
    }
}

#[track_caller]
fn expect(attributes: &[KeyValue], expected: &[(&str, &str)]) {
    for (key, expected) in expected {
        assert_eq!(value(attributes, key), *expected, "{key}");
    }
}

fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn is_error(span: &Span) -> bool {
    span.status
        .as_ref()
        .is_some_and(|it| it.code() == StatusCode::Error)
}

#[test]
fn a_retried_request_continues_its_trace_with_a_span_for_each_attempt() {
    let upstream = Upstream::new(|_, number, wire| {
        _ = wire.write(reply(if number == 0 { 503 } else { 200 }, ""))
    });
    let collector = Collector::new(None);
    let gateway = collector.gateway(&[], route(&upstream, "Retry=1, PrefixPath=/v1"));
    let parent = format!("traceparent: 00-{TRACE}-{PARENT}-01");
    let headers = [&*parent, "tracestate: a=b", "user-agent: test"];
    assert_eq!(gateway.ask("GET /a?key=hunter2", &headers).status(), 200);

    let spans = collector.spans(gateway);
    let [request, first, second] = &spans[..] else {
        panic!("{spans:?}");
    };
    assert!(!format!("{spans:?}").contains("hunter2"));
    assert_eq!(collector.service_name(), "breakerbox");
    assert_eq!(
        (&*request.name, request.kind()),
        ("GET r", SpanKind::Server)
    );
    assert_eq!(
        [hex(&request.trace_id), hex(&request.parent_span_id)],
        [TRACE, PARENT]
    );
    expect(
        &request.attributes,
        &[
            ("http.request.method", "GET"),
            ("url.path", "/a"),
            ("url.scheme", "http"),
            ("http.route", "r"),
            ("http.response.status_code", "200"),
            ("client.address", "127.0.0.1"),
            ("user_agent.original", "test"),
            ("network.protocol.version", "1.1"),
            ("breakerbox.outcome", "served"),
        ],
    );
    assert_eq!(
        Vec::from_iter(request.events.iter().map(|it| &it.name)),
        ["retry"]
    );
    expect(
        &request.events[0].attributes,
        &[("breakerbox.after", "503")],
    );
    let url = format!("{upstream}/v1/a");
    for ((span, sent), (status, resends)) in [first, second]
        .iter()
        .zip(upstream.requests())
        .zip([("503", ""), ("200", "1")])
    {
        assert_eq!(
            (span.kind(), &span.parent_span_id),
            (SpanKind::Client, &request.span_id)
        );
        assert_eq!(
            sent.all("traceparent"),
            [format!("00-{TRACE}-{}-01", hex(&span.span_id))]
        );
        assert_eq!(sent.all("tracestate"), ["a=b"]);
        expect(
            &span.attributes,
            &[
                ("url.full", &url),
                ("http.response.status_code", status),
                ("http.request.resend_count", resends),
            ],
        );
        assert!(span.end_time_unix_nano <= request.end_time_unix_nano);
    }
    assert_eq!([request, first, second].map(is_error), [false, true, false]);
}

#[test]
fn a_timeout_is_an_error_and_a_refusal_is_an_event() {
    let (upstream, collector) = (Upstream::hanging(), Collector::new(None));
    let yaml = route(&upstream, "CircuitBreaker=b") + "  metadata.response-timeout: 300\n";
    let gateway = collector.gateway(&[], yaml + "breakerbox.access-log: true");
    assert_eq!(gateway.get("/").status(), 504);
    gateway.steer("b", "FORCE_OPEN");
    assert_eq!(
        gateway
            .ask(&format!("BREW /{}", "a".repeat(5_000)), &[])
            .status(),
        503
    );
    let logged = gateway.wait_for_log("request", 1);

    let spans = collector.spans(gateway);
    let [timed_out, attempt, refused] = &spans[..] else {
        panic!("{spans:?}");
    };
    assert!(spans.iter().all(is_error) && timed_out.parent_span_id.is_empty());
    assert_eq!(logged["trace_id"], hex(&timed_out.trace_id));
    expect(&attempt.attributes, &[("error.type", "timeout")]);
    expect(
        &refused.attributes,
        &[("error.type", "breaker"), ("http.request.method", "_OTHER")],
    );
    assert_eq!(value(&refused.attributes, "url.path").len(), 512);
    assert_eq!(
        [&refused.name, &refused.events[0].name],
        ["HTTP r", "refused"]
    );
    expect(
        &refused.events[0].attributes,
        &[("breakerbox.refused_by", "breaker:b")],
    );
}

#[test]
fn a_hedge_is_an_event_and_its_loser_is_no_error() {
    let upstream = Upstream::new(|_, number, wire| {
        if number > 0 {
            wire.write(reply(200, ""));
        }
    });
    let collector = Collector::new(None);
    let gateway = collector.gateway(&[], route(&upstream, "Hedge=100ms"));
    assert_eq!(gateway.get("/").status(), 200);
    let spans = collector.spans(gateway);
    assert_eq!((spans.len(), &*spans[0].events[0].name), (3, "hedge"));
    assert!(!spans.iter().any(is_error));
}

#[test]
fn the_sampler_decides_and_the_upstream_is_told() {
    let upstream = Upstream::ok();
    for (sampler, ratio, flags, is_sampled) in [
        ("", "", "00", false),
        ("always_on", "", "00", true),
        ("traceidratio", "0", "01", false),
        ("parentbased_traceidratio", "0", "01", true),
    ] {
        let collector = Collector::new(None);
        let variables = [
            ("OTEL_TRACES_SAMPLER", sampler),
            ("OTEL_TRACES_SAMPLER_ARG", ratio),
        ];
        let gateway = collector.gateway(&variables, route(&upstream, ""));
        gateway.ask(
            "GET /",
            &[&format!("traceparent: 00-{TRACE}-{PARENT}-{flags}")],
        );
        assert_eq!(
            collector.spans(gateway).len(),
            2 * usize::from(is_sampled),
            "{sampler}"
        );
        let sent = upstream.last();
        let parent = sent.header("traceparent").unwrap();
        assert!(
            parent.contains(TRACE) && parent.ends_with("-01") == is_sampled,
            "{parent}"
        );
        assert_eq!(sent.header("tracestate"), None);
    }
}

#[test]
fn a_collector_may_need_tls_and_a_key() {
    let (identity, upstream) = (Identity::new(), Upstream::ok());
    let collector = Collector::new(Some(identity.acceptor(&[])));
    let endpoint = format!("https://localhost:{}/v1/traces", collector.address.port());
    let variables = [
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &*endpoint),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", &identity.path("cert.pem")),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-key=hunter2"),
        ("OTEL_SERVICE_NAME", "edge"),
    ];
    let gateway = start(&variables, route(&upstream, ""));
    gateway.reload(route(&upstream, "RemoveRequestHeader=traceparent"));
    gateway.get("/");
    assert_eq!(upstream.last().header("traceparent"), None);
    assert_eq!(collector.spans(gateway).len(), 2);
    assert_eq!(collector.service_name(), "edge");
    assert_eq!(
        collector.batches.lock().unwrap()[0].1.as_deref(),
        Some("hunter2")
    );
}

#[test]
fn a_collector_that_hangs_or_is_dead_holds_up_no_request() {
    let (upstream, hanging, dead) = (Upstream::ok(), Upstream::hanging(), Refusing::new());
    for endpoint in [hanging.to_string(), dead.to_string()] {
        let variables = [
            (ENDPOINT, &*endpoint),
            ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"),
            ("OTEL_BSP_MAX_QUEUE_SIZE", "8"),
        ];
        let mut gateway = start(&variables, route(&upstream, ""));
        assert_eq!(gateway.statuses(100), [200; 100]);
        wait_until("spans are dropped", || {
            gateway.log().contains("SpanDroppingStarted")
        });
        gateway.signal("TERM");
        assert!(gateway.wait_for_exit().success());
        let is_dead = endpoint == dead.to_string();
        assert_eq!(
            gateway.logged("cannot send traces").len(),
            usize::from(is_dead)
        );
        assert!(!gateway.log().contains("ERROR"));
    }
    assert_eq!(hanging.count(), 1);
}

#[test]
fn without_a_usable_endpoint_headers_pass_untouched() {
    let upstream = Upstream::ok();
    let parent = format!("00-{TRACE}-{PARENT}-01");
    for (variable, error) in [
        ((ENDPOINT, ""), None),
        (("OTEL_SDK_DISABLED", "true"), None),
        (("OTEL_TRACES_EXPORTER", "none"), None),
        ((ENDPOINT, "not a URL"), Some(ENDPOINT)),
        (
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
            Some("only http/protobuf"),
        ),
    ] {
        let collector = Collector::new(None);
        let gateway = collector.gateway(&[variable], route(&upstream, ""));
        gateway.ask("GET /", &[&format!("traceparent: {parent}")]);
        assert_eq!(upstream.last().all("traceparent"), [&parent]);
        let logged = gateway.logged("no traces will be sent");
        assert_eq!(logged.len(), usize::from(error.is_some()));
        assert!(error.is_none_or(|it| logged[0]["error"].as_str().unwrap().contains(it)));
        assert_eq!(collector.spans(gateway), []);
    }
}

#[test]
fn a_grpc_code_in_the_trailers_is_on_both_spans() {
    let upstream = serve(None, |_| async {
        let (mut sender, body) = stream();
        let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 13.into())]);
        tokio::spawn(async move { sender.send_trailers(trailers).await });
        Response::builder()
            .header("content-type", "application/grpc")
            .body(body)
            .unwrap()
    });
    let collector = Collector::new(None);
    let gateway = collector.gateway(&[], route(format!("h2c://{upstream}"), ""));
    run(async {
        let request =
            Request::post("http://shop/Orders/Get").header("content-type", "application/grpc");
        let reply = client(gateway.address)
            .await
            .send_request(request.body(body("")).unwrap())
            .await;
        reply.unwrap().collect().await.unwrap();
    });
    let spans = collector.spans(gateway);
    assert_eq!(Vec::from_iter(spans.iter().map(is_error)), [true; 2]);
    for span in &spans {
        expect(
            &span.attributes,
            &[
                ("rpc.grpc.status_code", "13"),
                ("http.response.status_code", "200"),
            ],
        );
    }
}
