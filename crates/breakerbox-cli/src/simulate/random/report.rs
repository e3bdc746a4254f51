//! The wrong runs of each policy, as JSON or as text.

use serde::Serialize;

use super::draw::Draw;
use super::record::{Interval, RunFigures};
use crate::simulate::table::aligned;
use crate::simulate::text::{percent, printable, time};

/// The text lists this many wrong runs of each policy. The JSON has every run.
const LISTED: usize = 10;

#[derive(Serialize)]
pub(in crate::simulate) struct RandomReport {
    pub(super) seed: u64,
    pub(super) runs: u32,
    pub(super) traffic: Vec<RandomSection>,
}

#[derive(Serialize)]
pub(super) struct RandomSection {
    pub(super) name: &'static str,
    pub(super) breakers: Vec<PolicyRuns>,
}

#[derive(Default, Serialize)]
pub(super) struct PolicyRuns {
    name: String,
    wrong_runs: usize,
    most_refused_in_health: f64,
    runs: Vec<RunResult>,
}

#[derive(Serialize)]
struct RunResult {
    seed: u64,
    traffic: String,
    fault: Option<String>,
    #[serde(flatten)]
    figures: RunFigures,
    /// Kept only if there is a single run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    parts: Vec<Interval>,
}

impl PolicyRuns {
    pub(super) fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, seed: u64, draw: &Draw, figures: RunFigures, parts: &[Interval]) {
        let fault = figures.fault();
        self.wrong_runs += usize::from(fault.is_some());
        self.most_refused_in_health = self.most_refused_in_health.max(figures.refused_in_health);
        self.runs.push(RunResult {
            seed,
            traffic: draw.to_string(),
            fault,
            figures,
            parts: parts.into(),
        });
    }

    /// The figure that this share of the runs stay within.
    fn quantile(&self, share: f64, figure: fn(&RunFigures) -> Option<f64>) -> Option<f64> {
        let mut figures = Vec::from_iter(self.runs.iter().filter_map(|run| figure(&run.figures)));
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
            percent(self.quantile(0.5, |figures| figures.goodput)),
            times(self.quantile(0.5, |figures| figures.latency)),
            times(self.quantile(0.9, |figures| figures.latency)),
        ]
    }

    /// The first wrong runs, or the course of a single run.
    fn details(&self) -> String {
        let shown = (self.runs.iter()).filter(|run| run.fault.is_some() || !run.parts.is_empty());
        let describe = |run: &RunResult| {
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

fn course(parts: &[Interval]) -> String {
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
    let cells = |part: &Interval| {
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

impl RandomReport {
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
        let section = |RandomSection { name, breakers }: &RandomSection| {
            let mut rows = vec![headings.map(String::from).into()];
            rows.extend(breakers.iter().map(PolicyRuns::cells));
            let details = String::from_iter(breakers.iter().map(PolicyRuns::details));
            let (runs, seed, table) = (self.runs, self.seed, aligned(&rows));
            format!("{name}: {runs} runs, from seed {seed}\n\n{table}{details}")
        };
        Vec::from_iter(self.traffic.iter().map(section)).join("\n")
    }
}
