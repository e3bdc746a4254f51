//! breakerbox's figures in a program that has its own exporter, through the `metrics` facade.
//!
//! `cargo run -p breakerbox-admin --features metrics --example own_exporter`

use std::error::Error;
use std::time::Duration;

use breakerbox::{Bulkhead, Pipeline, Registry, Retry};
use breakerbox_admin::MetricsPublisher;
use metrics_exporter_prometheus::PrometheusBuilder;

fn main() -> Result<(), Box<dyn Error>> {
    let exporter = PrometheusBuilder::new().install_recorder()?;

    let registry = Registry::new();
    let orders = Pipeline::builder()
        .retry(Retry::builder().backoff(Duration::from_millis(1)).build()?)
        .bulkhead(Bulkhead::new(10)?)
        .breaker(registry.get("orders"))
        .build_blocking()?;

    // A server would end this line with `.spawn(Duration::from_secs(5))?`, and be done.
    let mut publisher = MetricsPublisher::new(registry).watch(orders.clone());

    let mut answers = [Err("busy"), Ok(7)].into_iter();
    let answer = orders.run(|| answers.next().unwrap_or(Err("gone")));
    assert_eq!(answer, Ok(7));

    publisher.publish();
    let scrape = exporter.render();
    print!("{scrape}");
    let retried = r#"resilience4j_retry_calls_total{kind="successful_with_retry",name="orders"} 1"#;
    assert!(scrape.contains(retried));
    Ok(())
}
