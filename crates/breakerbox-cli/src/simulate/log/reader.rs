//! From a row to a call.

use breakerbox::Outcome;

use super::columns::{Column, Columns};
use super::latency::Latencies;
use super::number::{Numbers, Unit};
use super::order::Entry;
use super::status::Statuses;
use super::time::{self, Times};
use super::{Fault, Options};
use crate::simulate::routes::{NO_ROUTE, Routes};
use crate::simulate::text::{count, shortened};
use crate::simulate::traffic::{CLIENT_LEFT, NO_STATUS};

const NOT_SELECTED: &str = "calls left out by --path or --route";
const NOT_SENT: &str = "requests passed over, since they reached no upstream";
const LEFT: &str = "clients that left, judged by how long they waited";
const LEFT_UNTIMED: &str = "clients that left, taken for failures for lack of a duration";
const UNROUTED: &str = "calls of no known route, which went to every breaker";

pub(super) trait Row {
    fn cell(&self, column: &Column) -> Option<&[u8]>;
}

pub(super) struct RowReader<'a> {
    columns: &'a Columns,
    routes: &'a Routes<'a>,
    times: Times,
    statuses: Statuses<'a>,
    latencies: Latencies,
    /// Columns that may hold the time instead, until the first call has settled it.
    rivals: &'a [Column],
    /// Kinds of rows that the user should hear of, each with their number and the first.
    tallies: Vec<(&'static str, u64, u64)>,
}

impl<'a> RowReader<'a> {
    pub(super) fn new(
        columns: &'a Columns,
        options: &'a Options,
        routes: &'a Routes<'a>,
    ) -> Result<Self, String> {
        match (&columns.path, &columns.route) {
            (Err(lack), _) if routes.selects_paths() => return Err(lack.clone()),
            (_, Err(lack)) if routes.selects_ids() || options.route_column.is_some() => {
                return Err(format!("{lack}, or use --path"));
            }
            _ => {}
        }
        let numbers = Numbers::new(options.decimal_mark, columns.points_may_group);
        let time_unit = options.time_unit.or(columns.time.unit);
        let latency_unit =
            (columns.latency.as_ref()).and_then(|it| options.latency_unit.or(it.unit));
        Ok(Self {
            columns,
            routes,
            times: Times::new(options.time_format.clone(), time_unit, numbers),
            statuses: Statuses::new(options, &columns.status, columns.server),
            latencies: Latencies::new(latency_unit, numbers),
            rivals: &columns.time_rivals,
            tallies: Vec::new(),
        })
    }

    pub(super) fn tally(&mut self, what: &'static str, row: u64) {
        match self.tallies.iter_mut().find(|tally| tally.0 == what) {
            Some((_, rows, _)) => *rows += 1,
            None => self.tallies.push((what, 1, row)),
        }
    }

    /// Learns nothing from the row about the formats of its columns.
    pub(super) fn is_call(&self, row: &impl Row) -> bool {
        let status = |text: &[u8]| self.statuses.clone().read(text, 0);
        cell(row, &self.columns.status, status).is_ok()
            && logged_time(row, self.columns, &mut self.times.clone()).is_ok()
    }

