//! The long run: traffic, failing upstreams, reloads, rude and unfair clients, tokens, CORS, changing
//! addresses, a broken endpoint, an overload and viewers, all at once.

mod addresses;
mod cors;
mod endpoints;
mod fleet;
mod overload;
mod rude;
mod tokens;
mod traffic;
mod trouble;
mod unfair;
mod usage;
mod viewers;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use crate::Result;
use crate::client::{Client, Outcome, Protocol};
use crate::gateway::{Gateway, MEMORY_CAP, eventually};
use crate::order::{KB, Order};
use crate::verdict::{Check, Verdict, ensure};
use traffic::KINDS;
use trouble::Scene;

const BULKHEAD_SLOTS: usize = 4;

/// The breakers of the upstreams that fail. An instance's name starts with its service's.
const MAY_OPEN: [&str; 7] = [
    "flaky", "flaky-h2", "hedge", "retry", "fallback", "fixed", "both",
];

/// What all parts of the run share.
struct Stage {
    gateway: Gateway,
    scene: Scene,
    verdict: Verdict,
    began: Instant,
    has_stopped: AtomicBool,
}

impl Stage {
    fn is_running(&self) -> bool {
        !self.has_stopped.load(Relaxed)
    }
}

pub async fn run(
    binary: &Path,
    duration: Duration,
    sabotage: Option<Check>,
    verdict: &Verdict,
) -> Result<()> {
    let scene = Scene::new(binary, sabotage, verdict)?;
    let gateway = Gateway::start(binary, MEMORY_CAP, &scene.config(0))?;
    eventually(|| fleet::is_whole(&gateway)).await?;
    // Time for the connection that found the port open to go.
    tokio::time::sleep(Duration::from_millis(500)).await;
    let at_rest = gateway.descriptors()?;
    let stage = Arc::new(Stage {
        gateway,
        scene,
        verdict: verdict.clone(),
        began: Instant::now(),
        has_stopped: AtomicBool::new(false),
    });
    let share = || Arc::clone(&stage);

    let traffic: Vec<_> = KINDS
        .iter()
        .map(|kind| tokio::spawn(kind.run(share())))
        .collect();
    let rude = tokio::spawn(rude::run(share()));
    let unfair = unfair::HABITS.map(|habit| verdict.spawn(Check::Answers, habit.run(share())));
    let others = [
        verdict.spawn(Check::Answers, viewers::poll(share())),
        verdict.spawn(Check::Answers, viewers::follow(share())),
        verdict.spawn(Check::Tokens, tokens::run(share())),
        verdict.spawn(Check::Cors, cors::run(share())),
        verdict.spawn(Check::Addresses, addresses::run(share())),
        verdict.spawn(Check::Endpoints, endpoints::run(share())),
        verdict.spawn(Check::Overload, overload::run(share())),
        verdict.spawn(Check::Reloads, trouble::reload(share())),
        verdict.spawn(Check::Coverage, trouble::leak_descriptors(share())),
    ];
    let watched = tokio::select! {
        watched = usage::watch(&stage, duration) => watched,
        never = stage.scene.fail_in_turns() => match never {},
    };
    stage.scene.heal();
    let settle =
        |check, result: Result<()>| result.unwrap_or_else(|error| verdict.fail(check, error));
    settle(Check::Memory, watched);
    // Only calls close a circuit, so the traffic goes on until all are closed.
    _ = eventually(|| circuits_are_closed(&stage.gateway)).await;
    stage.has_stopped.store(true, Relaxed);
    let seconds = stage.began.elapsed().as_secs_f64();

    let mut requests = 0;
    for (kind, tally) in KINDS.iter().zip(traffic) {
        let tally = tally.await??;
        println!("  {:<18} {tally:?}", kind.name);
        kind.check_coverage(&tally, verdict);
        requests += tally.values().sum::<u64>();
    }
    println!(
        "{requests} requests in {seconds:.0} s, {:.0} a second, and {} clients that stalled or vanished",
        requests as f64 / seconds,
        rude.await?
    );
    for task in others.into_iter().chain(unfair) {
        task.await?;
    }
    let gateway = &stage.gateway;
    settle(Check::Circuits, circuits_are_closed(gateway).await);
    settle(
        Check::Circuits,
        eventually(|| nothing_is_held(gateway)).await,
    );
    settle(Check::Coverage, policies_have_acted(gateway).await);
    settle(
        Check::Descriptors,
        eventually(|| descriptors_are_back(gateway, at_rest)).await,
    );
    settle(Check::Coverage, fleet::is_whole(gateway).await);
    let log = gateway.log()? + &stage.scene.fleet.peer.log()?;
    for line in log.lines().filter(|line| is_opening(line)) {
        let name = line.split_once("breaker=").map_or("", |(_, rest)| rest);
        let name = name.trim_start_matches('"').split(['"', ' ', '@']).next();
        let may_open = MAY_OPEN.contains(&name.unwrap_or("")) || line.contains(endpoints::BREAKER);
        verdict.require(Check::Blame, may_open, line);
    }
    if let Some(place) = log.find("panicked") {
        verdict.fail(
            Check::Answers,
            log[place..].lines().take(2).collect::<String>(),
        );
    }
    settle(Check::Answers, gateway.still_serves().await);
    Ok(())
}

