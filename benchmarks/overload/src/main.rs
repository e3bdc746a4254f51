//! Goodput and latency at four times a service's capacity, on loopback.
//!
//! Each case takes 10 s. Arguments choose the cases whose names contain one of them. The gateway's
//! cases build the release binary, unless `BREAKERBOX` names one.

mod service;
mod traffic;

use std::path::Path;

use bench_gateway::Result;
use bench_gateway::server::{PROXY_CORE, Server};
use breakerbox::{Bulkhead, Pipeline, PipelineBuilder};
use breakerbox_tower::PipelineLayer;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tower::Layer;
use tower::load_shed::LoadShed;
use tower::timeout::Timeout;
use tower_resilience_adaptive::{
    AdaptiveLimiterLayer, Aimd, ConcurrencyAlgorithm, Gradient2, Vegas,
};

use service::{CAPACITY, SERVICE_TIME, WORKERS};
use traffic::{Figures, Mix, OVERLOAD, TIMEOUT, offer};

const LEAST_GOODPUT: f64 = 0.9;
/// In means of the healthy stretch.
const LONGEST_MEDIAN: f64 = 3.0;

#[derive(Clone, Copy)]
enum Case {
    NoPolicy,
    Layer,
    /// The pipeline has no timeout, and the client drops its calls.
    LayerWithNoTimeout,
    Fixed(u32),
    /// With this filter on its route, and every other setting at its default.
    Gateway(&'static str),
    Aimd(Excess),
    Vegas(Excess),
    Gradient2(Excess),
}

/// tower-resilience's limiter makes calls wait, unless tower's `LoadShed` is put before it.
#[derive(Clone, Copy)]
enum Excess {
    Waits,
    IsShed,
}

/// The targets apply to those whose names end in "adaptive".
const CASES: [(&str, Case); 15] = [
    ("layer, adaptive", Case::Layer),
    (
        "layer, clients time out, adaptive",
        Case::LayerWithNoTimeout,
    ),
    (
        "gateway, Bulkhead=adaptive",
        Case::Gateway("Bulkhead=adaptive"),
    ),
    (
        "gateway, CircuitBreaker, adaptive",
        Case::Gateway("CircuitBreaker=service"),
    ),
    ("gateway, Bulkhead=32", Case::Gateway("Bulkhead=32")),
    ("no policy", Case::NoPolicy),
    ("fixed limit of 16", Case::Fixed(16)),
    ("fixed limit of 24", Case::Fixed(24)),
    ("fixed limit of 32", Case::Fixed(32)),
    (
        "tower-resilience AIMD, shedding",
        Case::Aimd(Excess::IsShed),
    ),
    (
        "tower-resilience Vegas, shedding",
        Case::Vegas(Excess::IsShed),
    ),
    (
        "tower-resilience Gradient2, shedding",
        Case::Gradient2(Excess::IsShed),
    ),
    ("tower-resilience AIMD, waiting", Case::Aimd(Excess::Waits)),
    (
        "tower-resilience Vegas, waiting",
        Case::Vegas(Excess::Waits),
    ),
    (
        "tower-resilience Gradient2, waiting",
        Case::Gradient2(Excess::Waits),
    ),
];

/// With the share of the spared requests that must be served.
const MIXED_CASES: [(&str, Case, Mix, f64); 6] = [
    ("priorities, layer", Case::Layer, Mix::Critical, 0.99),
    (
        "priorities, layer, limit of 24",
        Case::Fixed(24),
        Mix::Critical,
        0.99,
    ),
    (
        "priorities, gateway",
        Case::Gateway("Bulkhead=adaptive"),
        Mix::Critical,
        0.99,
    ),
    (
        "priorities, gateway, limit of 32",
        Case::Gateway("Bulkhead=32"),
        Mix::Critical,
        0.99,
    ),
    (
        "flood, gateway",
        Case::Gateway("Bulkhead=adaptive"),
        Mix::ModestClients,
        0.95,
    ),
    (
        "flood, gateway, limit of 32",
        Case::Gateway("Bulkhead=32"),
        Mix::ModestClients,
        0.95,
    ),
];

async fn measure(case: Case, mix: Mix) -> Result<Figures> {
    let (port, pipeline) = (service::start()?, Pipeline::builder());
    match case {
        Case::NoPolicy => direct(port, mix).await,
        Case::Layer => layer(pipeline.adaptive(), port, mix).await,
        Case::LayerWithNoTimeout => {
            let client = Client::builder(TokioExecutor::new()).build_http();
            let layered = PipelineLayer::http(pipeline.adaptive().build()?).layer(client);
            offer(Timeout::new(layered, TIMEOUT), port, mix).await
        }
        Case::Fixed(limit) => layer(pipeline.bulkhead(Bulkhead::new(limit)?), port, mix).await,
        Case::Gateway(filter) => {
            let gateway = gateway(filter, port, mix)?;
            direct(gateway.port, mix).await
        }
        Case::Aimd(excess) => peer(Aimd::builder().build()?, excess, port, mix).await,
        Case::Vegas(excess) => peer(Vegas::builder().build()?, excess, port, mix).await,
        Case::Gradient2(excess) => peer(Gradient2::builder().build()?, excess, port, mix).await,
    }
}

async fn direct(port: u16, mix: Mix) -> Result<Figures> {
    let client = Client::builder(TokioExecutor::new()).build_http();
    offer(Timeout::new(client, TIMEOUT), port, mix).await
}

async fn layer(pipeline: PipelineBuilder, port: u16, mix: Mix) -> Result<Figures> {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let layer = PipelineLayer::http(pipeline.timeout(TIMEOUT).build()?);
    offer(layer.layer(client), port, mix).await
}

/// The timeout is inside the limiter, which so learns of each.
async fn peer(
    algorithm: impl ConcurrencyAlgorithm + 'static,
    excess: Excess,
    port: u16,
    mix: Mix,
) -> Result<Figures> {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let limited = AdaptiveLimiterLayer::new(algorithm).layer(Timeout::new(client, TIMEOUT));
    match excess {
        Excess::Waits => offer(limited, port, mix).await,
        Excess::IsShed => offer(LoadShed::new(limited), port, mix).await,
    }
}

fn gateway(filter: &str, upstream: u16, mix: Mix) -> Result<Server> {
    // Two routes share a bulkhead only by its name.
    let limit = filter
        .strip_prefix("Bulkhead=")
        .filter(|_| mix != Mix::Alike);
    let shared =
        |limit| format!("{{name: Bulkhead, args: {{name: service, maxConcurrent: {limit}}}}}");
    let filter = limit.map_or(filter.to_owned(), shared);

    let program =
        std::env::var_os("BREAKERBOX").map_or_else(bench_gateway::build, |path| Ok(path.into()))?;
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/overload");
    let config = |port| {
        format!(
            "
breakerbox:
  listen: 127.0.0.1:{port}
  admin.listen: 127.0.0.1:0
  breakers.service.preset: adaptive
  trusted-proxies: 127.0.0.1
  routes:
    - uri: http://127.0.0.1:{upstream}
      id: critical
      predicates: [Path=/critical]
      filters: [Priority=critical, {filter}]
    - uri: http://127.0.0.1:{upstream}
      id: service
      predicates: [Path=/**]
      filters: [{filter}]
"
        )
    };
    Server::start(
        "the gateway",
        &folder,
        PROXY_CORE,
        &program,
        &["gateway"],
        config,
    )
}

fn row(figures: &Figures, has_targets: bool) -> String {
    let Figures {
        goodput,
        healthy_mean,
        p99,
        settled_median,
        ..
    } = *figures;
    let times = settled_median.map_or(f64::INFINITY, |it| it.div_duration_f64(healthy_mean));
    let [p99, settled] =
        [p99, settled_median].map(|it| it.map_or("-".into(), |it| format!("{it:.1?}")));
    let verdict = match (
        has_targets,
        goodput >= LEAST_GOODPUT && times <= LONGEST_MEDIAN,
    ) {
        (false, _) => "",
        (true, true) => "  met",
        (true, false) => "  MISSED",
    };
    let percent = goodput * 100.0;
    format!("{percent:>6.1}% {healthy_mean:>12.1?} {p99:>8} {settled:>14} {times:>6.1}{verdict}")
}

fn main() -> Result<()> {
    let wanted = Vec::from_iter(std::env::args().skip(1));
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|part| name.contains(part));
    let cases = Vec::from_iter(CASES.into_iter().filter(|(name, _)| is_wanted(name)));
    let mixed = Vec::from_iter(MIXED_CASES.into_iter().filter(|case| is_wanted(case.0)));
    if cases.is_empty() && mixed.is_empty() {
        let names = [
            &CASES.map(|case| case.0)[..],
            &MIXED_CASES.map(|case| case.0),
        ]
        .concat();
        return Err(format!("the cases are: {}", names.join("; ")).into());
    }
    println!(
        "{WORKERS} workers of {SERVICE_TIME:?}, offered {:.0} requests a second, with a timeout of {TIMEOUT:?}",
        OVERLOAD * CAPACITY
    );
    println!(
        "targets: {:.0}%, and after ten timeouts a median of {LONGEST_MEDIAN} times the healthy mean",
        LEAST_GOODPUT * 100.0
    );
    println!(
        "{:<37} goodput healthy mean      p99 settled median  times",
        ""
    );
    for (name, case) in cases {
        // Dropping a case's runtime ends its service and its connections.
        let figures = tokio::runtime::Runtime::new()?.block_on(measure(case, Mix::Alike))?;
        println!("{name:<37} {}", row(&figures, name.ends_with("adaptive")));
    }
    for (name, case, mix, target) in mixed {
        let run = |mix| tokio::runtime::Runtime::new()?.block_on(measure(case, mix));
        let (alike, mixed) = (run(Mix::Alike)?, run(mix)?);
        let is_met = mixed.spared >= target && mixed.goodput >= alike.goodput - 0.03;
        println!(
            "{name:<37} served {:.1}% (else {:.1}%), goodput {:.1}% (else {:.1}%)  {}",
            mixed.spared * 100.0,
            alike.spared * 100.0,
            mixed.goodput * 100.0,
            alike.goodput * 100.0,
            if is_met { "met" } else { "MISSED" }
        );
    }
    Ok(())
}
