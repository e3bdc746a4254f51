//! The `breakerbox` command. Each subcommand is a module with an `Args` and a `run`.

mod simulate;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  breakerbox simulate outage    compare the presets on a minute's outage
  breakerbox help simulate      the options of one command

Exit status: 0, 1 for errors in the input, 2 for a wrong call.";

/// A circuit breaker: gateway, config checker and simulator
#[derive(Parser)]
#[command(name = "breakerbox", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Play traffic through real breakers on a manual clock, and compare them
    Simulate(simulate::Args),
}

/// Why a command stopped, as the user is told.
#[derive(Debug)]
enum Failure {
    /// Something is wrong with a file or the surroundings.
    Input(String),
    /// The command was called wrongly.
    Usage(String),
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no failure.
fn print(text: &str) -> Result<(), Failure> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::Input(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Simulate(args) => simulate::run(&args),
    };
    let (status, message) = match result {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Input(message)) => (1, message),
        Err(Failure::Usage(message)) => (2, message),
    };
    eprintln!("error: {message}");
    ExitCode::from(status)
}
