//! `breakerbox simulate`: plays traffic through real policies on a manual clock.
//!
//! A `scenario` or a `log` produces calls, and the `engine` offers each call to every contender's `gate`. For a log
//! of requests, the gate is a `replay` through the gateway's judge. The `report` is shown as a `table`, as JSON or as
//! a `plot`. `load` plays scenarios with workers, and `random` plays random traffic.

mod contenders;
mod drops;
mod engine;
mod gate;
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
pub(crate) mod table;
pub(crate) mod text;
mod timeline;
mod traffic;
mod unknown;

use std::fs;
use std::path::PathBuf;

use breakerbox_config::internals::{number, share};
use clap::{ValueHint, value_parser};
use fastrand::Rng;

use crate::{Failure, print};
use contenders::TrafficKind;
use engine::{Comparison, Playback, RunScore};
use input::{Content, Input};
use log::Log;
use progress::Progress;
use random::Condition;
use report::{Report, Tally};
use routes::{Routes, Selection};
use scenario::MAX_RATE;
use timeline::Timeline;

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
pub(crate) struct Args {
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
    breakers: contenders::Choice,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    logs: log::Options,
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

pub(crate) fn run(args: &Args) -> Result<(), Failure> {
    let is_random = |name: &String| Condition::named(name).next().is_some();
    if args.traffic.iter().all(is_random) {
        return run_random(args);
    } else if args.traffic.iter().any(is_random) {
        let message =
            "random traffic is scored by its wrong runs, so run it apart from other traffic";
        return Err(Failure::Usage(message.into()));
    }
    let inputs = Input::open_all(&args.traffic, args.scenarios.rate)?;
    args.check_against(&inputs)
        .map_err(|message| Failure::Usage(message.into()))?;
    let config = args.breakers.load_config()?;
    let routes = Routes::new(&args.selection, config.as_ref());
    let kind = match inputs[0].has_workers() {
        true => TrafficKind::Workers,
        false => TrafficKind::Outages,
    };
    let contenders = (args.breakers).contenders(kind, config.as_ref(), &routes)?;
    let comparison = Comparison {
        contenders: &contenders,
        break_even: args.scenarios.break_even.unwrap_or(USUAL_BREAK_EVEN),
        keep_timelines: args.plot.is_some(),
        instance_breaker: config.as_ref().map(|it| &it.upstream.instance_breaker),
    };
    let logs = inputs.iter().filter(|it| it.is_log()).count();
    let (mut tallies, mut timelines) = (Vec::new(), Vec::new());
    for input in inputs {
        tallies.push(args.play(input, &comparison, &routes, &mut timelines)?);
    }
    let mut report = Report::new(tallies, &contenders, args.seed, args.runs());
    report.total.notes.extend((logs > 1).then(|| APART.into()));
    match args.json {
        true => print(&format!("{:#}\n", serde_json::json!(report))),
        false => print(&table::render(&report)),
    }?;
    let Some(path) = &args.plot else {
        return Ok(());
    };
    fs::write(path, plot::render(&report.traffic[0], &timelines))
        .map_err(|error| Failure::Input(format!("{}: cannot be written ({error})", path.display())))
}

fn run_random(args: &Args) -> Result<(), Failure> {
    let options = &args.scenarios;
    let has_scenario_options = options.rate.is_some() || options.break_even.is_some();
    if has_scenario_options || args.plot.is_some() || args.has_log_options() {
        let message = "random traffic takes no --rate, --break-even, --plot or options for logs; \
                       --runs 1 shows the course of one run";
        return Err(Failure::Usage(message.into()));
    }
    let config = args.breakers.load_config()?;
    let routes = Routes::new(&args.selection, config.as_ref());
    let contenders = (args.breakers).contenders(TrafficKind::Random, config.as_ref(), &routes)?;
    let conditions = Vec::from_iter(args.traffic.iter().flat_map(|name| Condition::named(name)));
    let runs = options.runs.unwrap_or(random::USUAL_RUNS);
    let report = random::run(&conditions, &contenders, args.seed, runs)?;
    match args.json {
        true => print(&format!("{:#}\n", serde_json::json!(report))),
        false => print(&report.text()),
    }
}

impl Args {
    fn runs(&self) -> u32 {
        self.scenarios.runs.unwrap_or(1)
    }

    fn has_log_options(&self) -> bool {
        self.logs != log::Options::default() || !self.selection.is_empty()
    }

    /// Refuses options that would have no effect.
    fn check_against(&self, inputs: &[Input]) -> Result<(), &'static str> {
        let has_log = inputs.iter().any(Input::is_log);
        let with_workers = inputs.iter().filter(|it| it.has_workers()).count();
        if self.plot.is_some() && (inputs.len() > 1 || self.runs() > 1) {
            Err(
                "--plot draws one run of one scenario or log, as in: simulate outage --plot outage.svg",
            )
        } else if with_workers > 0 && with_workers < inputs.len() {
            Err(
                "scenarios with workers are scored by goodput, so run them apart from other traffic",
            )
        } else if with_workers > 0 && self.scenarios.break_even.is_some() {
            Err("--break-even is for regret, which a scenario with workers does not have")
        } else if has_log && self.scenarios != ScenarioOptions::default() {
            Err("--rate, --runs and --break-even are for scenarios; a log is played as it is")
        } else if !has_log && self.has_log_options() {
            Err("options for logs were given, but no log")
        } else {
            Ok(())
        }
    }

    fn play(
        &self,
        input: Input,
        comparison: &Comparison<'_>,
        routes: &Routes<'_>,
        timelines: &mut Vec<Timeline>,
    ) -> Result<Tally, Failure> {
        let Input { name, content } = input;
        let mut tally = Tally::new(&name);
        let mut keep = |tally: &mut Tally, scores: Vec<RunScore>| {
            tally.add(&scores);
            timelines.extend(scores.into_iter().filter_map(|it| it.timeline));
        };
        match content {
            Content::Scenario(scenario) => {
                tally.knows_truth = scenario.callers.is_none();
                let passes = scenario.callers.map_or(1, |_| comparison.contenders.len());
                let calls = scenario.expected_calls() * f64::from(self.runs()) * passes as f64;
                let progress = Progress::new(&name, Some(calls as u64));
                for run in 0..self.runs() {
                    let mut random = Rng::with_seed(self.seed.wrapping_add(run.into()));
                    let scores = match scenario.callers {
                        Some(callers) => {
                            let play = |it| {
                                load::play(&scenario, callers, comparison, it, &random, &progress)
                            };
                            comparison.contenders.iter().map(play).collect()
                        }
                        None => comparison.run(random.u64(..), Playback::Scenario, |engine| {
                            scenario.play(&mut random, engine, &progress)
                        }),
                    }?;
                    keep(&mut tally, scores);
                }
            }
            Content::Log { file, bytes } => {
                let progress = Progress::new(&name, bytes);
                let log = Log::open(&name, progress.follow(file), &self.logs, routes)?;
                let traffic = match log.has_requests() {
                    true => Playback::Requests,
                    false => Playback::Calls,
                };
                let scores = comparison.run(self.seed, traffic, |engine| {
                    let (end, notes) = log.play(engine)?;
                    (tally.notes, tally.knows_truth) = (notes, false);
                    Ok(end)
                })?;
                keep(&mut tally, scores);
            }
        }
        Ok(tally)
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
