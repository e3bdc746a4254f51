//! The command-line options for reading a log.

use clap::ValueEnum;

use super::number::{DecimalMark, TimeUnit};
use super::status::FailureStatus;

#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Logs")]
pub(in crate::simulate) struct LogOptions {
    /// The column or JSON key of times [default: found by its name, as all columns are]
    #[arg(long, value_name = "NAME")]
    pub(super) time_column: Option<String>,
    /// The column of statuses or outcomes
    #[arg(long, value_name = "NAME")]
    pub(super) status_column: Option<String>,
    /// The column of latencies, or "none"
    #[arg(long, value_name = "NAME")]
    pub(super) latency_column: Option<String>,
    /// The column of paths, for --path
    #[arg(long, value_name = "NAME")]
    pub(super) path_column: Option<String>,
    /// The column of routes, for --route and --config
    #[arg(long, value_name = "NAME")]
    pub(super) route_column: Option<String>,
    /// The column of clients' addresses, or "none"
    #[arg(long, value_name = "NAME")]
    pub(super) client_column: Option<String>,
    /// The column of upstream instances, or "none"
    #[arg(long, value_name = "NAME")]
    pub(super) instance_column: Option<String>,
    /// Judge calls as the library does, without the gateway's rules for clients, endpoints and instances
    #[arg(long)]
    pub(super) library: bool,
    /// How dates and times are written, such as "%d/%m/%Y %H:%M:%S%.f"
    #[arg(long, value_name = "FORMAT")]
    pub(super) time_format: Option<String>,
    /// The unit of times that are numbers
    #[arg(long, value_name = "UNIT")]
    pub(super) time_unit: Option<TimeUnit>,
    /// The unit of latencies that are bare numbers
    #[arg(long, value_name = "UNIT")]
    pub(super) latency_unit: Option<TimeUnit>,
    /// The character before the decimals of a number
    #[arg(long, value_name = "MARK")]
    pub(super) decimal_mark: Option<DecimalMark>,
    /// All statuses that are failures, such as 429,500-599,TIMEOUT [default: 5xx and no answer]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub(super) failure_statuses: Vec<FailureStatus>,
    /// Whether the logged time is a call's start or its end [default: by the log's format; start for CSV]
    #[arg(long, value_name = "MOMENT")]
    pub(super) logged_at: Option<Moment>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Moment {
    Start,
    End,
}
