//! `breakerbox simulate`: plays traffic through real policies on a manual clock.
//!
//! A `scenario` or a `log` produces calls, and the `engine` offers each call to every contender's `policies`. A log of
//! requests goes through a `replay` of the gateway's judge. The `report` is shown as a `table`, as JSON or as a
//! `plot`. `load` plays scenarios with workers, and `random` plays random traffic.

mod contenders;
mod engine;
mod goodput;
mod in_flight;
mod input;
mod load;
mod log;
mod plot;
mod policies;
mod progress;
mod random;
mod replay;
mod report;
mod request;
mod routes;
mod scenario;
mod score;
mod services;
mod status;
mod table;
mod timeline;
mod traffic;
mod unknown;

use std::fs;
use std::path::PathBuf;

use breakerbox_config::internals::{number, share};
use clap::{ValueHint, value_parser};
use fastrand::Rng;
use serde_json::json;

use crate::output::{CommandError, print};
use contenders::TrafficKind;
use engine::{Comparison, Playback};
use input::{Input, TrafficSource};
use log::Log;
use progress::Progress;
use random::Condition;
use report::Section;
use routes::{RouteLookup, Selection};
use scenario::MAX_RATE;

const EXAMPLES: &str = "\
Examples:
  breakerbox simulate                                    every preset on every built-in outage
  breakerbox simulate overload health                    goodput, when the dependency has limits
  breakerbox simulate flapping --plot flapping.svg       one scenario, with a picture
  breakerbox simulate suite --rate 5 --runs 20 --json    quiet traffic, as the mean of 20 seeds
  breakerbox simulate deploy.yml --preset hystrix        a scenario of your own
  breakerbox simulate calls.csv --config app.yml         your own calls and your own breakers
  breakerbox simulate access.log --path '/orders/**'     one dependency's calls in a server's log";

const APART: &str = "warning: each log was played by itself, from a closed circuit; join the parts of one log with cat";

