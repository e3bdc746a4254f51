//! The log, on standard error.

use std::io::stderr;

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

/// The most lines that may wait to be written. Further lines are dropped, so that a log which nobody reads cannot
/// stop traffic.
const BACKLOG: usize = 16_384;
const LEVELS: [&str; 4] = ["error", "warn", "info", "debug"];

#[derive(clap::Args)]
pub(crate) struct Logging {
    /// How log lines are written
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LineFormat,

    /// The least important lines to write
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    #[arg(value_parser = PossibleValuesParser::new(LEVELS).try_map(|it| it.parse::<LevelFilter>()))]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, ValueEnum)]
enum LineFormat {
    Text,
    Json,
}

impl Logging {
    /// Dropping the guard writes the lines that still wait.
    pub(crate) fn start(&self) -> WorkerGuard {
        let (writer, guard) = NonBlockingBuilder::default()
            .buffered_lines_limit(BACKLOG)
            .thread_name("log")
            .finish(stderr());
        let lines = tracing_subscriber::fmt::layer().with_writer(writer);
        let lines = match self.log_format {
            LineFormat::Text => lines.boxed(),
            LineFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        let level = self.log_level;
        // Our crates only: at their finer levels, the HTTP libraries print headers.
        let targets = Targets::new().with_target("breakerbox", level);
        // OpenTelemetry warns of wrong variables and of dropped spans. Its errors would repeat for each batch.
        let targets = targets.with_target("opentelemetry_sdk", level.min(LevelFilter::WARN));
        let is_news = filter_fn(|it| {
            it.target() != "opentelemetry_sdk" || *it.level() != tracing::Level::ERROR
        });
        tracing_subscriber::registry()
            .with(lines)
            .with(targets)
            .with(is_news)
            .init();
        guard
    }
}
