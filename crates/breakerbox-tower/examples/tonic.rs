//! A tonic client with retries and a breaker. It calls gRPC's standard health service, whose code
//! comes generated; any other client is guarded in the same way.
//!
//! `cargo run -p breakerbox-tower --example tonic`

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use breakerbox::{Backoff, Breaker, Pipeline, Rejected, Retry, Settings};
use breakerbox_tower::{BoxError, PipelineLayer};
use tonic::transport::{Channel, Server, server::TcpIncoming};
use tonic::{Code, Request, Response, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tower::ServiceBuilder;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let breaker = Breaker::builder().settings(Settings::consecutive(2, Duration::from_secs(60)));
    let retry = Retry::builder().backoff(Backoff::exponential(Duration::from_millis(10)));
    let pipeline = Pipeline::builder()
        .retry(retry.build()?)
        .breaker(breaker.build()?)
        .build()?;

    let channel = ServiceBuilder::new()
        .map_err(rejection_is_unavailable)
        .layer(PipelineLayer::http(pipeline).repeat_if(|head| head.uri.path().ends_with("/Check")))
        .map_request(|request: http::Request<_>| request.map(tonic::body::Body::new))
        .service(Channel::from_shared(server()?)?.connect_lazy());
    let mut client = HealthClient::new(channel);

    for expected in ["ok", "overloaded", "overloaded", "circuit open"] {
        let result = client.check(HealthCheckRequest::default()).await;
        let status = result.err().unwrap_or_else(|| Status::ok("ok"));
        println!("{:?}: {}", status.code(), status.message());
        assert_eq!(status.message(), expected);
        assert!(matches!(status.code(), Code::Ok | Code::Unavailable));
    }
    Ok(())
}

/// tonic reports an error that it does not know as `UNKNOWN`.
fn rejection_is_unavailable(error: BoxError) -> BoxError {
    match error.downcast_ref::<Rejected>() {
        Some(rejected) => Status::unavailable(rejected.to_string()).into(),
        None => error,
    }
}

/// Starts a server that fails every call but its third, and returns its URL.
fn server() -> anyhow::Result<String> {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse()?)?;
    let url = format!("http://{}", incoming.local_addr()?);
    let service = HealthServer::new(Overloaded(AtomicU32::new(0)));
    tokio::spawn(Server::builder().serve_with_incoming(service, incoming));
    Ok(url)
}

struct Overloaded(AtomicU32);

#[tonic::async_trait]
impl Health for Overloaded {
    type WatchStream = tonic::codegen::BoxStream<HealthCheckResponse>;

    async fn check(
        &self,
        _: Request<HealthCheckRequest>,
    ) -> tonic::Result<Response<HealthCheckResponse>> {
        match self.0.fetch_add(1, Relaxed) {
            2 => Ok(Response::new(HealthCheckResponse::default())),
            _ => Err(Status::unavailable("overloaded")),
        }
    }

    async fn watch(
        &self,
        _: Request<HealthCheckRequest>,
    ) -> tonic::Result<Response<Self::WatchStream>> {
        Err(Status::unimplemented("only Check is served"))
    }
}

#[test]
fn it_runs() -> anyhow::Result<()> {
    main()
}