const USUAL_BREAK_EVEN: f64 = 0.5;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct SimulateArgs {
    /// A scenario file (.yml), a log (CSV, JSON Lines, or a known server's text log; - for
    /// standard input), or a built-in scenario or group. suite: outage, hang, restart, blips, brownout, noisy, flapping. overload:
    /// surge, creep, lost-workers, slowdown, shedding, thrashing, cold-start, stall, many-clients,
    /// few-calls. health: steady, mixed-costs, errors, traffic-steps, latency-step. priorities:
    /// checkout, three-levels, flood. random: random-healthy, random-dead, random-overloaded
    #[arg(default_value = "suite", value_hint = ValueHint::FilePath)]
    traffic: Vec<String>,
    /// Decides the traffic and the jitter; the same seed gives the same result
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
    /// Print JSON in place of the table
    #[arg(long)]
    json: bool,
    /// Draw the traffic and each breaker's state and limit over time
    #[arg(long, value_name = "FILE.svg", value_parser = svg_path)]
    plot: Option<PathBuf>,
    #[command(flatten)]
    scenarios: ScenarioOptions,
    #[command(flatten)]
    breakers: contenders::ContenderOptions,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    logs: log::LogOptions,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Scenarios")]
struct ScenarioOptions {
    /// Calls a second [default: the file's, or 100]
    #[arg(long, value_name = "N", value_parser = rate)]
    rate: Option<f64>,
    /// Report the mean of this many runs, each with the next seed [default: 1, or 200 of random traffic]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000))]
    runs: Option<u32>,
    /// The failure rate above which it is better to refuse a call [default: 0.5]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    break_even: Option<f64>,
}

pub(crate) fn run(args: &SimulateArgs) -> Result<(), CommandError> {
    let conditions = Vec::from_iter(args.traffic.iter().flat_map(|name| Condition::named(name)));
    let others = (args.traffic.iter()).filter(|name| Condition::named(name).next().is_none());
    // Everything is opened first, so that a mistake in the last argument does not wait for a long run.
    let names = others.flat_map(|name| scenario::group(name).unwrap_or_else(|| vec![name]));
    let inputs: Vec<_> = Result::from_iter(names.map(|it| Input::open(it, args.scenarios.rate)))?;
    let kind = args.kind_of_traffic(&inputs, !conditions.is_empty());
    let kind = kind.map_err(|message| CommandError::Usage(message.into()))?;
    let config = args.breakers.load_config()?;
    let routes = RouteLookup::new(&args.selection, config.as_ref());
    let contenders = (args.breakers).contenders(kind, config.as_ref(), &routes)?;
    if kind == TrafficKind::Random {
        let runs = args.scenarios.runs.unwrap_or(random::USUAL_RUNS);
        let report = random::run(&conditions, &contenders, args.seed, runs)?;
        return print(&match args.json {
            true => format!("{:#}\n", json!(report)),
            false => report.text(),
        });
    }
    let comparison = Comparison {
        contenders: &contenders,
        break_even: args.scenarios.break_even.unwrap_or(USUAL_BREAK_EVEN),
        keep_timelines: args.plot.is_some(),
        instance_breaker: config.as_ref().map(|it| &it.upstream.instance_breaker),
    };
    let logs = inputs.iter().filter(|it| it.is_log()).count();
    let play = |input| args.play(input, &comparison, &routes);
    let traffic: Vec<_> = Result::from_iter(inputs.into_iter().map(play))?;
    let mut total = Section::total(&traffic, &contenders, args.runs());
    total.notes.extend((logs > 1).then(|| APART.into()));
    print(&match args.json {
        true => format!("{:#}\n", report::to_json(&traffic, &total, args.seed)),
        false => table::render(&traffic, &total, args.seed),
    })?;
    let Some(path) = &args.plot else {
        return Ok(());
    };
    fs::write(path, plot::render(&traffic[0])).map_err(|error| {
        CommandError::Input(format!("{}: cannot be written ({error})", path.display()))
    })
}

impl SimulateArgs {
    fn runs(&self) -> u32 {
        self.scenarios.runs.unwrap_or(1)
    }

    /// Refuses traffic of several kinds, and options that would have no effect.
    fn kind_of_traffic(&self, inputs: &[Input], is_random: bool) -> Result<TrafficKind, &str> {
        let (options, has_plot) = (&self.scenarios, self.plot.is_some());
        let has_log_options = self.logs != log::LogOptions::default() || !self.selection.is_empty();
        let has_break_even = options.break_even.is_some();
        let has_log = inputs.iter().any(Input::is_log);
        let has_workers = inputs.iter().any(Input::has_workers);
        let complaint = if is_random && !inputs.is_empty() {
            "random traffic is scored by its wrong runs, so run it apart from other traffic"
        } else if is_random
            && (options.rate.is_some() || has_break_even || has_plot || has_log_options)
        {
            "random traffic takes no --rate, --break-even, --plot or options for logs; \
             --runs 1 shows the course of one run"
        } else if has_plot && (inputs.len() > 1 || self.runs() > 1) {
            "--plot draws one run of one scenario or log, as in: simulate outage --plot outage.svg"
        } else if has_workers && !inputs.iter().all(Input::has_workers) {
            "scenarios with workers are scored by goodput, so run them apart from other traffic"
        } else if has_workers && has_break_even {
            "--break-even is for regret, which a scenario with workers does not have"
        } else if has_log && *options != ScenarioOptions::default() {
            "--rate, --runs and --break-even are for scenarios; a log is played as it is"
        } else if !has_log && has_log_options {
            "options for logs were given, but no log"
        } else {
            return Ok(match (is_random, has_workers) {
                (true, _) => TrafficKind::Random,
                (_, true) => TrafficKind::Workers,
                _ => TrafficKind::Outages,
            });
        };
        Err(complaint)
    }

    fn play(
        &self,
        input: Input,
        comparison: &Comparison<'_>,
        routes: &RouteLookup<'_>,
    ) -> Result<Section, CommandError> {
        let Input { name, content } = input;
        let mut section = Section::new(&name, comparison.contenders, self.runs());
        match content {
            TrafficSource::Scenario(scenario) => {
                section.knows_truth = scenario.callers.is_none();
                let passes = scenario.callers.map_or(1, |_| comparison.contenders.len());
                let calls = scenario.expected_calls() * f64::from(self.runs()) * passes as f64;
                let progress = Progress::new(&name, Some(calls as u64));
                for run in 0..self.runs() {
                    let mut random = Rng::with_seed(self.seed.wrapping_add(run.into()));
                    let scores = if let Some(callers) = scenario.callers {
                        let play =
                            |it| load::play(&scenario, callers, comparison, it, &random, &progress);
                        comparison.contenders.iter().map(play).collect()
                    } else {
                        comparison.run(random.u64(..), Playback::Scenario, |engine| {
                            scenario.play(&mut random, engine, &progress)
                        })
                    };
                    section.add(&scores?);
                }
            }
            TrafficSource::Log { file, bytes } => {
                let progress = Progress::new(&name, bytes);
                let log = Log::open(&name, progress.follow(file), &self.logs, routes)?;
                section.knows_truth = false;
                let scores = comparison.run(self.seed, log.playback(), |engine| {
                    log.play(engine, &mut section.notes)
                });
                section.add(&scores?);
            }
        }
        Ok(section)
    }
}

fn rate(text: &str) -> Result<f64, String> {
    let rate = number(text)
        .ok()
        .filter(|rate| *rate > 0.0 && *rate <= MAX_RATE);
    rate.ok_or_else(|| format!("write a number above 0, up to {MAX_RATE}"))
}

/// With any other ending, `--plot calls.csv` would overwrite the log.
fn svg_path(text: &str) -> Result<PathBuf, String> {
    let is_svg = text.to_ascii_lowercase().ends_with(".svg");
    is_svg
        .then(|| text.into())
        .ok_or_else(|| "the plot is SVG, so its name must end in .svg".into())
}
