//! A hyper client with and without a hedge, against a loopback server with a slow tail.
//!
//! The server draws each reply's delay afresh, and counts the requests that reach it. A latency runs
//! from the call to the end of the response's body.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use breakerbox::{Breaker, Hedge, Pipeline};
use breakerbox_tower::{BoxError, PipelineLayer};
use http_body_util::BodyExt;
use hyper::server::conn::http1;
use hyper::{Request, Response, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tower::{Layer, ServiceExt};

const QUICK: Duration = Duration::from_millis(2);
const SLOW: Duration = Duration::from_millis(200);
const SLOW_SHARE: f64 = 0.02;
const HEDGE_DELAY: Duration = Duration::from_millis(8);
const CALLERS: usize = 16;
const CALLS: usize = 10_000;

async fn serve(requests: Arc<AtomicU64>) -> Result<Uri, BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let uri = format!("http://{}/", listener.local_addr()?).parse()?;
    let random = Arc::new(Mutex::new(fastrand::Rng::with_seed(1)));
    let service = hyper::service::service_fn(move |_| {
        requests.fetch_add(1, Relaxed);
        let is_slow = random.lock().expect("drawing does not panic").f64() < SLOW_SHARE;
        async move {
            tokio::time::sleep(if is_slow { SLOW } else { QUICK }).await;
            Ok::<_, Infallible>(Response::new(String::from("reply")))
        }
    });
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let socket = TokioIo::new(socket);
            tokio::spawn(http1::Builder::new().serve_connection(socket, service.clone()));
        }
    });
    Ok(uri)
}

/// Prints a row, and returns the 99th percentile and the requests that the server got.
async fn measure(name: &str, pipeline: Pipeline) -> Result<(Duration, u64), BoxError> {
    let requests = Arc::new(AtomicU64::new(0));
    let uri = serve(Arc::clone(&requests)).await?;
    let client = Client::builder(TokioExecutor::new()).build_http();
    let client = PipelineLayer::http(pipeline).layer(client);
    let mut callers = JoinSet::new();
    for _ in 0..CALLERS {
        let (client, uri) = (client.clone(), uri.clone());
        callers.spawn(async move {
            let mut latencies = Vec::new();
            for _ in 0..CALLS / CALLERS {
                let request = Request::get(&uri).body(String::new())?;
                let began = Instant::now();
                client
                    .clone()
                    .oneshot(request)
                    .await?
                    .into_body()
                    .collect()
                    .await?;
                latencies.push(began.elapsed());
            }
            Ok::<_, BoxError>(latencies)
        });
    }
    let mut latencies = Vec::new();
    for caller in callers.join_all().await {
        latencies.extend(caller?);
    }
    latencies.sort();
    let [p50, p99, p999] = [500, 990, 999].map(|rank| latencies[latencies.len() * rank / 1000]);
    let requests = requests.load(Relaxed);
    println!("{name:<12} {p50:>9.1?} {p99:>9.1?} {p999:>9.1?} {requests:>9}");
    Ok((p99, requests))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    println!("{CALLS} calls by {CALLERS} callers, with one backup after {HEDGE_DELAY:?}");
    println!(
        "{:<12} {:>9} {:>9} {:>9} {:>9}",
        "", "p50", "p99", "p99.9", "requests"
    );
    let guarded = || Pipeline::builder().breaker(Breaker::new());
    let plain = measure("no hedge", guarded().build()?).await?;
    let hedged = measure("hedge", guarded().hedge(Hedge::new(HEDGE_DELAY)).build()?).await?;

    let cut = plain.0.div_duration_f64(hedged.0);
    let extra = (hedged.1 as f64 / plain.1 as f64 - 1.0) * 100.0;
    let verdict = if cut >= 10.0 && extra <= 6.0 {
        "met"
    } else {
        "MISSED"
    };
    println!("p99 cut {cut:.1} times for {extra:.1}% more requests; target 10 for 6%: {verdict}");
    Ok(())
}
