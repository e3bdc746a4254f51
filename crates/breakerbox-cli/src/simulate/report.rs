//! Adds up the scores of the runs, and writes their means as JSON.

use serde_json::{Value, json};

use super::contenders::Contender;
use super::score::RunScore;
use super::traffic::CallCounts;

/// The results of one scenario or log, or of all traffic together.
pub(super) struct Section {
    pub(super) name: String,
    pub(super) runs: u32,
    /// Whether the true failure rate is known, which regret and the times to open and to recover need.
    pub(super) knows_truth: bool,
    /// How a log was read.
    pub(super) notes: Vec<String>,
    /// Each contender's score, summed over the runs.
    pub(super) rows: Vec<RunScore>,
}

pub(super) fn to_json(traffic: &[Section], total: &Section, seed: u64) -> Value {
    let traffic = Vec::from_iter(traffic.iter().map(Section::to_json));
    json!({"seed": seed, "runs": total.runs, "traffic": traffic, "total": total.to_json()})
}

impl Section {
    pub(super) fn new(name: &str, contenders: &[Contender], runs: u32) -> Self {
        let row = |contender: &Contender| RunScore {
            name: contender.name.clone(),
            ..RunScore::default()
        };
        Self {
            name: name.into(),
            runs,
            knows_truth: true,
            notes: Vec::new(),
            rows: contenders.iter().map(row).collect(),
        }
    }

    pub(super) fn total(sections: &[Self], contenders: &[Contender], runs: u32) -> Self {
        let mut total = Self::new("total", contenders, runs);
        for section in sections {
            total.add(&section.rows);
            total.knows_truth &= section.knows_truth;
            for (sum, row) in total.rows.iter_mut().zip(&section.rows) {
                if let Some((sum, load)) = sum.load.as_mut().zip(row.load.as_ref()) {
                    sum.goodput_of_each.extend(load.goodput());
                    // Each scenario has groups of its own.
                    sum.groups.clear();
                }
            }
        }
        total
    }

    /// Adds a score for each contender.
    pub(super) fn add(&mut self, scores: &[RunScore]) {
        for (sum, run) in self.rows.iter_mut().zip(scores) {
            sum.score += run.score;
            sum.endpoints_cut_off.extend(run.endpoints_cut_off.clone());
            sum.timeline.clone_from(&run.timeline);
            if let Some(load) = &run.load {
                sum.load.get_or_insert_default().add(load);
            }
        }
    }

    pub(super) fn has_workers(&self) -> bool {
        self.rows[0].load.is_some()
    }

    pub(super) fn mean(&self, sum: u64) -> f64 {
        self.mean_seconds(sum as f64)
    }

    pub(super) fn mean_seconds(&self, sum: f64) -> f64 {
        sum / f64::from(self.runs)
    }

    /// The traffic's mean duration, calls and failing calls. The first contender is a preset, which gets every call.
    pub(super) fn traffic(&self) -> [f64; 3] {
        let RunScore { score, load, .. } = &self.rows[0];
        let failed = (load.as_ref()).map_or(score.counts.failed(), |it| it.bound_to_fail);
        let duration = self.mean_seconds(score.duration);
        [duration, self.mean(score.counts.all()), self.mean(failed)]
    }

    fn to_json(&self) -> Value {
        let [duration, calls, failed] = self.traffic();
        let troubles = self.mean(self.rows[0].score.to_open.begun);
        json!({
            "name": self.name,
            "duration_s": duration,
            "calls": calls,
            "failed_calls": failed,
            "troubles": self.knows_truth.then_some(troubles),
            "notes": self.notes,
            "breakers": Vec::from_iter(self.rows.iter().map(|row| self.row_to_json(row))),
        })
    }

    fn row_to_json(&self, row @ RunScore { score, .. }: &RunScore) -> Value {
        let if_known = |figure: f64| self.knows_truth.then_some(figure);
        let mut json = json!({
            "name": row.name,
            "calls": self.mean(score.counts.all()),
            "failed_let_through": self.mean(score.counts.failed_admitted),
            "good_refused": self.mean(score.counts.good_refused),
            "failed_refused": self.mean(score.counts.failed_refused),
            "openings": self.mean(score.openings),
            "endpoint_openings": self.mean(score.endpoint_openings),
            "endpoints_cut_off": row.endpoints_cut_off,
            "instance_openings": self.mean(score.instance_openings),
            "charged_to_clients": self.mean(score.charged_to_clients),
            "unknown_let_through": self.mean(score.unknown_admitted),
            "unknown_refused": self.mean(score.unknown_refused),
            "unknown_probes": self.mean(score.unknown_probes),
            "comparable": score.hidden_episodes == 0,
            "time_not_closed_s": self.mean_seconds(score.time_not_closed),
            "troubles_caught": if_known(self.mean(score.to_open.ended)),
            "troubles_not_recovered": if_known(self.mean(score.to_recover.missed())),
            "time_to_open_s": score.to_open.mean().and_then(if_known),
            "time_to_recover_s": score.to_recover.mean().and_then(if_known),
            "regret_s": if_known(self.mean_seconds(score.regret)),
        });
        let group = |(name, counts): &(String, CallCounts)| {
            json!({
                "name": name,
                "calls": self.mean(counts.all()),
                "served": counts.share(counts.good_admitted),
                "refused": counts.share(counts.refused()),
            })
        };
        if let Some(load) = &row.load {
            json["goodput"] = load.goodput().into();
            json["good_replies"] = self.mean(score.counts.good_admitted).into();
            json["latency_p50_s"] = load.latency(0.5).into();
            json["latency_p99_s"] = load.latency(0.99).into();
            if !load.groups.is_empty() {
                json["groups"] = load.groups.iter().map(group).collect();
            }
        }
        json
    }
}
