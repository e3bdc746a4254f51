//! tonic's generated health client, against a tonic server.

use std::error::Error;
use std::sync::Mutex;
use std::time::Duration;

use breakerbox::{Breaker, Mode, Pipeline, RateLimiter, Registry, Rejected, State};
use breakerbox_tower::{BoxError, KeyedBreakerLayer};
use breakerbox_tower::{BreakerLayer, BreakerService, HttpClassifier, PipelineLayer, ServerLayer};
use futures_util::stream;
use tokio::sync::mpsc::{self, UnboundedSender};
use tonic::codegen::BoxStream;
use tonic::transport::{Channel, server::TcpIncoming};
use tonic::{Code, Request, Response, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest as Check, HealthCheckResponse as Message};
use tower::{Layer, ServiceBuilder};

use crate::support::*;

/// `Check` ends with the code that its request names, and `Watch` streams what the test feeds it.
struct Obedient(Mutex<Option<BoxStream<Message>>>);

#[tonic::async_trait]
impl Health for Obedient {
    type WatchStream = BoxStream<Message>;

    async fn check(&self, request: Request<Check>) -> tonic::Result<Response<Message>> {
        match Code::from_bytes(request.get_ref().service.as_bytes()) {
            Code::Ok => Ok(Response::new(Message::default())),
            code => Err(Status::new(code, "as asked")),
        }
    }

    async fn watch(&self, _: Request<Check>) -> tonic::Result<Response<Self::WatchStream>> {
        Ok(Response::new(self.0.lock().unwrap().take().unwrap()))
    }
}

fn ending_in(code: Code) -> Check {
    let service = i32::from(code).to_string();
    Check { service }
}

fn channel_to(url: String) -> Channel {
    Channel::from_shared(url).unwrap().connect_lazy()
}

async fn serve(guard: Option<Pipeline>) -> (Channel, UnboundedSender<tonic::Result<Message>>) {
    let (feed, mut fed) = mpsc::unbounded_channel();
    let messages = Box::pin(stream::poll_fn(move |cx| fed.poll_recv(cx)));
    let service = HealthServer::new(Obedient(Mutex::new(Some(messages))));
    let (listener, address) = listen().await;
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    let server = tonic::transport::Server::builder();
    match guard.map(ServerLayer::new) {
        Some(layer) => tokio::spawn(server.layer(layer).serve_with_incoming(service, incoming)),
        None => tokio::spawn(server.serve_with_incoming(service, incoming)),
    };
    (channel_to(format!("http://{address}")), feed)
}

fn guarded(
    breaker: &Breaker,
    channel: Channel,
) -> HealthClient<BreakerService<Channel, HttpClassifier>> {
    HealthClient::new(BreakerLayer::http(breaker.clone()).layer(channel))
}

#[tokio::test]
async fn the_codes_of_a_broken_server_fail() {
    use Code::*;
    let (channel, _) = serve(None).await;
    for code in (0..=16).map(Code::from) {
        let breaker = counter();
        let mut client = guarded(&breaker, channel.clone());
        let call = tokio::spawn(async move { client.check(ending_in(code)).await });
        assert_eq!(
            soon(call).await.unwrap().map_or_else(|e| e.code(), |_| Ok),
            code
        );
        let expected = match code {
            Cancelled | Unknown | DeadlineExceeded | Internal | Unavailable | DataLoss => (0, 1),
            _ => (1, 0),
        };
        assert_eq!(counts(&breaker), expected, "{code:?}");
    }
}

#[tokio::test]
async fn a_hung_server_that_times_itself_out_opens_the_circuit() {
    let (listener, address) = listen().await;
    let hang =
        tower::service_fn(|_| std::future::pending::<Result<http::Response<AnyBody>, BoxError>>());
    let server = tonic::transport::Server::builder().timeout(Duration::from_millis(1));
    tokio::spawn(server.serve_with_incoming(hang, TcpIncoming::from(listener)));
    let breaker = opens_after(2).0;
    let mut client = guarded(&breaker, channel_to(format!("http://{address}")));
    for _ in 0..2 {
        let status = soon(client.check(Check::default())).await.unwrap_err();
        assert_eq!(status.code(), Code::Cancelled);
    }
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test]
async fn a_client_has_a_host_only_if_it_is_given_an_origin() {
    let ((channel, _), registry) = (serve(None).await, Registry::new());
    let service = KeyedBreakerLayer::per_host(registry.clone()).layer(channel);
    let origin = http::Uri::from_static("http://orders:50051");
    for (mut client, name) in [
        (HealthClient::new(service.clone()), "(no host)"),
        (HealthClient::with_origin(service, origin), "orders:50051"),
    ] {
        client.check(ending_in(Code::Ok)).await.unwrap();
        assert_eq!(counts(&registry.get(name)), (1, 0), "{name}");
    }
}

