//! `breakerbox check`: what the files come to, and all that is wrong with them.

use breakerbox_config::gateway::GatewayConfig;
use breakerbox_gateway::internals::check_certificates;

use crate::files::Files;
use crate::{Failure, print};

const HELP: &str = "\
Examples:
  breakerbox check gateway.yml
  breakerbox check application.yml overlay.yml --profile prod --json

Exit status: 0 if there are at most warnings, 1 if there are errors.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Args {
    #[command(flatten)]
    files: Files,

    /// Print JSON, also when there are errors
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> Result<(), Failure> {
    let mut config = args.files.loader().load_gateway();
    if let Err(error) = check_certificates(&config) {
        let file = args.files.paths[0].display().to_string();
        config
            .base
            .problems
            .push(breakerbox_config::internals::error(
                file,
                &error.to_string(),
            ));
    }
    if args.json {
        print(&format!("{}\n", config.to_json()))?;
    } else {
        print(&format!("{config}\n{}", problems(&config)))?;
    }
    verdict(&config)
}

/// A line for each.
pub(crate) fn problems(config: &GatewayConfig) -> String {
    config
        .base
        .problems
        .iter()
        .map(|problem| format!("{problem}\n"))
        .collect()
}

pub(crate) fn verdict(config: &GatewayConfig) -> Result<(), Failure> {
    match config
        .base
        .problems
        .iter()
        .filter(|problem| problem.is_error())
        .count()
    {
        0 => Ok(()),
        1 => Err(Failure::Input("the configuration has 1 error".into())),
        errors => Err(Failure::Input(format!(
            "the configuration has {errors} errors"
        ))),
    }
}
