//! Logs that servers write: a line for each request, among other lines.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};

use breakerbox::Outcome;
use csv::ByteRecord;
use regex_automata::meta::Regex;

use super::columns::{Column, ColumnRole, Columns, Header};
use super::error::{LogError, MAX_ROW_BYTES, unreadable};
use super::fields::{compile, fields, is_like_entry, unwrapped};
use super::formats::{FORMATS, LogFormat};
use super::number::TimeUnit;
use super::options::LogOptions;
use super::order::LoggedCall;
use super::reader::{BROKEN, NO_REQUEST, OpenLog, RowReader, Rows, Text};
use super::status::StatusReader;

const SAMPLED_REQUESTS: usize = 20;
const NO_UNIT: &str = "has a number that may be a duration or a size; give its unit with \
    --latency-unit (us for Apache's %D), or pass --latency-column none";

type Detected = (Cells, &'static LogFormat, Columns);

struct Lines<'a> {
    text: BufReader<Text<'a>>,
    line_end: u8,
    line: Vec<u8>,
    number: u64,
    cells: Cells,
    row: ByteRecord,
}

/// The current line's values, in the order of the keys of the request that the format was detected from.
pub(super) struct Cells {
    pattern: Option<Regex>,
    places: BTreeMap<String, usize>,
    values: Vec<String>,
    /// The indexes of the values that a line must have to count as a request.
    required: Vec<usize>,
}

impl Rows for Lines<'_> {
    fn next(&mut self, reader: &mut RowReader<'_>) -> Result<Option<LoggedCall>, LogError> {
        loop {
            self.line.clear();
            self.number += 1;
            let row_error = |message| LogError::Row(self.number, message);
            let mut text = self.text.by_ref().take(MAX_ROW_BYTES);
            let length = text.read_until(self.line_end, &mut self.line);
            match length.map_err(unreadable)? as u64 {
                0 => return Ok(None),
                MAX_ROW_BYTES => return Err(row_error("is over the limit of 16 MB".into())),
                _ => {}
            }
            let line = String::from_utf8_lossy(&self.line);
            if let Some(note) = self.cells.fill(&unwrapped(&line)) {
                reader.tally(note, self.number);
                continue;
            }
            self.row.clear();
            self.row.extend(&self.cells.values);
            if let Some(entry) = reader.entry(&self.row, self.number).map_err(row_error)? {
                return Ok(Some(entry));
            }
        }
    }
}

/// Detects the format from the most complete of the first requests, since the very first may lack a duration or be a
/// start-up message with a `status`. A line's error is returned only if no sampled request has a duration.
pub(super) fn detect(
    head: &str,
    line_end: u8,
    options: &LogOptions,
) -> Option<Result<Detected, LogError>> {
    let patterns = LazyCell::new(|| Vec::from_iter(FORMATS.iter().map(|it| compile(it.pattern))));
    let detect = |(line, row)| {
        let line = &*unwrapped(line);
        let json = all_fields(None, line);
        let detected = FORMATS
            .iter()
            .zip(&*patterns)
            .find_map(|(format, pattern)| {
                let text = pattern.as_ref().map(|it| all_fields(Some(it), line));
                let all = text.as_ref().unwrap_or(&json).as_ref()?;
                let is_marked = format
                    .marks
                    .split_whitespace()
                    .all(|it| all.contains_key(it));
                is_marked.then(|| Cells::of(all.clone(), format, pattern, options).transpose())?
            });
        Some(detected?.map_err(|message| LogError::Row(row, message)))
    };
    let lines = head.split_terminator(char::from(line_end));
    let requests = lines.zip(1..).filter_map(detect);
    requests.take(SAMPLED_REQUESTS).min_by_key(|it| match it {
        Ok((_, _, it)) => {
            let lacks = |role| it.of(role).is_none();
            (
                lacks(ColumnRole::Latency),
                1 + u8::from(lacks(ColumnRole::Path)),
            )
        }
        Err(_) => (true, 0),
    })
}

fn all_fields(pattern: Option<&Regex>, line: &str) -> Option<BTreeMap<String, String>> {
    let mut all = BTreeMap::new();
    let keep = &mut |key: &str, value: &str| _ = all.insert(key.to_owned(), value.to_owned());
    fields(pattern, line, keep).then_some(all)
}

pub(super) fn open(
    text: Text<'_>,
    line_end: u8,
    (cells, format, columns): Detected,
) -> OpenLog<'_> {
    let lines = Lines {
        text: BufReader::new(text),
        line_end,
        line: Vec::new(),
        number: 0,
        cells,
        row: ByteRecord::new(),
    };
    (Box::new(lines), format, columns)
}

impl Cells {
    /// Returns why the line is passed over, if it is.
    fn fill(&mut self, line: &str) -> Option<&'static str> {
        self.values.iter_mut().for_each(String::clear);
        let fits = fields(self.pattern.as_ref(), line, &mut |key, value| {
            if let Some(place) = self.places.get(key) {
                value.clone_into(&mut self.values[*place]);
            }
        });
        let lacks = |place: &usize| matches!(&*self.values[*place], "" | "-" | "null");
        let is_broken = !fits && is_like_entry(line.as_bytes());
        let why = if is_broken { BROKEN } else { NO_REQUEST };
        (!fits || self.required.iter().any(lacks)).then_some(why)
    }

    /// `None` if the line is no request.
    fn of(
        mut all: BTreeMap<String, String>,
        format: &'static LogFormat,
        pattern: &Option<Regex>,
        options: &LogOptions,
    ) -> Result<Option<Detected>, String> {
        for key in format.sometimes.split_whitespace() {
            all.entry(key.into()).or_default();
        }
        let header = Header::new(all.keys(), options, format.keys);
        let places = all.keys().cloned().zip(0..).collect();
        let values = Vec::from_iter(all.into_values());
        // Lines of any kind may have an `error`, or a `status` such as "ready".
        let is_status = |it: &&Column| {
            let mut statuses =
                StatusReader::new(&options.failure_statuses, it.truth_means(), false);
            statuses.read(values[it.index].as_bytes(), 0).is_ok()
                && it.truth_means() != Some(Outcome::Failure)
        };
        let is_sure = options.status_column.is_some() || !format.cases.is_empty();
        if header.needed_names() < 2
            || !(is_sure || header.candidates(ColumnRole::Status).iter().any(is_status))
        {
            return Ok(None);
        }
        let mut columns = header.columns()?;
        if let Some(latency) = columns.of(ColumnRole::Latency)
            && options.latency_unit.or(latency.unit).is_none()
        {
            let sample = &values[latency.index];
            // Servers can be configured to write another unit. If the sample suggests that, assume no unit.
            columns.latency_unit = match (format.unit, sample.parse::<u64>()) {
                (None, Ok(_)) if pattern.is_some() => return Err(NO_UNIT.into()),
                (Some(TimeUnit::S), Ok(1..)) => None,
                (Some(TimeUnit::Ms), Err(_)) if sample.starts_with("0.") => None,
                (usual, _) => usual,
            };
        }
        let required =
            [ColumnRole::Time, ColumnRole::Status, ColumnRole::Path].map(|role| columns.of(role));
        let cells = Self {
            pattern: pattern.clone(),
            places,
            values,
            required: required.iter().flatten().map(|it| it.index).collect(),
        };
        Ok(Some((cells, format, columns)))
    }
}
