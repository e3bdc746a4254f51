//! The `breakerbox` command. Each subcommand is a module with its arguments and a function `run`.

mod admin;
mod check;
mod demo;
mod files;
mod gateway;
mod logging;
mod output;
mod simulate;
mod text;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use output::{CommandError, print};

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
    Demo(demo::DemoArgs),
    /// Serve routes as a reverse proxy with circuit breakers
    Gateway(gateway::GatewayArgs),
    /// Show what a running gateway's routes serve, fail and refuse, and why
    Status(admin::status::StatusArgs),
    /// Force a breaker of a running gateway open, so that it refuses every request
    Open(admin::order::OrderArgs),
    /// Have a breaker of a running gateway admit every request and count none
    Disable(admin::order::OrderArgs),
    /// Close a breaker of a running gateway, and let it decide for itself again
    Reset(admin::order::OrderArgs),
    /// Print the effective settings of config files and every problem; opens no connection
    Check(check::CheckArgs),
    /// Play traffic through real breakers on a manual clock, and compare them
    Simulate(Box<simulate::SimulateArgs>),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(breakerbox completions bash)")]
    Completions {
        /// The shell to write the script for
        shell: Shell,
    },
}

fn completions(shell: Shell) -> Result<(), CommandError> {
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
        Err(CommandError::Input(message)) => (1, message),
        Err(CommandError::Usage(message)) => (2, message),
    };
    eprintln!("error: {message}");
    ExitCode::from(status)
}

#[cfg(test)]
mod tests;
