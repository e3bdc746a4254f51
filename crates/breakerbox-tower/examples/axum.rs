//! An axum server that sheds load: 503 while a route's circuit is open, and 429 over its rate limit.
//!
//! `cargo run -p breakerbox-tower --example axum`

use std::time::Duration;

use axum::{Router, body::Body, http::StatusCode, routing::get};
use breakerbox::{Breaker, Pipeline, Rate, RateLimiter, Settings};
use breakerbox_tower::ServerLayer;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let breaker = Breaker::builder().settings(Settings::consecutive(2, Duration::from_secs(60)));
    let orders = Pipeline::builder()
        .breaker(breaker.build()?)
        .timeout(Duration::from_secs(10))
        .build()?;
    let search = Pipeline::builder()
        .rate_limiter(RateLimiter::new(Rate::new(2, Duration::from_secs(60)))?)
        .build()?;

    let database_is_down = || async { StatusCode::INTERNAL_SERVER_ERROR };
    let app = Router::new()
        .route(
            "/orders",
            get(database_is_down).route_layer(ServerLayer::new(orders)),
        )
        .route(
            "/search",
            get("results").route_layer(ServerLayer::new(search)),
        );

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, app).into_future());

    let client = Client::builder(TokioExecutor::new()).build_http::<Body>();
    for (path, statuses) in [("/orders", [500, 500, 503]), ("/search", [200, 200, 429])] {
        for expected in statuses {
            let response = client
                .get(format!("http://{address}{path}").parse()?)
                .await?;
            let status = response.status();
            match response.headers().get("retry-after") {
                Some(wait) => println!("{path}: {status}, retry after {} s", wait.to_str()?),
                None => println!("{path}: {status}"),
            }
            assert_eq!(status, expected);
        }
    }
    Ok(())
}

#[test]
fn it_runs() -> anyhow::Result<()> {
    main()
}
