//! The reply to `GET /status`, which `breakerbox status` reads back. The manual's page on the admin API describes the
//! fields. Reasons and states are strings, so that the command can read a later release's reply.

#![allow(missing_docs)]

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusReport {
    pub level: Level,
    pub headline: String,
    pub detail: String,
    /// What each card stands for: "route", "pipeline" or "breaker".
    pub unit: String,
    #[serde(flatten)]
    pub traffic: Traffic,
    pub routes: Vec<Card>,
    pub outages: Vec<OutageSummary>,
    pub omitted_outages: usize,
    pub fleet: Option<FleetSummary>,
    /// When the service was built. The history begins at this time.
    pub started_at: i64,
}

/// The colour of a unit or a part: red, amber, grey or green. The worst level sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Bad,
    Warn,
    Note,
    Good,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Card {
    pub name: String,
    pub level: Level,
    pub state: String,
    pub summary: String,
    pub counted: bool,
    #[serde(flatten)]
    pub traffic: Traffic,
    pub reasons: Vec<ReasonCounts>,
    pub parts: Vec<CardPart>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Traffic {
    pub rates: Rates,
    pub recent: RequestCounts,
    pub total: RequestCounts,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<Chart>,
}

/// The current requests per second.
#[derive(Debug, Serialize, Deserialize)]
pub struct Rates {
    pub served: f32,
    pub failed: f32,
    pub refused: f32,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestCounts {
    pub served: u64,
    pub failed: u64,
    pub refused: u64,
    pub retries: u64,
    pub fallbacks: u64,
    pub failed_fallbacks: u64,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Chart {
    pub slot_seconds: u64,
    /// The oldest point comes first. There are no points from before the unit or the server existed.
    pub points: Vec<[f32; 3]>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReasonCounts {
    pub outcome: String,
    pub reason: String,
    pub text: String,
    pub recent: u64,
    pub total: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CardPart {
    pub kind: String,
    pub name: String,
    /// The name by which an operator overrules the part's breaker, or `None` if the registry has no such breaker.
    pub breaker: Option<String>,
    pub level: Level,
    pub state: String,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<AttemptCounts>,
}

/// The attempts that an instance has served and that have failed, lately and in all.
#[derive(Debug, Serialize, Deserialize)]
pub struct AttemptCounts {
    pub recent: [u64; 2],
    pub total: [u64; 2],
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OutageSummary {
    pub name: String,
    /// Milliseconds since 1970.
    pub at: i64,
    pub length_ms: u64,
    pub length: String,
    pub ongoing: bool,
    pub title: String,
    pub cause: String,
    pub cost: String,
    pub failed: u64,
    pub refused: u64,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FleetSummary {
    pub store_reachable: bool,
    pub nodes: u32,
}
