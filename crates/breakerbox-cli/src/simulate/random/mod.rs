//! Random traffic. For each seed, `draw` picks the traffic and the dependency, and `play` runs them through the real
//! policies. `record` decides whether the run was wrong, and `report` counts the wrong runs.

mod draw;
mod play;
mod record;
mod report;

use fastrand::Rng;

use super::contenders::{Contender, Preset};
use super::progress::Progress;
use crate::output::CommandError;
pub(super) use draw::Condition;
use draw::{Draw, GROUP};
use play::play;
use report::{PolicyRuns, RandomReport, RandomSection, RunResult};

pub(super) const USUAL_RUNS: u32 = 200;

/// Plays `runs` draws of each condition, from `seed` on.
pub(super) fn run(
    conditions: &[Condition],
    contenders: &[Contender],
    seed: u64,
    runs: u32,
) -> Result<RandomReport, CommandError> {
    let progress = Progress::new(GROUP, Some(conditions.len() as u64 * u64::from(runs)));
    let mut traffic = Vec::new();
    for &condition in conditions {
        let mut results = Vec::from_iter(contenders.iter().map(|_| Vec::new()));
        for seed in (0..runs).map(|run| seed.wrapping_add(run.into())) {
            // Forking mixes the seed, so that neighbouring seeds give unrelated draws.
            let mut random = Rng::with_seed(seed).fork();
            let draw = Draw::new(condition, &mut random);
            let sized = (condition == Condition::Overloaded)
                .then(|| play(&draw, &Preset::SizedBulkhead.contender(), random.clone()))
                .transpose()?;
            for (contender, results) in contenders.iter().zip(&mut results) {
                let record = play(&draw, contender, random.clone())?;
                let figures = record.figures(condition, sized.as_ref());
                results.push(RunResult {
                    seed,
                    traffic: draw.to_string(),
                    fault: figures.fault(),
                    figures,
                    parts: record.parts.into_iter().filter(|_| runs == 1).collect(),
                });
            }
            progress.advance(1);
        }
        let breakers = contenders.iter().zip(results);
        traffic.push(RandomSection {
            name: condition.name(),
            breakers: Vec::from_iter(breakers.map(|(it, runs)| PolicyRuns::new(&it.name, runs))),
        });
    }
    Ok(RandomReport {
        seed,
        runs,
        traffic,
    })
}
