//! The `breakerbox` command. Each subcommand is a module with an `Args` and a `run`.

mod admin;
mod check;
mod demo;
mod files;
mod gateway;
mod logging;
mod simulate;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

/// glibc's allocator took a twentieth of the gateway's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  breakerbox demo                     watch circuits open and close on a dashboard
  breakerbox gateway --upstream URL   guard one service, with no file
  breakerbox gateway gateway.yml      serve the routes of a file
  breakerbox status                   show what a running gateway refuses, and why
  breakerbox check application.yml    show the effective settings, and every problem
  breakerbox simulate outage          compare the presets on a minute's outage
  breakerbox help gateway             show the options of one command

Exit status: 0, 1 for errors in the input or from a gateway, 2 for wrong arguments.";

/// A circuit breaker: gateway, config checker and simulator
#[derive(Parser)]
#[command(name = "breakerbox", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a gateway, failing upstreams, load and the dashboard, with nothing to configure
    Demo(demo::Args),
    /// Serve routes as a reverse proxy with circuit breakers
    Gateway(gateway::Args),
    /// Show what a running gateway's routes serve, fail and refuse, and why
    Status(admin::status::Args),
    /// Force a breaker of a running gateway open, so that it refuses every request
    Open(admin::order::Args),
    /// Have a breaker of a running gateway admit every request and count none
    Disable(admin::order::Args),
    /// Close a breaker of a running gateway, and let it decide for itself again
    Reset(admin::order::Args),
    /// Print the effective settings of config files and every problem; opens no connection
    Check(check::Args),
    /// Play traffic through real breakers on a manual clock, and compare them
    Simulate(Box<simulate::Args>),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(breakerbox completions bash)")]
    Completions {
        /// The shell to write the script for
        shell: Shell,
    },
}

/// Why a command stopped, as the user is told.
#[derive(Debug)]
enum Failure {
    /// Something is wrong with a file, a server or the environment.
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

fn completions(shell: Shell) -> Result<(), Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "breakerbox", &mut script);
    print(&String::from_utf8_lossy(&script))
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Demo(args) => demo::run(&args),
        Command::Gateway(args) => gateway::run(&args),
        Command::Status(args) => admin::status::run(&args),
        Command::Open(args) => admin::order::run(&args, "FORCE_OPEN"),
        Command::Disable(args) => admin::order::run(&args, "DISABLE"),
        Command::Reset(args) => admin::order::run(&args, "CLOSE"),
        Command::Check(args) => check::run(&args),
        Command::Simulate(args) => simulate::run(&args),
        Command::Completions { shell } => completions(shell),
    };
    let (status, message) = match result {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Input(message)) => (1, message),
        Err(Failure::Usage(message)) => (2, message),
    };
    eprintln!("error: {message}");
    ExitCode::from(status)
}

#[cfg(test)]
mod tests;
