//! Turns a log's row into a call.

use std::io::Read;
use std::sync::Arc;

use breakerbox::Outcome;
use csv::ByteRecord;

use super::columns::{Column, ColumnRole, Columns, is_among};
use super::error::LogError;
use super::formats::{LogFormat, Meaning};
use super::latency::LatencyReader;
use super::number::{NumberReader, TimeUnit, is_missing};
use super::options::{LogOptions, Moment};
use super::order::LoggedCall;
use super::status::StatusReader;
use super::time::{self, TimeReader};
use crate::simulate::request::{LoggedAttempt, LoggedRequest, LoggedUpstream, key_of};
use crate::simulate::routes::{NO_ROUTE, RouteLookup};
use crate::simulate::status::{CLIENT_LEFT, NO_STATUS, UNKNOWN, UNREACHABLE};
use crate::text::{count, shortened};

pub(super) const NO_REQUEST: &str = "lines passed over, since they are not requests";
const NOT_SELECTED: &str = "calls left out by --path or --route";
const NOT_SENT: &str = "requests passed over, since they reached no upstream";
const REFUSED: &str = "requests that the server refused, whose outcome is unknown";
const LEFT: &str = "clients that left, judged by how long they waited";
const LEFT_UNTIMED: &str = "clients that left, taken for failures for lack of a duration";
const UNROUTED: &str = "calls of no known route, which went to every breaker";
pub(super) const BROKEN: &str = "lines passed over, since they are cut short or in another format";
const UNTIMED: &str = "calls without a duration, which end at once";
const SHARED: &str = "warning: the log has several routes, and each preset is one breaker for them all; \
    choose a route with --route or --path";
const MOSTLY_UNREAD: &str = "warning: over a third of the lines were passed over; \
    if the format changes within the log, play each part by itself";
const UNIT_UNUSED: &str = "no latencies are read from this log, so --latency-unit has no effect; \
    name their column with --latency-column, or leave out --latency-unit";
const NO_SERVICE: &str =
    "calls whose instance was not judged, since no route or --path tells its service";

/// The columns that let a failure be blamed on an endpoint, a client or an instance.
const PARTS: [ColumnRole; 3] = [ColumnRole::Path, ColumnRole::Client, ColumnRole::Instance];

pub(super) type Text<'a> = Box<dyn Read + Send + 'a>;
pub(super) type OpenLog<'a> = (Box<dyn Rows + 'a>, &'static LogFormat, Columns);

pub(super) trait Rows: Send {
    /// The next call that is wanted, or `None` at the end of the file.
    fn next(&mut self, reader: &mut RowReader<'_>) -> Result<Option<LoggedCall>, LogError>;
}

pub(super) struct RowReader<'a> {
    format: &'static LogFormat,
    columns: Columns,
    routes: &'a RouteLookup<'a>,
    times: TimeReader,
    statuses: StatusReader<'a>,
    latencies: LatencyReader,
    pub(super) has_ends: bool,
    pub(super) has_requests: bool,
    /// Whether all calls are known to go to one service.
    has_one_service: bool,
    first_time: Option<i64>,
    /// The first route that a call has: its number in the config, and its name in the log.
    first_route: Option<(u32, Vec<u8>)>,
    has_several_routes: bool,
    last_row: u64,
    /// The notes for the user, each with the number of rows that it applies to and the first such row.
    tallies: Vec<(&'static str, u64, u64)>,
}

impl<'a> RowReader<'a> {
    pub(super) fn new(
        format: &'static LogFormat,
        columns: Columns,
        options: &'a LogOptions,
        routes: &'a RouteLookup<'a>,
    ) -> Result<Self, String> {
        match [ColumnRole::Path, ColumnRole::Route].map(|role| &columns.by_role[role as usize]) {
            [Err(lack), _] if routes.selects_paths() => return Err(lack.clone()),
            [_, Err(lack)] if routes.selects_ids() => return Err(format!("{lack}, or use --path")),
            _ => {}
        }
        let has_durations = columns
            .of(ColumnRole::Latency)
            .or(columns.of(ColumnRole::Head))
            .is_some();
        if options.latency_unit.is_some() && !has_durations {
            return Err(UNIT_UNUSED.into());
        }
        let numbers = NumberReader::new(options.decimal_mark, columns.points_may_group);
        let time_unit = options.time_unit.or(columns.time.unit);
        let (listed, truth) = (&options.failure_statuses, columns.status.truth_means());
        let is_end = format.logs_ends && !columns.time.is_start();
        Ok(Self {
            format,
            routes,
            times: TimeReader::new(options.time_format.clone(), time_unit, numbers),
            statuses: StatusReader::new(listed, truth, format.is_server_log()),
            latencies: LatencyReader::new(options.latency_unit.or(columns.latency_unit), numbers),
            has_ends: options.logged_at.map_or(is_end, |it| it == Moment::End),
            has_requests: !options.library && PARTS.iter().any(|it| columns.of(*it).is_some()),
            has_one_service: routes.selects_paths()
                || options.instance_column.is_some()
                || columns.of(ColumnRole::Path).is_none(),
            columns,
            first_time: None,
            first_route: None,
            has_several_routes: false,
            last_row: 0,
            tallies: Vec::new(),
        })
    }

