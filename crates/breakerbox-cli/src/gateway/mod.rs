//! `breakerbox gateway`: serves the routes until told to stop, and follows the files.

mod signals;
mod watch;

use std::time::Duration;

use breakerbox_gateway::{Gateway, GatewayConfig};
use tokio::time::sleep;

use crate::check::{fail_on_errors, problems};
use crate::files::ConfigArgs;
use crate::logging::Logging;
use crate::output::CommandError;
use signals::{Signal, Signals};
use watch::FileWatch;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

const HELP: &str = "\
Examples:
  breakerbox gateway --upstream http://127.0.0.1:9001 --admin 127.0.0.1:9090
  breakerbox gateway gateway.yml
  breakerbox gateway application.yml overlay.yml --profile prod --log-format json

A whole gateway.yml, which listens on 127.0.0.1:8080:
  breakerbox:
    routes:
      - uri: http://127.0.0.1:9001
        predicates: [Path=/orders/**]
        filters: [CircuitBreaker=orders]

A changed file or SIGHUP reloads. SIGTERM or Ctrl-C lets requests finish; a second one stops at once.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct GatewayArgs {
    #[command(flatten)]
    files: ConfigArgs,

    #[command(flatten)]
    logging: Logging,
}

pub(crate) fn run(args: &GatewayArgs) -> Result<(), CommandError> {
    let cannot_start = |error| CommandError::Input(format!("cannot start: {error}"));
    let _log = args.logging.start();
    // A request takes two descriptors, and the usual soft limit is 1,024.
    _ = rlimit::increase_nofile_limit(u64::MAX);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(cannot_start)?;
    let served =
        runtime.block_on(async { serve(&args.files, Signals::new().map_err(cannot_start)?).await });
    runtime.shutdown_background();
    served
}

async fn serve(files: &ConfigArgs, mut signals: Signals) -> Result<(), CommandError> {
    let mut watch = FileWatch::new(&files.paths);
    let config = watch.load(files);
    files.check_options(&config)?;
    let gateway = start(&config)?;
    drop(config);
    loop {
        let is_due = tokio::select! {
            signal = signals.next() => match signal {
                Signal::Reload => true,
                Signal::Stop => break,
            },
            () = sleep(POLL_INTERVAL) => watch.has_changed(),
        };
        if is_due {
            reload(&gateway, &mut watch, files);
        }
    }
    tokio::select! {
        _ = tokio::task::spawn_blocking(|| gateway.shutdown()) => {}
        () = signals.stop() => tracing::warn!(target: "breakerbox_gateway", "stopped before the drain had finished"),
    }
    Ok(())
}

fn start(config: &GatewayConfig) -> Result<Gateway, CommandError> {
    fail_on_errors(config).inspect_err(|_| eprint!("{}", problems(config)))?;
    log_problems(config);
    Gateway::start(config).map_err(|error| CommandError::Input(error.to_string()))
}

fn reload(gateway: &Gateway, watch: &mut FileWatch, files: &ConfigArgs) {
    let config = watch.load(files);
    log_problems(&config);
    if let Err(error) = gateway.reload(&config) {
        let reason = if config.base.has_errors() {
            "the files have errors".to_owned()
        } else {
            error.to_string()
        };
        tracing::error!(target: "breakerbox_gateway", reason, "reload rejected; the running configuration stays");
    }
}

fn log_problems(config: &GatewayConfig) {
    for problem in &config.base.problems {
        let (file, line) = (&problem.file, problem.line);
        if problem.is_error() {
            tracing::error!(target: "breakerbox_gateway", file, line, "{}", problem.message);
        } else {
            tracing::warn!(target: "breakerbox_gateway", file, line, "{}", problem.message);
        }
    }
}
