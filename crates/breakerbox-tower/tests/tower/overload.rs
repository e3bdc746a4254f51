//! The adaptive limit in the layers.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use breakerbox::{Pipeline, State};
use breakerbox_tower::{PipelineLayer, ServerLayer};
use http::Request;
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};

use crate::support::*;

const MILLISECOND: Duration = Duration::from_millis(1);

#[tokio::test(start_paused = true)]
async fn a_server_protects_itself_and_tells_the_rest_when_to_return() {
    let pipeline = Pipeline::builder().adaptive().timeout(200 * MILLISECOND);
    let (pipeline, workers) = (pipeline.build().unwrap(), Arc::new(Semaphore::new(20)));
    let handler = service_fn(move |_| {
        let workers = workers.clone();
        async move {
            let _worker = workers.acquire().await;
            sleep(20 * MILLISECOND).await;
            Ok::<_, Infallible>(reply(200, full("")))
        }
    });
    let (server, mut calls) = (
        ServerLayer::new(pipeline.clone()).layer(handler),
        Vec::new(),
    );
    for millis in 0..4000 {
        for _ in 0..if millis < 1000 { millis % 2 } else { 4 } {
            calls.push(tokio::spawn(server.clone().oneshot(Request::new(full("")))));
        }
        sleep(MILLISECOND).await;
    }
    let mut good = 0;
    for call in calls {
        let response = call.await.unwrap().unwrap();
        good += u32::from(response.status() == 200);
        let is_refusal = response.status() == 503 && response.headers()["retry-after"] == "1";
        assert!(response.status() == 200 || is_refusal, "{response:?}");
    }
    assert!(good > 500 + 2850, "{good} of 3500");
    assert_eq!(pipeline.breaker().unwrap().snapshot().reason, None);
}

#[tokio::test]
async fn a_stream_is_no_load_once_it_has_started() {
    let (_sender, body) = stream();
    let server = Server::scripted([reply(200, body)]).await;
    let pipeline = Pipeline::builder().adaptive().build().unwrap();
    let client = PipelineLayer::http(pipeline.clone()).layer(client());
    let _streaming = client.oneshot(server.get("/")).await.unwrap();
    assert_eq!(pipeline.bulkhead().unwrap().in_flight(), 0);
    assert_eq!(pipeline.breaker().unwrap().state(), State::Closed);
}