    pub(super) fn tally(&mut self, what: &'static str, row: u64) {
        self.last_row = row;
        match self.tallies.iter_mut().find(|tally| tally.0 == what) {
            Some((_, rows, _)) => *rows += 1,
            None => self.tallies.push((what, 1, row)),
        }
    }

    /// Whether the row reads as a call. The row does not affect the formats learned for the columns.
    pub(super) fn is_call(&self, row: &ByteRecord) -> bool {
        let status = |text: &[u8]| self.statuses.clone().read(text, 0);
        cell(row, &self.columns.status, status).is_ok()
            && logged_time(row, &self.columns, &mut self.times.clone()).is_ok()
    }

    /// `None` for a call that is not to be played.
    pub(super) fn entry(
        &mut self,
        row: &ByteRecord,
        number: u64,
    ) -> Result<Option<LoggedCall>, String> {
        let text = |role| self.columns.text(role, row);
        // Tools that rewrite a log may turn 0 into 0.0.
        let whole = |role| text(role).strip_suffix(b".0").unwrap_or(text(role));
        let fits = |(role, values): &(ColumnRole, &str)| is_among(values, whole(*role));
        let case = self.format.cases.iter().find(|it| it.0.iter().all(fits));
        let (meaning, route) = (case.map(|it| it.1), text(ColumnRole::Route));
        let passed_over = match meaning {
            Some(Meaning::NoRequest) => Some(NO_REQUEST),
            _ if !self.routes.selects(route, || text(ColumnRole::Path)) => Some(NOT_SELECTED),
            Some(Meaning::NotSent) => Some(NOT_SENT),
            _ => None,
        };
        if let Some(why) = passed_over {
            self.tally(why, number);
            return Ok(None);
        }
        let (name, route) = (route, self.routes.of_call(route, || text(ColumnRole::Path)));
        if route != NO_ROUTE || !name.is_empty() {
            let first = self.first_route.get_or_insert_with(|| (route, name.into()));
            self.has_several_routes |= first.0 != route || first.1 != name;
        }
        self.last_row = number;
        if self.first_time.is_none() {
            self.check_rivals(row)?;
        }
        let mut at = logged_time(row, &self.columns, &mut self.times)?;
        self.first_time.get_or_insert(at);
        let mut read = |text: &[u8]| self.statuses.read(text, number);
        let (mut outcome, mut status) = match meaning {
            Some(Meaning::CircuitOpen) => (Outcome::Failure, UNKNOWN),
            Some(Meaning::OverLimit) => (Outcome::Ignore, UNKNOWN),
            Some(Meaning::ClientLeft) => read(b"499")?,
            Some(Meaning::Unreachable) => (Outcome::Failure, UNREACHABLE),
            Some(_) => (Outcome::Failure, NO_STATUS),
            None => cell(row, &self.columns.status, read)?,
        };
        let mut duration = |role| match self.columns.of(role) {
            Some(column) => cell(row, column, |it| self.latencies.read(it)),
            None => Ok(None),
        };
        let mut latency = duration(ColumnRole::Latency)?;
        // A breaker judges a reply by its head, however long the body then takes.
        if let Some(head) = duration(ColumnRole::Head)? {
            let body = latency.replace(head).unwrap_or(0).saturating_sub(head);
            at = at.saturating_sub_unsigned(if self.has_ends { body } else { 0 });
        }
        match status {
            CLIENT_LEFT if latency.is_none() && !self.statuses.are_listed() => {
                (outcome, status) = (Outcome::Failure, NO_STATUS);
                self.tally(LEFT_UNTIMED, number);
            }
            CLIENT_LEFT => self.tally(LEFT, number),
            UNKNOWN => self.tally(REFUSED, number),
            _ if latency.is_none() && self.columns.of(ColumnRole::Latency).is_some() => {
                self.tally(UNTIMED, number);
            }
            _ => {}
        }
        if route == NO_ROUTE && self.routes.need_telling_apart() {
            self.tally(UNROUTED, number);
        }
        let request = self.has_requests.then(|| self.request(row, route, number));
        Ok(Some(LoggedCall {
            at,
            latency: latency.unwrap_or(0),
            outcome,
            status,
            route,
            request: request.transpose()?,
            row: number,
        }))
    }

