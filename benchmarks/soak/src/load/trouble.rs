//! What is done to the gateway: failing upstreams, reloads and, to prove a check, sabotage.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use tokio::time::sleep;

use super::fleet::Fleet;
use super::{BULKHEAD_SLOTS, Stage, addresses, cors, tokens};
use crate::Result;
use crate::client::{Client, Protocol};
use crate::dns::{self, Dns};
use crate::gateway::{Gateway, eventually};
use crate::order::{KB, Order};
use crate::upstream::{Mood, Upstream};
use crate::verdict::{Check, Verdict, ensure};
use crate::wire;

const TURN: Duration = Duration::from_millis(1_500);
const RELOAD_PAUSE: Duration = Duration::from_secs(1);

/// The moods of the two flaky upstreams: each fails alone in every way, and both die together.
const TURNS: [[Mood; 2]; 10] = {
    use Mood::*;
    [
        [Healthy, Healthy],
        [Cutting, Healthy],
        [Dead, Healthy],
        [Healthy, Cutting],
        [Healthy, Hanging],
        [Failing, Healthy],
        [Healthy, Failing],
        [Hanging, Healthy],
        [Healthy, Dead],
        [Dead, Dead],
    ]
};

pub struct Scene {
    pub fleet: Fleet,
    pub dns: Dns,
    steady: Upstream,
    /// This upstream answers at every address of loopback.
    moving: Upstream,
    /// The overload has an upstream to itself, so that its reset streams disturb no other route.
    scarce: Upstream,
    flaky: [Upstream; 2],
    pub sabotage: Option<Check>,
}

impl Scene {
    pub fn new(binary: &Path, sabotage: Option<Check>, verdict: &Verdict) -> Result<Self> {
        let start = || Upstream::start(verdict);
        let steady = start()?;
        Ok(Self {
            fleet: Fleet::start(binary, steady.address)?,
            dns: Dns::start(addresses::of_turn(0), verdict)?,
            steady,
            // The soak has a network of its own, with no interface but loopback.
            moving: Upstream::start_at(Ipv4Addr::UNSPECIFIED, verdict)?,
            scarce: start()?,
            flaky: [start()?, start()?],
            sabotage,
        })
    }

    /// Each generation has a route and a breaker that the next one lacks.
    pub fn config(&self, generation: usize) -> String {
        let choose = |check, right, wrong| {
            if self.sabotage == Some(check) {
                wrong
            } else {
                right
            }
        };
        let both_origins = format!("{}, {}", cors::ALLOWED, cors::FOREIGN);
        let moving = format!("{}:{}", dns::NAME, self.moving.address.port());
        let passing = if self.sabotage == Some(Check::Memory) {
            1 + 100 * generation
        } else {
            1
        };
        let passing = (0..passing).map(|n| {
            format!("    - {{id: passing-{generation}-{n}, uri: 'no://op', predicates: [Path=/passing], filters: [CircuitBreaker]}}\n")
        });
        let routes = include_str!("routes.yml")
            .replace("PEER", &self.fleet.peer.port.to_string())
            .replace("RESPONSE_TIMEOUT", choose(Check::Answers, "400ms", "off"))
            .replace("AUDIENCES", choose(Check::Tokens, tokens::AUDIENCE, "any"))
            .replace("ORIGINS", choose(Check::Cors, cors::ALLOWED, &both_origins))
            .replace("ISOLATES", choose(Check::Endpoints, "true", "false"))
            .replace("LEVEL", choose(Check::Overload, "critical", "normal"))
            .replace("MOVING", &moving)
            .replace("STEADY", &self.steady.address.to_string())
            .replace("SCARCE", &self.scarce.address.to_string())
            .replace("FIRST", &self.flaky[0].address.to_string())
            .replace("SECOND", &self.flaky[1].address.to_string())
            .replace("SLOTS", &BULKHEAD_SLOTS.to_string())
            .replace("GENERATION", &generation.to_string());
        self.fleet.keys() + &routes + &passing.collect::<String>()
    }

    pub async fn fail_in_turns(&self) -> Infallible {
        loop {
            for moods in TURNS {
                for (upstream, mood) in self.flaky.iter().zip(moods) {
                    upstream.set(match (self.sabotage, mood) {
                        (Some(Check::Bodies), Mood::Cutting) => Mood::Forging,
                        (Some(Check::Answers), Mood::Dead) => Mood::Hanging,
                        (Some(Check::Coverage), _) => Mood::Healthy,
                        _ => mood,
                    });
                }
                if self.sabotage == Some(Check::Blame) {
                    self.steady.set(moods[0]);
                }
                sleep(TURN).await;
            }
        }
    }

    pub fn heal(&self) {
        self.steady.set(Mood::Healthy);
        self.flaky[0].set(Mood::Healthy);
        self.flaky[1].set(if self.sabotage == Some(Check::Circuits) {
            Mood::Dead
        } else {
            Mood::Healthy
        });
    }
}

/// In turn: a changed file, a changed file with SIGHUP, and a broken file.
pub async fn reload(stage: Arc<Stage>) -> Result<()> {
    let gateway = &stage.gateway;
    for generation in (1..).take_while(|_| stage.is_running()) {
        sleep(RELOAD_PAUSE).await;
        let config = stage.scene.config(generation);
        if generation % 3 == 0 {
            let before = gateway.reloads("rejected").await?;
            let slip = if stage.scene.sabotage == Some(Check::Reloads) {
                ""
            } else {
                "  no-such-key: 1\n"
            };
            gateway.rewrite(&(config + slip));
            eventually(|| gateway.has_reloaded("rejected", before)).await?;
            is_serving(gateway, generation - 1).await?;
        } else {
            gateway.rewrite(&config);
            if generation % 3 == 2 {
                gateway.signal(Signal::HUP)?;
            }
            eventually(|| is_serving(gateway, generation)).await?;
        }
    }
    Ok(())
}

async fn is_serving(gateway: &Gateway, generation: usize) -> Result<()> {
    let mut client = Client::new(gateway.port, Protocol::Fresh);
    let request = client.request("/passing", Order::new(0, KB))?;
    let reply = tokio::time::timeout(crate::client::PATIENCE, client.send(request)).await??;
    let served = reply.headers().get("x-generation");
    ensure!(
        served == Some(&generation.into()),
        "generation {served:?} is served, not {generation}"
    );
    Ok(())
}

/// As sabotage only: WebSockets that are never closed.
pub async fn leak_descriptors(stage: Arc<Stage>) -> Result<()> {
    while stage.scene.sabotage == Some(Check::Descriptors) && stage.is_running() {
        std::mem::forget(
            wire::open(stage.gateway.port, wire::UPGRADE)
                .await?
                .into_std()?,
        );
        sleep(Duration::from_millis(200)).await;
    }
    Ok(())
}