#[tokio::test]
async fn other_codes_fail_by_choice() {
    let (channel, _) = serve(None).await;
    let classifier = HttpClassifier::new().with_failure_grpc_codes([Code::Aborted]);
    let breaker = counter();
    let layer =
        BreakerLayer::new(breaker.clone()).with_classifier(classifier.with_too_many_requests(true));
    let mut client = HealthClient::new(layer.layer(channel));
    for code in [
        Code::Aborted,
        Code::ResourceExhausted,
        Code::Internal,
        Code::Cancelled,
    ] {
        client.check(ending_in(code)).await.unwrap_err();
    }
    assert_eq!(counts(&breaker), (1, 2));
}

#[tokio::test]
async fn a_status_in_the_trailers_counts_with_or_without_a_message_before_it() {
    for messages in [0, 1] {
        let (breaker, (channel, feed)) = (counter(), serve(None).await);
        let watch = guarded(&breaker, channel).watch(Check::default()).await;
        let mut stream = watch.unwrap().into_inner();
        assert_eq!(counts(&breaker), (0, 0), "headers alone show nothing");
        for _ in 0..messages {
            feed.send(Ok(Message::default())).unwrap();
            soon(stream.message()).await.unwrap();
        }
        feed.send(Err(Status::internal("crash"))).unwrap();
        assert_eq!(
            soon(stream.message()).await.unwrap_err().code(),
            Code::Internal
        );
        assert_eq!(counts(&breaker), (messages, 1));
    }
}

#[tokio::test]
async fn a_long_stream_closes_the_circuit_at_its_first_message_and_leaving_it_adds_nothing() {
    let ((breaker, clock), (channel, feed)) =
        (opens_on_any_slow_or_failed_call(), serve(None).await);
    let mut client = guarded(&breaker, channel);
    client
        .check(ending_in(Code::Unavailable))
        .await
        .unwrap_err();
    let refused = client.check(ending_in(Code::Ok)).await.unwrap_err();
    assert!(refused.source().unwrap().is::<Rejected>());
    clock.advance(COOLDOWN);

    let mut probe = client.watch(Check::default()).await.unwrap().into_inner();
    assert_eq!(breaker.state(), State::HalfOpen);
    feed.send(Ok(Message::default())).unwrap();
    soon(probe.message()).await.unwrap();
    assert_eq!(breaker.state(), State::Closed);

    clock.advance(Duration::from_secs(3_600));
    drop(probe);
    assert_eq!((breaker.state(), counts(&breaker)), (State::Closed, (1, 1)));
}

#[tokio::test]
async fn a_call_is_retried_with_its_message_only_if_the_user_says_so() {
    let ((up, _), (_socket, url)) = (serve(None).await, refusing());
    for channel in [up, channel_to(url)] {
        for (is_safe, attempts) in [(false, 1), (true, 4)] {
            let breaker = counter();
            let layer = PipelineLayer::http(retrying().0.breaker(breaker.clone()).build().unwrap());
            let service = ServiceBuilder::new()
                .layer(if is_safe {
                    layer.repeat_if(|_| true)
                } else {
                    layer
                })
                .map_request(|request: http::Request<_>| request.map(tonic::body::Body::new))
                .service(channel.clone());
            let mut client = HealthClient::new(service);
            let call =
                tokio::spawn(async move { client.check(ending_in(Code::Unavailable)).await });
            assert_eq!(
                soon(call).await.unwrap().unwrap_err().code(),
                Code::Unavailable
            );
            assert_eq!(counts(&breaker), (0, attempts));
        }
    }
}

#[tokio::test]
async fn a_guarded_server_refuses_with_a_grpc_status() {
    let (breaker, clock) = opens_after(10);
    let limiter = RateLimiter::builder(per_minute(3)).clock(clock).build();
    let pipeline = Pipeline::builder().rate_limiter(limiter.unwrap());
    let (channel, _) = serve(pipeline.breaker(breaker.clone()).build().ok()).await;
    let mut client = HealthClient::new(channel);
    client.check(ending_in(Code::Ok)).await.unwrap();
    client.check(ending_in(Code::Internal)).await.unwrap_err();
    assert_eq!(counts(&breaker), (1, 1));

    breaker.set_mode(Mode::ForcedOpen);
    for expected in [
        (Code::Unavailable, "circuit open"),
        (Code::ResourceExhausted, "rate limited"),
    ] {
        let status = client.check(ending_in(Code::Ok)).await.unwrap_err();
        assert_eq!((status.code(), status.message()), expected);
    }
}
