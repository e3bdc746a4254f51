//! A route with one endpoint that breaks and heals by turns, beside two healthy endpoints.

use std::sync::Arc;
use std::time::Duration;

use hyper::Method;
use tokio::time::sleep;

use super::Stage;
use crate::Result;
use crate::client::{Client, Protocol};
use crate::gateway::{Gateway, eventually};
use crate::upstream::STATUS;
use crate::verdict::ensure;

/// The name of the broken endpoint's breaker.
pub const BREAKER: &str = "shop GET /shop/invoices/{id}";

const HEALTHY: [&str; 2] = ["/shop/cart", "/shop/search"];
const PAUSE: Duration = Duration::from_millis(50);
/// The time for which the endpoint stays healthy, and then cut off.
const SPELL: Duration = Duration::from_secs(2);

pub async fn run(stage: Arc<Stage>) -> Result<()> {
    let (outages, ()) = tokio::try_join!(break_and_heal(&stage), use_the_others(&stage))?;
    println!("outages of one endpoint: {outages}");
    Ok(())
}

async fn break_and_heal(stage: &Stage) -> Result<usize> {
    let (gateway, mut outages) = (&stage.gateway, 0);
    while stage.is_running() {
        sleep(SPELL).await;
        eventually(|| is_cut_off(gateway)).await?;
        sleep(SPELL).await;
        eventually(|| is_back(gateway)).await?;
        outages += 1;
    }
    Ok(outages)
}

/// Returns the statuses of a few requests that ask for `status`.
async fn ask_for(gateway: &Gateway, status: &str) -> Result<Vec<u16>> {
    let mut client = Client::new(gateway.port, Protocol::KeepAlive);
    let mut statuses = Vec::new();
    for _ in 0..5 {
        let path = format!("/shop/invoices/{}", fastrand::u32(..));
        let reply = client.ask(Method::GET, &path, &[(STATUS, status)]).await?;
        statuses.push(reply.status.as_u16());
    }
    Ok(statuses)
}

async fn is_cut_off(gateway: &Gateway) -> Result<()> {
    let statuses = ask_for(gateway, "500").await?;
    ensure!(
        statuses.contains(&503),
        "the broken endpoint is not cut off: {statuses:?}"
    );
    Ok(())
}

async fn is_back(gateway: &Gateway) -> Result<()> {
    let statuses = ask_for(gateway, "200").await?;
    ensure!(
        statuses.iter().all(|status| *status == 200),
        "the healed endpoint is not back: {statuses:?}"
    );
    let metrics = gateway.metrics().await?;
    let states = metrics.positive("resilience4j_circuitbreaker_state", BREAKER);
    ensure!(
        matches!(states[..], [(labels, _)] if labels.contains(r#"state="closed""#)),
        "the healed endpoint's circuit is not closed: {states:?}"
    );
    Ok(())
}

async fn use_the_others(stage: &Stage) -> Result<()> {
    let mut client = Client::new(stage.gateway.port, Protocol::KeepAlive);
    while stage.is_running() {
        for path in HEALTHY {
            let status = client.ask(Method::GET, path, &[]).await?.status;
            ensure!(status == 200, "the healthy {path} got {status}");
        }
        sleep(PAUSE).await;
    }
    Ok(())
}
