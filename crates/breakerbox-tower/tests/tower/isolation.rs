//! A pipeline for each key, through the layers and the middleware.

use std::future::pending;

use breakerbox::{Bulkhead, KeyedPipeline, Pipeline, Registry, Rejected};
use breakerbox_tower::{BoxError, PerHost, PipelineLayer, ServerLayer};
use http::Request;
use tower::{Layer, ServiceExt, service_fn};

use crate::support::*;

fn one_call_each() -> KeyedPipeline {
    let pipeline = Pipeline::builder().bulkhead(Bulkhead::new(1).unwrap());
    pipeline.build_keyed(Registry::new()).unwrap()
}

#[tokio::test]
async fn a_hung_host_fills_only_its_own_bulkhead() {
    let (hung, healthy) = (Server::echoing(&[0]).await, Server::echoing(&[200]).await);
    let client = PipelineLayer::http_per_key(one_call_each(), PerHost).layer(client());
    tokio::spawn(client.clone().oneshot(hung.get("/")));
    until(|| hung.hits() == 1).await;
    let error = client.clone().oneshot(hung.get("/")).await.unwrap_err();
    assert!(
        hung.url
            .ends_with(error.downcast::<Rejected>().unwrap().name())
    );
    assert_eq!(
        client.oneshot(healthy.get("/")).await.unwrap().status(),
        200
    );
}

#[cfg(feature = "reqwest")]
#[tokio::test]
async fn one_hosts_429s_spend_only_its_own_retries() {
    use breakerbox::{Retry, RetryBudget};

    let (busy, flaky) = (
        Server::echoing(&[429]).await,
        Server::echoing(&[503, 200]).await,
    );
    let retry = Retry::builder().budget(RetryBudget::new(3, 0.1).unwrap());
    let hosts = retrying().0.retry(retry.build().unwrap());
    let hosts = hosts.build_keyed(Registry::new()).unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let client = reqwest_middleware::ClientBuilder::new(client)
        .with(breakerbox_tower::PipelineMiddleware::per_key(
            hosts, PerHost,
        ))
        .build();
    for (server, status, hits) in [(&busy, 429, 4), (&busy, 429, 5), (&flaky, 200, 2)] {
        let response = client.get(&server.url).send().await.unwrap();
        assert_eq!((response.status().as_u16(), server.hits()), (status, hits));
    }
}

#[test]
fn a_servers_routes_and_any_services_keys_are_kept_apart() {
    let hang = service_fn(|_| pending::<Result<http::Response<AnyBody>, BoxError>>());
    let by_path = |request: &Request<AnyBody>| request.uri().path().to_owned();
    let server = ServerLayer::per_key(one_call_each(), by_path).layer(hang);
    let get = |path| Request::get(path).body(full("")).unwrap();
    let mut calls = ["/a", "/a", "/b"].map(|path| server.clone().oneshot(get(path)));
    assert_eq!(
        calls.each_mut().map(|call| poll_once(call).is_ready()),
        [false, true, false]
    );

    let hang = service_fn(|_: u8| pending::<Result<(), BoxError>>());
    let shards = PipelineLayer::per_key(one_call_each(), u8::to_string, |_| None).layer(hang);
    let mut calls = [1, 1, 2].map(|shard| shards.clone().oneshot(shard));
    assert_eq!(
        calls.each_mut().map(|call| poll_once(call).is_ready()),
        [false, true, false]
    );
}
