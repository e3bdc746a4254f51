//! Runs the gateway's binary under load and trouble on loopback, and then past its limits.
//!
//! ```text
//! cargo run --release --manifest-path benchmarks/Cargo.toml -p soak [-- --help]
//! ```
//!
//! It needs Linux with user namespaces, 14,500 descriptors, and `ip`, `mount`, `prlimit`, `taskset`,
//! `unshare` and `redis-server` on the path. It exits with 1 if a check fails, and with 2 if it could
//! not run.

mod client;
mod dns;
mod gateway;
mod isolation;
mod issuer;
mod limits;
mod load;
mod order;
mod upstream;
mod verdict;
mod wire;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use bench_gateway::Result;
use clap::{Parser, ValueEnum};
use rustix::process::{Resource, getrlimit, setrlimit};

use verdict::{Check, Verdict};

/// Each quarter of a run has to hold a whole round of the upstreams' failures.
const SHORTEST: u64 = 60;

/// Soaks `breakerbox gateway`, and takes it past its limits
#[derive(Parser)]
struct Args {
    /// The binary to run; without it, one is built
    binary: Option<PathBuf>,

    /// Seconds of load
    #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u64).range(SHORTEST..))]
    duration: u64,

    /// Run one part alone
    #[arg(long)]
    only: Option<Part>,

    /// Stage a fault for each of these checks, or for all, and succeed only if the check fails
    #[arg(long, value_name = "CHECK", num_args = 0.., value_delimiter = ',', conflicts_with_all = ["only", "duration"])]
    prove: Option<Vec<Check>>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Load,
    Limits,
}

fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

fn run(args: Args) -> Result<bool> {
    let mut descriptors = getrlimit(Resource::Nofile);
    descriptors.current = descriptors.maximum;
    setrlimit(Resource::Nofile, descriptors)?;
    let Some(binary) = isolation::binary() else {
        return isolation::run_again(&args.binary.map_or_else(bench_gateway::build, Ok)?);
    };
    match args.prove.as_deref() {
        Some([]) => prove(&binary, Check::value_variants()),
        Some(checks) => prove(&binary, checks),
        None => {
            let failures = soak(&binary, args.duration, args.only, None)?.failures();
            if failures.is_empty() {
                println!("passed");
            } else {
                println!("FAILED, with so many faults: {failures:?}");
            }
            Ok(failures.is_empty())
        }
    }
}

fn prove(binary: &Path, checks: &[Check]) -> Result<bool> {
    let mut are_all_caught = true;
    for &check in checks {
        let part = if check == Check::Limits {
            Part::Limits
        } else {
            Part::Load
        };
        let failures = soak(binary, SHORTEST, Some(part), Some(check))?.failures();
        let is_caught = failures.contains_key(&check);
        println!(
            "sabotage of {check:?} was {}: {failures:?}\n",
            if is_caught { "caught" } else { "MISSED" }
        );
        are_all_caught &= is_caught;
    }
    Ok(are_all_caught)
}

fn soak(
    binary: &Path,
    seconds: u64,
    only: Option<Part>,
    sabotage: Option<Check>,
) -> Result<Verdict> {
    let verdict = Verdict::default();
    tokio::runtime::Runtime::new()?.block_on(async {
        if only != Some(Part::Limits) {
            println!("{seconds} s of load");
            load::run(binary, Duration::from_secs(seconds), sabotage, &verdict).await?;
        }
        if only != Some(Part::Load) {
            limits::run(binary, sabotage.is_some(), &verdict).await?;
        }
        Ok(verdict)
    })
}
