//! The wrong runs of each policy, as JSON or as text.

use serde::Serialize;

use super::record::{Interval, RunFigures};
use crate::text::{Table, percent, printable, time};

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

#[derive(Serialize)]
pub(super) struct PolicyRuns {
    name: String,
    wrong_runs: usize,
    most_refused_in_health: f64,
    runs: Vec<RunResult>,
}

#[derive(Serialize)]
pub(super) struct RunResult {
    pub(super) seed: u64,
    pub(super) traffic: String,
    pub(super) fault: Option<String>,
    #[serde(flatten)]
    pub(super) figures: RunFigures,
    /// Kept only if there is a single run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) parts: Vec<Interval>,
}

impl PolicyRuns {
    pub(super) fn new(name: &str, runs: Vec<RunResult>) -> Self {
        let refused = runs.iter().map(|run| run.figures.refused_in_health);
        Self {
            name: name.into(),
            wrong_runs: runs.iter().filter(|run| run.fault.is_some()).count(),
            most_refused_in_health: refused.fold(0.0, f64::max),
            runs,
        }
    }

    /// The figure that this share of the runs stay within.
    fn quantile(&self, share: f64, figure: fn(&RunFigures) -> Option<f64>) -> Option<f64> {
        let mut figures = Vec::from_iter(self.runs.iter().filter_map(|run| figure(&run.figures)));
        figures.sort_by(f64::total_cmp);
        let place = (share * figures.len() as f64) as usize;
        figures.get(place).copied()
    }

    /// The first wrong runs, or the course of a single run.
    fn details(&self) -> String {
        let shown = (self.runs.iter()).filter(|run| run.fault.is_some() || !run.parts.is_empty());
        let describe = |run @ RunResult { seed, traffic, .. }: &RunResult| {
            let (name, course) = (printable(&self.name), course(&run.parts));
            let fault = run.fault.as_deref().unwrap_or("right");
            format!("\n{name}, seed {seed}: {fault}\n  {traffic}\n{course}")
        };
        shown.take(LISTED).map(describe).collect()
    }
}

fn course(parts: &[Interval]) -> String {
    if parts.is_empty() {
        return String::new();
    }
    let mut table = Table::new(parts, "from", |it| time(it.start_s));
    table.column("calls", |it| it.calls.to_string());
    table.column("cut off", |it| it.refused_by_breaker.to_string());
    table.column("over the limit", |it| it.refused_by_limit.to_string());
    table.column("good", |it| it.good.to_string());
    table.column("lost", |it| it.lost.to_string());
    table.column("limit", |it| {
        it.limit.map_or("-".into(), |it| it.to_string())
    });
    format!("\n{}", table.text())
}

impl RandomReport {
    pub(in crate::simulate) fn text(&self) -> String {
        Vec::from_iter(self.traffic.iter().map(|it| self.section(it))).join("\n")
    }

    fn section(&self, RandomSection { name, breakers }: &RandomSection) -> String {
        let Self { runs, seed, .. } = *self;
        let most_refused = |it: &PolicyRuns| percent(it.most_refused_in_health);
        let goodput = |it: &PolicyRuns| percent(it.quantile(0.5, |figures| figures.goodput));
        let latency = |it: &PolicyRuns, share| {
            let times = it.quantile(share, |figures| figures.latency);
            times.map_or("-".into(), |times| format!("{times:.1}x"))
        };
        let mut table = Table::new(breakers, "policy", |it| printable(&it.name));
        table.column("wrong runs", |it| it.wrong_runs.to_string());
        table.column("share", |it| percent(it.wrong_runs as f64 / runs as f64));
        table.column("most refused in health", most_refused);
        table.column("goodput p50", goodput);
        table.column("latency p50", |it| latency(it, 0.5));
        table.column("latency p90", |it| latency(it, 0.9));
        let details = String::from_iter(breakers.iter().map(PolicyRuns::details));
        let table = table.text();
        format!("{name}: {runs} runs, from seed {seed}\n\n{table}{details}")
    }
}
