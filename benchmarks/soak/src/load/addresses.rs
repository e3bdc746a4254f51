//! A name whose addresses keep changing, and whose DNS server fails at times.
//!
//! No address is used twice, so whatever the gateway kept of old addresses would show in its memory.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use hyper::Method;
use tokio::time::sleep;

use super::Stage;
use crate::Result;
use crate::client::{Client, Protocol};
use crate::gateway::{Gateway, eventually};
use crate::upstream::ADDRESS;
use crate::verdict::{Check, ensure};

const FIRST: Ipv4Addr = Ipv4Addr::new(127, 1, 0, 1);
const PAUSE: Duration = Duration::from_secs(1);
/// Enough requests to reach each of a few instances.
const REQUESTS: usize = 12;

/// In each turn one address goes, one stays and one comes.
pub fn of_turn(turn: u32) -> Vec<Ipv4Addr> {
    Vec::from([turn, turn + 1].map(|n| Ipv4Addr::from_bits(FIRST.to_bits() + n)))
}

pub async fn run(stage: Arc<Stage>) -> Result<()> {
    let (gateway, dns) = (&stage.gateway, &stage.scene.dns);
    let mut turn = 0;
    while stage.is_running() {
        let gone = of_turn(turn)[0];
        turn += 1;
        let addresses = of_turn(turn);
        let stale = (stage.scene.sabotage == Some(Check::Addresses)).then_some(gone);
        dns.set(addresses.iter().copied().chain(stale).collect());
        eventually(|| are_used(gateway, &addresses)).await?;
        eventually(|| is_forgotten(gateway, gone, &addresses)).await?;
        if turn % 4 == 0 {
            dns.fail();
        }
        sleep(PAUSE).await;
        // The known addresses must stay while DNS fails.
        eventually(|| are_used(gateway, &addresses)).await?;
    }
    dns.set(of_turn(turn));
    println!("changes of address: {turn}");
    Ok(())
}

async fn are_used(gateway: &Gateway, addresses: &[Ipv4Addr]) -> Result<()> {
    let mut client = Client::new(gateway.port, Protocol::KeepAlive);
    let mut used = BTreeSet::<Ipv4Addr>::new();
    for _ in 0..REQUESTS {
        let reply = client.ask(Method::GET, "/moving", &[]).await?;
        ensure!(reply.status == 200, "a request got {}", reply.status);
        let address = reply.headers.get(ADDRESS).ok_or("no upstream answered")?;
        used.insert(address.to_str()?.parse()?);
    }
    ensure!(
        used.iter().eq(addresses),
        "requests went to {used:?}, not to {addresses:?}"
    );
    Ok(())
}

async fn is_forgotten(gateway: &Gateway, gone: Ipv4Addr, present: &[Ipv4Addr]) -> Result<()> {
    let metrics = gateway.get("/metrics").await?;
    let is_listed = |address: &Ipv4Addr| metrics.contains(&format!("{address}:"));
    ensure!(!is_listed(&gone), "{gone} is still in the metrics");
    ensure!(
        present.iter().all(is_listed),
        "one of {present:?} is not in the metrics"
    );
    Ok(())
}
