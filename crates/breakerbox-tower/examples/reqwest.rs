//! A reqwest client with retries, a timeout, a bulkhead and a breaker for each host.
//!
//! `cargo run -p breakerbox-tower --features reqwest --example reqwest`

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use axum::{Router, http::StatusCode, routing::get};
use breakerbox::{Backoff, Bulkhead, Pipeline, Registry, Retry, Settings};
use breakerbox_tower::{PerHost, PipelineMiddleware};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let retry = Retry::builder().backoff(Backoff::exponential(Duration::from_millis(10)));
    let breakers = Registry::builder()
        .defaults(Settings::consecutive(2, Duration::from_secs(60)))
        .build()?;
    let hosts = Pipeline::builder()
        .retry(retry.build()?)
        .bulkhead(Bulkhead::new(20)?)
        .timeout(Duration::from_secs(10))
        .build_keyed(breakers)?;
    let client = reqwest::Client::builder().no_proxy().build()?;
    let client = reqwest_middleware::ClientBuilder::new(client)
        .with(PipelineMiddleware::per_key(hosts, PerHost))
        .build();

    let (flaky, down) = (server(2).await?, server(u32::MAX).await?);
    let mut seen = Vec::new();
    for url in [&flaky, &down, &down, &down, &flaky] {
        let result = match client.get(url).send().await {
            Ok(response) => response.status().to_string(),
            Err(error) => error.to_string(),
        };
        println!("{url}: {result}");
        seen.extend(result.split(':').next().map(String::from));
    }
    assert_eq!(
        seen,
        [
            "200 OK",
            "503 Service Unavailable",
            "503 Service Unavailable",
            "circuit open",
            "200 OK"
        ]
    );
    Ok(())
}

/// Starts a server whose first `failures` replies are 503s, and returns its URL.
async fn server(failures: u32) -> anyhow::Result<String> {
    let requests = Arc::new(AtomicU32::new(0));
    let reply = move || async move {
        if requests.fetch_add(1, Relaxed) < failures {
            StatusCode::SERVICE_UNAVAILABLE
        } else {
            StatusCode::OK
        }
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, Router::new().route("/", get(reply))).into_future());
    Ok(url)
}

#[test]
fn it_runs() -> anyhow::Result<()> {
    main()
}
