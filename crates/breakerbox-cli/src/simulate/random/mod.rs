//! Random traffic: each seed is a `draw` of calls and a dependency, which `play` puts through the
//! real policies. The `record` of the run says whether it was wrong, and the `report` counts those.

mod draw;
mod play;
mod record;
mod report;

use fastrand::Rng;

use super::contenders::Contender;
use super::progress::Progress;
use crate::Failure;
use draw::Draw;
use play::play;
pub(super) use report::Report;
use report::{Row, Section};

pub(super) const USUAL_RUNS: u32 = 200;
const GROUP: &str = "random";

/// What becomes of the dependency.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Healthy,
    Dead,
    Overloaded,
}

impl Fate {
    const ALL: [Self; 3] = [Self::Healthy, Self::Dead, Self::Overloaded];

    fn name(self) -> &'static str {
        match self {
            Self::Healthy => "random-healthy",
            Self::Dead => "random-dead",
            Self::Overloaded => "random-overloaded",
        }
    }

    /// The fates that a TRAFFIC argument names. Other traffic names none.
    pub(super) fn named(name: &str) -> impl Iterator<Item = Self> {
        (Self::ALL.into_iter()).filter(move |fate| name == GROUP || name == fate.name())
    }
}

/// Plays `runs` draws of each fate, from `first_seed` on.
pub(super) fn run(
    fates: &[Fate],
    contenders: &[Contender],
    first_seed: u64,
    runs: u32,
) -> Result<Report, Failure> {
    let progress = Progress::new(GROUP, Some(fates.len() as u64 * u64::from(runs)));
    let mut traffic = Vec::new();
    for &fate in fates {
        let mut rows = Vec::from_iter(contenders.iter().map(|it| Row::new(&it.name)));
        for seed in (0..runs).map(|run| first_seed.wrapping_add(run.into())) {
            // Forking mixes the seed, so that neighbouring seeds give unrelated draws.
            let mut random = Rng::with_seed(seed).fork();
            let draw = Draw::new(fate, &mut random);
            let sized = (fate == Fate::Overloaded)
                .then(|| play(&draw, &Contender::sized_bulkhead(), random.clone()))
                .transpose()?;
            for (contender, row) in contenders.iter().zip(&mut rows) {
                let record = play(&draw, contender, random.clone())?;
                let verdict = record.verdict(fate, sized.as_ref());
                let parts = if runs == 1 { &record.parts[..] } else { &[] };
                row.add(seed, &draw, verdict, parts);
            }
            progress.advance(1);
        }
        traffic.push(Section::new(fate.name(), rows));
    }
    Ok(Report::new(traffic, first_seed, runs))
}