fn is_opening(line: &str) -> bool {
    line.contains("from=closed") && line.contains("to=open")
}

async fn circuits_are_closed(gateway: &Gateway) -> Result<()> {
    let metrics = gateway.metrics().await?;
    let mut states = metrics.positive("resilience4j_circuitbreaker_state", "");
    ensure!(!states.is_empty(), "no circuit is listed");
    states.retain(|(labels, _)| !labels.contains(r#"state="closed""#));
    ensure!(states.is_empty(), "not closed: {states:?}");
    Ok(())
}

/// No permit and no slot has leaked.
async fn nothing_is_held(gateway: &Gateway) -> Result<()> {
    let metrics = gateway.metrics().await?;
    let calls = metrics.positive("breakerbox_breaker_in_flight_calls", "");
    ensure!(calls.is_empty(), "still in flight: {calls:?}");
    let fill = (0..BULKHEAD_SLOTS).map(|_| async {
        Client::new(gateway.port, Protocol::Fresh)
            .place("/bulkhead", Order::new(0, KB).delayed(300))
            .await
    });
    let outcomes = join_all(fill).await;
    ensure!(
        outcomes.iter().all(|outcome| *outcome == Outcome::Whole),
        "the bulkhead has lost a slot: {outcomes:?}"
    );
    Ok(())
}

/// What clients cannot tell from a plain success.
async fn policies_have_acted(gateway: &Gateway) -> Result<()> {
    let metrics = gateway.metrics().await?;
    let counts = [
        ("retries", "retries", r#""retry""#),
        ("hedges", "retries", r#""hedge""#),
        ("fallbacks to a route", "fallbacks", r#""fallback""#),
        ("timeouts", "requests", r#""504""#),
        ("reloads applied", "reloads", "applied"),
        ("reloads rejected", "reloads", "rejected"),
    ]
    .map(|(what, metric, part)| {
        (
            what,
            metrics.sum(&format!("breakerbox_gateway_{metric}_total"), part),
        )
    });
    let openings = gateway
        .log()?
        .lines()
        .filter(|line| is_opening(line))
        .count();
    for (what, count) in counts
        .into_iter()
        .chain([("closed circuits opened", openings as f64)])
    {
        println!("{what}: {count}");
        ensure!(count > 0.0, "there were no {what}");
    }
    Ok(())
}

async fn descriptors_are_back(gateway: &Gateway, at_rest: usize) -> Result<()> {
    let now = gateway.descriptors()?;
    ensure!(
        now <= at_rest,
        "{now} are open at rest, and {at_rest} were at the start"
    );
    println!("descriptors at rest: {at_rest} before, {now} after");
    Ok(())
}
