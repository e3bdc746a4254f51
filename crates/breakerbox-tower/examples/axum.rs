//! An axum service that protects itself, calls two hosts through a keyed pipeline, passes its deadline
//! on, falls back when a host is down, and exports its metrics.
//!
//! `cargo run -p breakerbox-tower --features reqwest --example axum`

use std::net::SocketAddr;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use axum::{Extension, Router};
use breakerbox::{CallOptions, Pipeline, Priority, Registry, Retry};
use breakerbox_admin::Admin;
use breakerbox_tower::{ErrorExt, PerHost, PipelineMiddleware, ServerLayer};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use tokio::net::TcpListener;

#[derive(Clone)]
struct Shop {
    client: ClientWithMiddleware,
    prices: SocketAddr,
    reviews: SocketAddr,
}

impl Shop {
    /// `options` carry the priority of the request that is being handled, and the time that it has left.
    async fn ask(
        &self,
        host: SocketAddr,
        options: &CallOptions,
    ) -> reqwest_middleware::Result<String> {
        let request = self.client.get(format!("http://{host}/"));
        let response = request.with_extension(options.clone()).send().await?;
        Ok(response.error_for_status()?.text().await?)
    }
}

/// A product needs its price, and can do without its reviews.
async fn product(
    State(shop): State<Shop>,
    Extension(options): Extension<CallOptions>,
) -> Result<String, StatusCode> {
    let (price, reviews) = tokio::join!(
        shop.ask(shop.prices, &options),
        shop.ask(shop.reviews, &options)
    );
    let price = price.map_err(|error| match error.is_rejected() {
        true => StatusCode::SERVICE_UNAVAILABLE,
        false => StatusCode::BAD_GATEWAY,
    })?;
    let reviews = reviews.unwrap_or_else(|_| "no reviews for now".to_owned());
    Ok(format!("{price}; {reviews}"))
}

/// Starts the service. The registry has a breaker for each host that the service calls.
async fn start_shop(
    prices: SocketAddr,
    reviews: SocketAddr,
) -> anyhow::Result<(SocketAddr, Registry)> {
    let registry = Registry::new();
    let hosts = Pipeline::builder()
        .adaptive()
        .retry(Retry::new())
        .timeout(Duration::from_secs(2))
        .build_keyed(registry.clone())?;
    let client = ClientBuilder::new(reqwest::Client::builder().no_proxy().build()?)
        .with(PipelineMiddleware::per_key(hosts.clone(), PerHost))
        .build();

    let own = Pipeline::builder()
        .name("shop")
        .adaptive()
        .timeout(Duration::from_secs(10))
        .build()?;
    let guard = ServerLayer::new(own.clone()).with_priority(|head| match head.uri.path() {
        "/checkout" => Priority::Critical,
        _ => Priority::Normal,
    });
    let admin = Admin::builder(registry.clone())
        .watch(own)
        .watch(hosts)
        .build()?;

    // The admin service is added after the guard, so that it still answers in an overload.
    let app = Router::new()
        .route("/product", get(product))
        .route("/checkout", get(product))
        .route_layer(guard)
        .with_state(Shop {
            client,
            prices,
            reviews,
        })
        .nest_service("/admin", admin);
    Ok((serve(app).await?, registry))
}

/// Stands in for another team's service, and says how much time it was given.
async fn start_host(answer: &'static str) -> anyhow::Result<SocketAddr> {
    let tell = move |headers: HeaderMap| async move {
        let timeout = headers.get("grpc-timeout").and_then(|it| it.to_str().ok());
        format!("{answer} (asked within {})", timeout.unwrap_or("any time"))
    };
    serve(Router::new().route("/", get(tell))).await
}

async fn serve(app: Router) -> anyhow::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(address)
}

/// Asks as a client that waits for three seconds.
async fn fetch(shop: SocketAddr, path: &str) -> anyhow::Result<String> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let request = client
        .get(format!("http://{shop}{path}"))
        .header("grpc-timeout", "3S");
    Ok(request.send().await?.error_for_status()?.text().await?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (prices, reviews) = (start_host("12 euros").await?, start_host("4 stars").await?);
    let (shop, registry) = start_shop(prices, reviews).await?;
    println!("{}", fetch(shop, "/product").await?);

    registry
        .get(&reviews.to_string())
        .set_mode(breakerbox::Mode::ForcedOpen);
    println!("{}", fetch(shop, "/checkout").await?);

    let metrics = fetch(shop, "/admin/metrics").await?;
    let is_shown = |line: &&str| line.starts_with("resilience4j_circuitbreaker_not_permitted");
    metrics
        .lines()
        .filter(is_shown)
        .for_each(|line| println!("{line}"));
    Ok(())
}

#[tokio::test]
async fn a_product_is_served_without_its_reviews_but_not_without_its_price() -> anyhow::Result<()> {
    let (prices, reviews) = (start_host("12 euros").await?, start_host("4 stars").await?);
    let (shop, registry) = start_shop(prices, reviews).await?;
    let page = fetch(shop, "/product").await?;
    assert!(
        page.contains("4 stars") && !page.contains("any time"),
        "{page}"
    );

    let cut_off = |host: SocketAddr| {
        registry
            .get(&host.to_string())
            .set_mode(breakerbox::Mode::ForcedOpen)
    };
    cut_off(reviews);
    assert!(
        fetch(shop, "/product")
            .await?
            .ends_with("no reviews for now")
    );
    cut_off(prices);
    assert!(
        fetch(shop, "/product")
            .await
            .unwrap_err()
            .to_string()
            .contains("503")
    );
    Ok(())
}

#[test]
fn it_runs() -> anyhow::Result<()> {
    main()
}
