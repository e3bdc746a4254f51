//! `breakerbox check`: prints the effective settings of config files, and their problems.

use breakerbox_gateway::GatewayConfig;

use crate::files::ConfigArgs;
use crate::output::{CommandError, print};

const HELP: &str = "\
Examples:
  breakerbox check gateway.yml
  breakerbox check application.yml overlay.yml --profile prod --json

Exit status: 1 if there are errors, or with --strict warnings; otherwise 0.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct CheckArgs {
    #[command(flatten)]
    files: ConfigArgs,

    /// Print JSON, also when there are errors
    #[arg(long)]
    json: bool,

    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
}

pub(crate) fn run(args: &CheckArgs) -> Result<(), CommandError> {
    let mut config = args.files.load();
    args.files.check_options(&config)?;
    let found = breakerbox_gateway::internals::check(&config, args.files.name());
    config.base.problems.extend(found);
    if args.json {
        print(&format!("{}\n", config.to_json()))?;
    } else {
        print(&format!("{config}\n{}", problems(&config)))?;
    }
    fail_on_errors(&config)?;
    match config.base.problems.len() {
        warnings @ 1.. if args.strict => Err(counted(warnings, "warning")),
        _ => Ok(()),
    }
}

/// The config's problems, one on each line.
pub(crate) fn problems(config: &GatewayConfig) -> String {
    let problems = config.base.problems.iter();
    problems.map(|problem| format!("{problem}\n")).collect()
}

pub(crate) fn fail_on_errors(config: &GatewayConfig) -> Result<(), CommandError> {
    let problems = config.base.problems.iter();
    match problems.filter(|problem| problem.is_error()).count() {
        0 => Ok(()),
        errors => Err(counted(errors, "error")),
    }
}

fn counted(count: usize, what: &str) -> CommandError {
    let plural = if count == 1 { "" } else { "s" };
    CommandError::Input(format!("the configuration has {count} {what}{plural}"))
}
