//! The adaptive limit in the layers.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use breakerbox::{Bulkhead, Pipeline, PipelineBuilder, State};
use breakerbox_tower::{PipelineLayer, ServerLayer};
use http::Request;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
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
    let (server, mut calls) = (ServerLayer::new(pipeline).layer(handler), Vec::new());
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
}

/// 20 workers take 50 ms a request, and clients leave after 100 ms. Returns the goodput at three times
/// the capacity, as a share of the capacity.
async fn goodput_of_impatient_clients(pipeline: PipelineBuilder, healthy_millis: u32) -> f64 {
    let workers = Arc::new(Semaphore::new(20));
    let handler = service_fn(move |_| {
        let workers = workers.clone();
        async move {
            let _worker = workers.acquire().await;
            sleep(50 * MILLISECOND).await;
            Ok::<_, Infallible>(reply(200, full("")))
        }
    });
    let server = ServerLayer::new(pipeline.build().unwrap()).layer(handler);
    let mut calls = Vec::new();
    for millis in 0..healthy_millis + 10_000 {
        let is_healthy = millis < healthy_millis;
        let due = |millis: u32| millis * if is_healthy { 240 } else { 1200 } / 1000;
        for _ in due(millis)..due(millis + 1) {
            let call = server.clone().oneshot(Request::new(full("")));
            let call = tokio::spawn(timeout(100 * MILLISECOND, call));
            calls.extend((!is_healthy).then_some(call));
        }
        sleep(MILLISECOND).await;
    }
    let mut good = 0;
    for call in calls {
        good += u32::from(matches!(call.await.unwrap(), Ok(Ok(it)) if it.status() == 200));
    }
    f64::from(good) / 4000.0
}

#[tokio::test(start_paused = true)]
async fn a_server_whose_clients_leave_does_as_well_as_with_a_sized_bulkhead() {
    for healthy_millis in [0, 3000] {
        let sized = Pipeline::builder().bulkhead(Bulkhead::new(30).unwrap());
        let sized = goodput_of_impatient_clients(sized, healthy_millis).await;
        let adaptive = Pipeline::builder().adaptive().timeout(5000 * MILLISECOND);
        let adaptive = goodput_of_impatient_clients(adaptive, healthy_millis).await;
        println!("{adaptive} against {sized}");
        assert!(sized > 0.9 && adaptive > 0.9 * sized);
    }
}

#[tokio::test(start_paused = true)]
async fn a_route_that_fails_or_hangs_does_not_cut_off_the_others() {
    for broken_route_takes in [0, 20, 60_000] {
        let handler = service_fn(move |request: Request<_>| async move {
            let is_broken = request.uri() == "/broken";
            sleep(MILLISECOND * if is_broken { broken_route_takes } else { 10 }).await;
            Ok::<_, Infallible>(reply(if is_broken { 502 } else { 200 }, full("")))
        });
        let pipeline = Pipeline::builder().adaptive().timeout(500 * MILLISECOND);
        let pipeline = pipeline.build().unwrap();
        let server = ServerLayer::new(pipeline.clone()).layer(handler);
        let get = |path| {
            let request = Request::get(path).body(full("")).unwrap();
            tokio::spawn(server.clone().oneshot(request))
        };
        let mut hellos = Vec::new();
        for turn in 0..1000 {
            hellos.push(get("/hello"));
            (0..if turn < 200 { 0 } else { 4 }).for_each(|_| drop(get("/broken")));
            sleep(5 * MILLISECOND).await;
        }
        for hello in hellos {
            let status = hello.await.unwrap().unwrap().status();
            assert_eq!(status, 200, "beside {broken_route_takes} ms");
        }
        assert!(pipeline.breaker().unwrap().snapshot().total_failures > 2000);
    }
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
