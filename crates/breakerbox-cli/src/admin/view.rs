//! The fields of `GET /status` that the commands use. The server writes the texts, and sorts the worst first.

use hyper::StatusCode;
use serde::Deserialize;
use serde_json::Value;

use super::Admin;
use crate::Failure;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct View {
    pub(super) headline: String,
    pub(super) detail: String,
    /// The word for one of the `routes`, which in a program are pipelines or breakers.
    pub(super) unit: String,
    pub(super) routes: Vec<RouteStatus>,
    pub(super) outages: Vec<Outage>,
    pub(super) omitted_outages: usize,
    pub(super) fleet: Option<Fleet>,
}

#[derive(Deserialize)]
pub(super) struct RouteStatus {
    pub(super) name: String,
    pub(super) state: String,
    pub(super) summary: String,
    pub(super) recent: Counts,
    pub(super) reasons: Vec<Reason>,
    pub(super) parts: Vec<RoutePart>,
}

#[derive(Deserialize)]
pub(super) struct Counts {
    pub(super) served: f64,
    pub(super) failed: f64,
    pub(super) refused: f64,
    pub(super) retries: f64,
}

#[derive(Deserialize)]
pub(super) struct Reason {
    pub(super) outcome: String,
    pub(super) text: String,
    pub(super) recent: f64,
    pub(super) total: f64,
}

#[derive(Deserialize)]
pub(super) struct RoutePart {
    pub(super) kind: String,
    pub(super) name: String,
    pub(super) breaker: Option<String>,
    pub(super) state: String,
    pub(super) text: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Outage {
    pub(super) name: String,
    /// Milliseconds since 1970.
    pub(super) at: i64,
    pub(super) length_ms: f64,
    pub(super) ongoing: bool,
    pub(super) title: String,
    pub(super) cause: String,
    pub(super) cost: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Fleet {
    pub(super) store_reachable: bool,
    pub(super) nodes: u32,
}

impl Admin {
    /// Fetches the status, and returns it both parsed and as JSON.
    pub(super) fn view(&self) -> Result<(View, Value), Failure> {
        let json = self
            .ask("/status", None)?
            .map_err(|refusal| match refusal.status {
                StatusCode::NOT_FOUND => self.is_other_server(refusal.status),
                _ => self.explain(refusal),
            })?;
        let view = View::deserialize(&json).map_err(|_| self.is_other_server(StatusCode::OK))?;
        Ok((view, json))
    }
}
