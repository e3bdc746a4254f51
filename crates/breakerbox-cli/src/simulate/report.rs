//! The results, as means over the runs. The JSON output is these types as they stand.

use std::collections::BTreeSet;

use serde::Serialize;

use super::contenders::Contender;
use super::score::RunScore;
use super::traffic::CallCounts;

#[derive(Serialize)]
pub(super) struct ScoreReport {
    pub(super) seed: u64,
    pub(super) runs: u32,
    pub(super) traffic: Vec<Section>,
    /// All traffic together.
    pub(super) total: Section,
}

#[derive(Serialize)]
pub(super) struct Section {
    pub(super) name: String,
    pub(super) duration_s: f64,
    pub(super) calls: f64,
    pub(super) failed_calls: f64,
    pub(super) troubles: Option<f64>,
    /// How a log was read.
    pub(super) notes: Vec<String>,
    pub(super) breakers: Vec<PolicyRow>,
}

/// One contender's results. Figures that need the true failure rate are `None` for a log.
#[derive(Serialize)]
pub(super) struct PolicyRow {
    pub(super) name: String,
    /// The calls offered to the breaker. With a config, only the calls of the breaker's routes count.
    pub(super) calls: f64,
    pub(super) failed_let_through: f64,
    pub(super) good_refused: f64,
    pub(super) failed_refused: f64,
    pub(super) openings: f64,
    pub(super) endpoint_openings: f64,
    pub(super) endpoints_cut_off: BTreeSet<String>,
    pub(super) instance_openings: f64,
    pub(super) charged_to_clients: f64,
    pub(super) unknown_let_through: f64,
    pub(super) unknown_refused: f64,
    /// Unknown calls that met a half-open circuit, and so might have closed it sooner.
    pub(super) unknown_probes: f64,
    /// False if the breaker admitted so many unknown calls that the other figures are incomplete.
    pub(super) comparable: bool,
    pub(super) time_not_closed_s: f64,
    pub(super) troubles_caught: Option<f64>,
    pub(super) troubles_not_recovered: Option<f64>,
    pub(super) time_to_open_s: Option<f64>,
    pub(super) time_to_recover_s: Option<f64>,
    pub(super) regret_s: Option<f64>,
    /// Only for a scenario with workers.
    #[serde(flatten)]
    pub(super) load: Option<LoadRow>,
}

#[derive(Serialize)]
pub(super) struct LoadRow {
    pub(super) goodput: Option<f64>,
    pub(super) good_replies: f64,
    pub(super) latency_p50_s: Option<f64>,
    pub(super) latency_p99_s: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) groups: Vec<GroupRow>,
}

/// The shares are of the group's own calls.
#[derive(Serialize)]
pub(super) struct GroupRow {
    pub(super) name: String,
    pub(super) calls: f64,
    pub(super) served: Option<f64>,
    pub(super) refused: Option<f64>,
}

/// The scores on some traffic, summed over the runs, in the order of the contenders.
pub(super) struct ScoreSums {
    pub(super) name: String,
    pub(super) knows_truth: bool,
    pub(super) notes: Vec<String>,
    pub(super) scores: Vec<RunScore>,
}

impl ScoreSums {
    pub(super) fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            knows_truth: true,
            notes: Vec::new(),
            scores: Vec::new(),
        }
    }

    /// Adds one run's score for each contender.
    pub(super) fn add(&mut self, runs: &[RunScore]) {
        self.scores.resize_with(runs.len(), RunScore::default);
        for (sum, run) in self.scores.iter_mut().zip(runs) {
            sum.score += run.score;
            sum.endpoints_cut_off.extend(run.endpoints_cut_off.clone());
            if let Some(load) = &run.load {
                sum.load.get_or_insert_default().add(load);
            }
        }
    }

    fn section(&self, contenders: &[Contender], runs: u32) -> Section {
        let mean = |sum: u64| sum as f64 / f64::from(runs);
        let if_known = |figure: f64| self.knows_truth.then_some(figure);
        let group_row = |(name, counts): &(String, CallCounts)| {
            let share = |calls: u64| (counts.all() > 0).then(|| calls as f64 / counts.all() as f64);
            GroupRow {
                name: name.clone(),
                calls: mean(counts.all()),
                served: share(counts.good_admitted),
                refused: share(counts.good_refused + counts.failed_refused),
            }
        };
        let row = |(run @ RunScore { score, .. }, contender): (&RunScore, &Contender)| PolicyRow {
            name: contender.name.clone(),
            calls: mean(score.counts.all()),
            failed_let_through: mean(score.counts.failed_admitted),
            good_refused: mean(score.counts.good_refused),
            failed_refused: mean(score.counts.failed_refused),
            openings: mean(score.openings),
            endpoint_openings: mean(score.endpoint_openings),
            endpoints_cut_off: run.endpoints_cut_off.clone(),
            instance_openings: mean(score.instance_openings),
            unknown_let_through: mean(score.unknown_admitted),
            unknown_refused: mean(score.unknown_refused),
            unknown_probes: mean(score.unknown_probes),
            charged_to_clients: mean(score.charged_to_clients),
            comparable: score.hidden_episodes == 0,
            time_not_closed_s: score.time_not_closed / f64::from(runs),
            troubles_caught: if_known(mean(score.to_open.ended)),
            troubles_not_recovered: if_known(mean(score.to_recover.begun - score.to_recover.ended)),
            time_to_open_s: score.to_open.mean().and_then(if_known),
            time_to_recover_s: score.to_recover.mean().and_then(if_known),
            regret_s: if_known(score.regret / f64::from(runs)),
            load: run.load.as_ref().map(|load| LoadRow {
                goodput: load.goodput(),
                good_replies: mean(score.counts.good_admitted),
                latency_p50_s: load.latency(0.5),
                latency_p99_s: load.latency(0.99),
                groups: load.groups.iter().map(group_row).collect(),
            }),
        };
        // Every breaker saw the same traffic.
        let (any, load) = (self.scores[0].score, self.scores[0].load.as_ref());
        Section {
            duration_s: any.duration / f64::from(runs),
            calls: mean(any.counts.all()),
            failed_calls: mean(load.map_or(any.counts.failed(), |load| load.bound_to_fail)),
            troubles: if_known(mean(any.to_open.begun)),
            breakers: self.scores.iter().zip(contenders).map(row).collect(),
            name: self.name.clone(),
            notes: self.notes.clone(),
        }
    }
}

impl Section {
    pub(super) fn has_workers(&self) -> bool {
        self.breakers[0].load.is_some()
    }
}

impl ScoreReport {
    pub(super) fn new(sums: &[ScoreSums], contenders: &[Contender], seed: u64, runs: u32) -> Self {
        let mut total = ScoreSums::new("total");
        for sum in sums {
            total.add(&sum.scores);
            total.knows_truth &= sum.knows_truth;
        }
        let traffic = Vec::from_iter(sums.iter().map(|sum| sum.section(contenders, runs)));
        let mut total = total.section(contenders, runs);
        // Each scenario weighs the same, however many calls it has.
        for (index, row) in total.breakers.iter_mut().enumerate() {
            let Some(load) = &mut row.load else { continue };
            // Each scenario has groups of its own.
            load.groups.clear();
            let goodput = |section: &Section| section.breakers[index].load.as_ref()?.goodput;
            let each: Vec<_> = traffic.iter().filter_map(goodput).collect();
            load.goodput = (!each.is_empty()).then(|| each.iter().sum::<f64>() / each.len() as f64);
        }
        Self {
            seed,
            runs,
            traffic,
            total,
        }
    }
}
