//! Those who watch the admin port.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use tokio::time::{sleep, timeout};

use super::Stage;
use crate::Result;
use crate::client::{Client, PATIENCE, Protocol};
use crate::gateway::ask;
use crate::order::Order;
use crate::wire;

const STREAM: &str = "/hystrix.stream";

/// Polls as the dashboard's page does, and scrapes as Prometheus does.
pub async fn poll(stage: Arc<Stage>) -> Result<()> {
    let mut client = Client::new(stage.gateway.admin, Protocol::KeepAlive);
    ask(&mut client, "/", None).await?;
    while stage.is_running() {
        for path in [
            "/status",
            "/status?cards=48&breaker=flaky",
            "/actuator/health",
            "/actuator/circuitbreakerevents",
        ] {
            serde_json::from_str::<serde_json::Value>(&ask(&mut client, path, None).await?)?;
        }
        stage.gateway.metrics().await?;
        sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}

/// Reads the live stream throughout, beside a viewer of it that reads nothing.
pub async fn follow(stage: Arc<Stage>) -> Result<()> {
    let port = stage.gateway.admin;
    let _stalled = wire::open(port, wire::head(STREAM, Order::default(), "")).await?;
    let mut client = Client::new(port, Protocol::KeepAlive);
    let request = client.request(STREAM, Order::default())?;
    let mut stream = client.send(request).await?.into_body();
    while stage.is_running() {
        let frame = timeout(PATIENCE, stream.frame())
            .await
            .map_err(|_| "the live stream fell silent")?;
        frame.ok_or("the live stream ended")??;
    }
    Ok(())
}