    fn request(
        &mut self,
        row: &ByteRecord,
        route: u32,
        number: u64,
    ) -> Result<Arc<LoggedRequest>, String> {
        let text = |role| self.columns.text(role, row);
        let key = |role| Some(text(role)).filter(|it| !is_missing(it)).map(key_of);
        let mut request = LoggedRequest::new(
            text(ColumnRole::Client),
            text(ColumnRole::Method),
            text(ColumnRole::Path),
        );
        let (attempts, instances) = (
            self.columns.of(ColumnRole::Attempts),
            self.columns.of(ColumnRole::Instance),
        );
        if attempts.or(instances).is_none() {
            return Ok(Arc::new(request));
        }
        let mut status = |text: &[u8]| self.statuses.read(text, number).ok();
        let read = |column| cell(row, column, |it| LoggedAttempt::read_all(it, &mut status));
        let attempts = attempts.map(read).transpose()?.unwrap_or_default();
        // Instances of different services must not be compared.
        let service = key(ColumnRole::Service).or(self.routes.service(route));
        let service = service.or(key(ColumnRole::Route));
        let service = service.or(self.has_one_service.then_some(0));
        let instance = key(ColumnRole::Instance);
        request.upstream = Some(Box::new(LoggedUpstream {
            service: instances.and(service),
            instance,
            attempts,
        }));
        if instance.is_some() && service.is_none() {
            self.tally(NO_SERVICE, number);
        }
        Ok(Arc::new(request))
    }

    /// Refuses a small number under `time` if another column has a date, since the number may be a latency.
    fn check_rivals(&self, row: &ByteRecord) -> Result<(), String> {
        let time = &self.columns.time;
        let is_small = (time.cell(row)).is_some_and(|it| time::may_be_duration(it, time.unit));
        let holds_time = |it: &&Column| it.is_time() || it.cell(row).is_some_and(time::is_date);
        match is_small.then(|| self.columns.time_rivals.iter().find(holds_time)) {
            Some(Some(rival)) => Err(format!(
                "both {rival} and {time} could be the time; choose with --time-column, \
                 and if {time} is how long a call took, pass it as --latency-column"
            )),
            _ => Ok(()),
        }
    }

    /// Returns notes on how the rows were read.
    pub(super) fn finish(&self) -> Result<Vec<String>, LogError> {
        let columns = &self.columns;
        let named = |column: &Column, unit: Option<TimeUnit>| match unit {
            Some(unit) => format!("{column} in {}", unit.name()),
            None => column.to_string(),
        };
        let moment = if self.has_ends { "ends" } else { "starts" };
        let moment = columns.of(ColumnRole::Latency).map_or("times", |_| moment);
        let (format, status) = (self.format.name, &columns.status);
        let time = named(&columns.time, self.times.unit());
        let latency = match columns
            .of(ColumnRole::Head)
            .or(columns.of(ColumnRole::Latency))
        {
            Some(column) => format!("latencies from {}", named(column, self.latencies.unit())),
            None => "no latencies, so no call is slow or times out".into(),
        };
        let mut notes = vec![format!(
            "read as {format}: {moment} from {time}, outcomes from {status}, {latency}"
        )];
        let guess = |what, unit| {
            format!(
                "warning: nothing tells the unit of the {what} column, so {unit} are a guess; state the unit with --{what}-unit"
            )
        };
        let is_time_guessed = (self.first_time).is_some_and(|it| self.times.is_unit_guessed(it));
        notes.extend(is_time_guessed.then(|| guess("time", "seconds")));
        notes.extend((self.latencies.is_unit_guessed()).then(|| guess("latency", "milliseconds")));
        let parts = PARTS.iter().filter_map(|it| columns.of(*it));
        let parts = Vec::from_iter(parts.map(Column::to_string)).join(", ");
        notes.extend(self.has_several_routes.then(|| SHARED.into()));
        let unread = self
            .tallies
            .iter()
            .filter(|it| [NO_REQUEST, BROKEN].contains(&it.0));
        let is_mostly_unread = unread.map(|it| it.1).sum::<u64>() * 3 > self.last_row;
        notes.extend(is_mostly_unread.then(|| MOSTLY_UNREAD.into()));
        notes.extend((self.has_requests && self.first_time.is_some()).then(|| {
            format!(
                "failures are blamed as in the gateway, by {parts}; --library plays a plain breaker"
            )
        }));
        notes.extend(self.statuses.finish()?);
        notes.extend(self.tallies.iter().map(|(what, rows, first)| {
            format!("{what}: {}, the first at row {first}", count(*rows as f64))
        }));
        Ok(notes)
    }
}

fn logged_time(row: &ByteRecord, columns: &Columns, times: &mut TimeReader) -> Result<i64, String> {
    cell(row, &columns.time, |time| match &columns.date {
        Some(date) => times.read(&[date.cell(row).unwrap_or_default(), time].join(&b' ')),
        None => times.read(time),
    })
}

/// Reads one cell with `read`, whose complaint finishes a sentence that starts with the cell's text.
/// Some programs leave out the empty cells at the end of a row.
#[inline(always)]
fn cell<T>(
    row: &ByteRecord,
    column: &Column,
    read: impl FnOnce(&[u8]) -> Result<T, String>,
) -> Result<T, String> {
    let text = column.cell(row);
    read(text.unwrap_or_default()).map_err(|complaint| match text {
        None => format!("ends before the column {column}; mend or remove it"),
        Some([]) => format!("the column {column} is empty; mend or remove the row"),
        Some(text) => {
            let text = shortened(&String::from_utf8_lossy(text), 60);
            format!("\"{text}\" in the column {column} {complaint}")
        }
    })
}