    /// `None` for a call that is not to be played.
    pub(super) fn entry(&mut self, row: &impl Row, number: u64) -> Result<Option<Entry>, String> {
        let columns = self.columns;
        if !self.rivals.is_empty() {
            self.check_rivals(row)?;
        }
        let mut at = logged_time(row, columns, &mut self.times)?;
        self.rivals = &[];
        let text = |column: Option<&Column>| column.and_then(|it| row.cell(it)).unwrap_or_default();
        let route = text(columns.route.as_ref().ok());
        let request = || text(columns.path.as_ref().ok());
        let is_selected = self.routes.selects(route, request);
        let upstream = text(columns.upstream.as_ref());
        if !is_selected || upstream == b"none" {
            self.tally(if is_selected { NOT_SENT } else { NOT_SELECTED }, number);
            return Ok(None);
        }
        // The status that the gateway sent may be a fallback's.
        let column = (columns.upstream.as_ref()).filter(|_| text(Some(&columns.status)) != b"499");
        let read = |text: &[u8]| self.statuses.read(text, number);
        let (mut outcome, mut status) = match column {
            Some(_) if upstream == b"failed" => (Outcome::Failure, NO_STATUS),
            _ => cell(row, column.unwrap_or(&columns.status), read)?,
        };
        let mut duration = |column: &Option<Column>| match column {
            Some(column) => cell(row, column, |it| self.latencies.read(it)),
            None => Ok(None),
        };
        let mut latency = duration(&columns.latency)?;
        // A breaker judges a reply by its head, however long the body then takes.
        if let (Some(whole), Some(head)) = (&mut latency, duration(&columns.head)?) {
            at = at.saturating_sub_unsigned(whole.saturating_sub(head));
            *whole = head;
        }
        if status == CLIENT_LEFT && latency.is_none() && !self.statuses.are_listed() {
            (outcome, status) = (Outcome::Failure, NO_STATUS);
            self.tally(LEFT_UNTIMED, number);
        } else if status == CLIENT_LEFT {
            self.tally(LEFT, number);
        }
        let route = self.routes.of_call(route, request);
        if route == NO_ROUTE && self.routes.need_telling_apart() {
            self.tally(UNROUTED, number);
        }
        let (latency, row) = (latency.unwrap_or(0), number);
        Ok(Some(Entry {
            at,
            latency,
            outcome,
            status,
            route,
            row,
        }))
    }

    /// Beside a date, a small number under `time` is as likely to be how long the call took.
    fn check_rivals(&self, row: &impl Row) -> Result<(), String> {
        let time = &self.columns.time;
        let is_small = (row.cell(time)).is_some_and(|it| time::may_be_duration(it, time.unit));
        let holds_time = |it: &&Column| it.is_time() || row.cell(it).is_some_and(time::is_date);
        match is_small.then(|| self.rivals.iter().find(holds_time)) {
            Some(Some(rival)) => Err(format!(
                "both {rival} and {time} could be the time; choose with --time-column, \
                 and if {time} is how long a call took, pass it as --latency-column"
            )),
            _ => Ok(()),
        }
    }

    /// Returns notes on how the rows were read.
    pub(super) fn finish(&self) -> Result<Vec<String>, Fault> {
        let columns = self.columns;
        let named = |column: &Column, unit: Option<Unit>| match unit {
            Some(unit) => format!("{column} in {}", unit.name()),
            None => column.to_string(),
        };
        let moment = if columns.has_ends { "ends" } else { "starts" };
        let moment = columns.latency.as_ref().map_or("times", |_| moment);
        let time = named(&columns.time, self.times.unit());
        let status = columns.upstream.as_ref().unwrap_or(&columns.status);
        let latency = match columns.head.as_ref().or(columns.latency.as_ref()) {
            Some(column) => format!("latencies from {}", named(column, self.latencies.unit())),
            None => "no latencies".into(),
        };
        let mut notes = vec![format!(
            "{moment} from {time}, outcomes from {status}, {latency}"
        )];
        notes.extend(self.statuses.finish()?);
        notes.extend(self.tallies.iter().map(|(what, rows, first)| {
            format!("{what}: {}, the first at row {first}", count(*rows as f64))
        }));
        Ok(notes)
    }
}

pub(super) fn is_missing(text: &[u8]) -> bool {
    let words = ["", "-", "na", "n/a", "nan", "null", "none", "nil", "<nil>"];
    (words.iter()).any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}

fn logged_time(row: &impl Row, columns: &Columns, times: &mut Times) -> Result<i64, String> {
    cell(row, &columns.time, |time| match &columns.date {
        Some(date) => times.read(&[row.cell(date).unwrap_or_default(), time].join(&b' ')),
        None => times.read(time),
    })
}

/// Reads one cell with `read`, whose complaint finishes a sentence that starts with the cell's text.
/// Some programs leave out the empty cells at the end of a row.
#[inline(always)]
fn cell<T>(
    row: &impl Row,
    column: &Column,
    read: impl FnOnce(&[u8]) -> Result<T, String>,
) -> Result<T, String> {
    let text = row.cell(column);
    read(text.unwrap_or_default()).map_err(|complaint| match text {
        None => format!("ends before the column {column}; mend or remove it"),
        Some([]) => format!("the column {column} is empty; mend or remove the row"),
        Some(text) => {
            let text = shortened(&String::from_utf8_lossy(text), 60);
            format!("\"{text}\" in the column {column} {complaint}")
        }
    })
}
