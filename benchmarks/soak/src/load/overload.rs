//! Surges of browsing on an upstream with few workers, beside a critical route that must be served.
//!
//! The two routes share an adaptive bulkhead. All clients speak HTTP/2, so a surge adds few descriptors.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::{interval, sleep};

use super::Stage;
use super::traffic::Tally;
use crate::Result;
use crate::client::{Client, Outcome, Protocol};
use crate::order::{KB, Order};
use crate::upstream::WORKERS;
use crate::verdict::ensure;

/// Milliseconds for which a request keeps a worker. That is long beside the delays of a busy machine.
const WORK: usize = 250;
/// The requests that the upstream can serve in a second.
const CAPACITY: u64 = (WORKERS * 1_000 / WORK) as u64;
const SURGE_RATE: u64 = 3 * CAPACITY;
const SURGE_SECONDS: u64 = 20;
const CALM: Duration = Duration::from_secs(5);
/// Enough that no connection reaches its limit on streams.
const CONNECTIONS: usize = 8;

pub async fn run(stage: Arc<Stage>) -> Result<()> {
    let (surges, served) = tokio::try_join!(surge_by_turns(&stage), check_out(&stage))?;
    println!("surges shed: {surges}, beside {served} critical requests that were all served");
    Ok(())
}

fn order() -> Order {
    Order::new(0, KB).delayed(WORK)
}

async fn check_out(stage: &Stage) -> Result<usize> {
    let mut client = Client::new(stage.gateway.port, Protocol::Http2);
    let mut served = 0;
    while stage.is_running() {
        let outcome = client.place("/scarce/checkout", order()).await;
        let at = stage.began.elapsed();
        ensure!(
            outcome == Outcome::Whole,
            "a critical request at {at:.1?} was {outcome:?}"
        );
        served += 1;
    }
    Ok(served)
}

async fn surge_by_turns(stage: &Stage) -> Result<usize> {
    let mut surges = 0;
    sleep(CALM).await;
    while stage.is_running() {
        let began = Instant::now();
        let mut tally = surge(stage.gateway.port).await?;
        let summary = format!("{tally:?} in {:.1?}", began.elapsed());
        let [served, refused, late] = [Outcome::Whole, Outcome::Status(503), Outcome::Status(504)]
            .map(|outcome| tally.remove(&outcome).unwrap_or(0));
        ensure!(tally.is_empty(), "a surge had other outcomes: {summary}");
        // The requests that come before the gateway has seen the overload may time out.
        ensure!(refused > 2 * late, "a surge was not shed: {summary}");
        ensure!(
            served >= CAPACITY * SURGE_SECONDS / 2,
            "a surge was served at under half of the upstream's rate: {summary}"
        );
        surges += 1;
        sleep(CALM).await;
    }
    Ok(surges)
}

/// Sends requests at an even rate, without waiting for replies.
async fn surge(port: u16) -> Result<Tally> {
    let mut connections = [(); CONNECTIONS].map(|()| Client::new(port, Protocol::Http2));
    let mut turns = interval(Duration::from_nanos(1_000_000_000 / SURGE_RATE));
    let mut requests = JoinSet::new();
    for number in 0..(SURGE_RATE * SURGE_SECONDS) as usize {
        turns.tick().await;
        let mut client = connections[number % CONNECTIONS].sibling().await?;
        requests.spawn(async move { client.place("/scarce/browsing", order()).await });
    }
    let mut tally = Tally::new();
    for outcome in requests.join_all().await {
        *tally.entry(outcome).or_default() += 1;
    }
    Ok(tally)
}
