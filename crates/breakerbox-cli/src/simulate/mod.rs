//! `breakerbox simulate`: plays traffic through real breakers on a manual clock.

mod contenders;
mod engine;
mod in_flight;
mod plot;
mod report;
mod scenario;
mod score;
mod subject;
mod table;
mod text;
mod timeline;
mod traffic;

use std::path::PathBuf;

use fastrand::Rng;
use indicatif::ProgressBar;

use crate::{Failure, print};
use engine::Bench;
use report::{Report, Tally};

const EXAMPLES: &str = "\
Examples:
  breakerbox simulate                            every preset on every built-in scenario
  breakerbox simulate flapping --plot out.svg    one scenario, with a picture";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Built-in scenarios: outage, hang, restart, blips, brownout, noisy, flapping
    #[arg(default_values = scenario::SUITE)]
    traffic: Vec<String>,
    /// Decides the traffic and the jitter; the same seed gives the same result
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
    /// Print JSON in place of the table
    #[arg(long)]
    json: bool,
    /// Draw the traffic and each breaker's state over time
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    breakers: contenders::Choice,
}

pub(crate) fn run(args: &Args) -> Result<(), Failure> {
    if args.plot.is_some() && args.traffic.len() > 1 {
        return Err(Failure::Usage("--plot draws one scenario; name one".into()));
    }
    let contenders = args.breakers.contenders()?;
    let bench = Bench {
        contenders: &contenders,
        break_even: 0.5,
        keep_timelines: args.plot.is_some(),
    };
    let (mut tallies, mut timelines) = (Vec::new(), Vec::new());
    for name in &args.traffic {
        let scenario = scenario::built_in(name, None)
            .ok_or_else(|| Failure::Usage(format!("there is no scenario called {name}")))?;
        let progress = ProgressBar::new(scenario.expected_calls() as u64);
        let mut random = Rng::with_seed(args.seed);
        let finishes = bench.run(random.u64(..), &progress, |engine| {
            scenario.play(&mut random, engine)
        })?;
        let mut tally = Tally::new(name, contenders.len());
        tally.add(finishes.iter().map(|finish| finish.score));
        tallies.push(tally);
        timelines.extend(finishes.into_iter().filter_map(|finish| finish.timeline));
    }
    let report = Report::new(tallies, &contenders, args.seed, 1);
    if let Some(path) = &args.plot {
        std::fs::write(path, plot::render(&report.traffic[0], &timelines))
            .map_err(|error| Failure::Input(format!("cannot write {}: {error}", path.display())))?;
    }
    match args.json {
        true => print(&format!("{:#}\n", serde_json::json!(report))),
        false => print(&table::render(&report)),
    }
}
