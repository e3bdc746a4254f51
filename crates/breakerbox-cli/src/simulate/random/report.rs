//! The wrong runs of each policy, as JSON or as text.

use serde::Serialize;

use super::draw::Draw;
use super::record::{Part, Verdict};
use crate::simulate::table::aligned;
use crate::simulate::text::{percent, printable, time};

/// The text lists this many wrong runs of each policy. The JSON has every run.
const LISTED: usize = 10;

#[derive(Serialize)]
pub(in crate::simulate) struct Report {
    seed: u64,
    runs: u32,
    traffic: Vec<Section>,
}

#[derive(Serialize)]
pub(super) struct Section {
    name: &'static str,
    breakers: Vec<Row>,
}

#[derive(Serialize)]
pub(super) struct Row {
    name: String,
    wrong_runs: usize,
    most_refused_in_health: f64,
    runs: Vec<Run>,
}

#[derive(Serialize)]
struct Run {
    seed: u64,
    traffic: String,
    fault: Option<String>,
    #[serde(flatten)]
    verdict: Verdict,
    /// Kept only if there is a single run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    parts: Vec<Part>,
}

impl Row {
    pub(super) fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            wrong_runs: 0,
            most_refused_in_health: 0.0,
            runs: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, seed: u64, draw: &Draw, verdict: Verdict, parts: &[Part]) {
        let fault = verdict.fault();
        self.wrong_runs += usize::from(fault.is_some());
        self.most_refused_in_health = self.most_refused_in_health.max(verdict.refused_in_health);
        self.runs.push(Run {
            seed,
            traffic: draw.to_string(),
            fault,
            verdict,
            parts: parts.into(),
        });
    }

    /// The figure that this share of the runs stay within.
    fn quantile(&self, share: f64, figure: fn(&Verdict) -> Option<f64>) -> Option<f64> {
        let mut figures = Vec::from_iter(self.runs.iter().filter_map(|run| figure(&run.verdict)));
        figures.sort_by(f64::total_cmp);
        figures
            .get((share * figures.len() as f64) as usize)
            .copied()
    }

    fn cells(&self) -> Vec<String> {
        let times = |it: Option<f64>| it.map_or("-".into(), |times| format!("{times:.1}x"));
        vec![
            printable(&self.name),
            self.wrong_runs.to_string(),
            percent(Some(self.wrong_runs as f64 / self.runs.len() as f64)),
            percent(Some(self.most_refused_in_health)),
            percent(self.quantile(0.5, |verdict| verdict.goodput)),
            times(self.quantile(0.5, |verdict| verdict.latency)),
            times(self.quantile(0.9, |verdict| verdict.latency)),
        ]
    }

    /// The first wrong runs, or the course of a single run.
    fn details(&self) -> String {
        let shown = (self.runs.iter()).filter(|run| run.fault.is_some() || !run.parts.is_empty());
        let describe = |run: &Run| {
            let (name, fault) = (printable(&self.name), run.fault.as_deref());
            let (seed, fault) = (run.seed, fault.unwrap_or("right"));
            format!(
                "\n{name}, seed {seed}: {fault}\n  {}\n{}",
                run.traffic,
                course(&run.parts)
            )
        };
        shown.take(LISTED).map(describe).collect()
    }
}

fn course(parts: &[Part]) -> String {
    if parts.is_empty() {
        return String::new();
    }
    let headings = [
        "from",
        "calls",
        "cut off",
        "over the limit",
        "good",
        "lost",
        "limit",
    ];
    let cells = |part: &Part| {
        vec![
            time(part.start_s),
            part.calls.to_string(),
            part.refused_by_breaker.to_string(),
            part.refused_by_limit.to_string(),
            part.good.to_string(),
            part.lost.to_string(),
            part.limit.map_or("-".into(), |limit| limit.to_string()),
        ]
    };
    let mut rows = vec![headings.map(String::from).into()];
    rows.extend(parts.iter().map(cells));
    format!("\n{}", aligned(&rows))
}

impl Section {
    pub(super) fn new(name: &'static str, breakers: Vec<Row>) -> Self {
        Self { name, breakers }
    }
}

impl Report {
    pub(super) fn new(traffic: Vec<Section>, seed: u64, runs: u32) -> Self {
        Self {
            seed,
            runs,
            traffic,
        }
    }

    pub(in crate::simulate) fn text(&self) -> String {
        let headings = [
            "policy",
            "wrong runs",
            "share",
            "most refused in health",
            "goodput p50",
            "latency p50",
            "latency p90",
        ];
        let section = |Section { name, breakers }: &Section| {
            let mut rows = vec![headings.map(String::from).into()];
            rows.extend(breakers.iter().map(Row::cells));
            let details = String::from_iter(breakers.iter().map(Row::details));
            let (runs, seed, table) = (self.runs, self.seed, aligned(&rows));
            format!("{name}: {runs} runs, from seed {seed}\n\n{table}{details}")
        };
        Vec::from_iter(self.traffic.iter().map(section)).join("\n")
    }
}
