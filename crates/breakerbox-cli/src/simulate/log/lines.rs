//! Logs that servers write: a line for each request, among other lines.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};

use super::columns::{Column, Columns, Header, Server};
use super::fields::fields;
use super::number::Unit;
use super::order::Entry;
use super::reader::{Row, RowReader, is_missing};
use super::{Fault, Format, MAX_ROW_BYTES, Opened, Options, Text, unreadable};

/// A line with all of these keys is by that server.
const SERVERS: [(Server, &str); 8] = [
    (Server::Gateway, "target complete duration_ms"),
    (Server::Caddy, "logger request.uri"),
    (Server::Envoy, "response_flags"),
    (Server::Envoy, "start_time response_code"),
    (Server::Nginx, "request_time"),
    (Server::Nginx, "upstream_response_time"),
    (Server::Nginx, "time_local"),
    (Server::Nginx, "time_iso8601"),
];
const MAX_KEYS: usize = 1_000;
const OTHER: &str = "lines passed over, since they are not requests";
const BROKEN: &str = "lines passed over, since they are not valid JSON";
const NO_REQUESTS: &str = "has no request: a whole JSON object on one line, with a time and a status. \
    Try --time-column and --status-column; the gateway needs access-log: true and --log-format json";
const NO_UNIT: &str = "has a number that may be a duration or a size; give its unit with \
    --latency-unit (us for Apache's %D), or pass --latency-column none";

struct Lines<'a> {
    text: BufReader<Text<'a>>,
    line_end: u8,
    line: Vec<u8>,
    number: u64,
    /// Set until the line on which the format was settled has been read as a call.
    is_first: bool,
    cells: Cells,
}

/// A line's values, by the keys of the first request.
#[derive(Default)]
struct Cells {
    is_json: bool,
    places: BTreeMap<String, usize>,
    values: Vec<String>,
    /// The places of those without which a line is no request.
    required: Vec<usize>,
    scratch: String,
}

impl Row for Cells {
    fn cell(&self, column: &Column) -> Option<&[u8]> {
        Some(self.values[column.index].trim().as_bytes())
    }
}

pub(super) fn is_server_log(head: &str) -> bool {
    let fits = |line, is_json| fields(is_json, line, &mut String::new(), &mut |_, _| {});
    let is_one = |line| fits(line, true) || fits(line, false);
    head.contains("breakerbox_gateway") || head.split(['\n', '\r']).any(is_one)
}

impl Format for Lines<'_> {
    fn next(&mut self, reader: &mut RowReader<'_>) -> Result<Option<Entry>, Fault> {
        loop {
            if std::mem::take(&mut self.is_first) {
                (1..self.number).for_each(|line| reader.tally(OTHER, line));
            } else if !self.advance()? {
                return Ok(None);
            }
            if let Some(note) = self.cells.fill(&String::from_utf8_lossy(&self.line)) {
                reader.tally(note, self.number);
            } else if let Some(entry) = reader.entry(&self.cells, self.number).transpose() {
                return entry.map(Some).map_err(|it| Fault::Row(self.number, it));
            }
        }
    }
}

/// Reads as far as the first request, which settles the format and the keys.
pub(super) fn open<'a>(text: Text<'a>, line_end: u8, options: &Options) -> Opened<'a> {
    let mut lines = Lines {
        text: BufReader::new(text),
        line_end,
        line: Vec::new(),
        number: 0,
        is_first: true,
        cells: Cells::default(),
    };
    while lines.advance()? {
        for is_json in [true, false] {
            lines.cells.is_json = is_json;
            let columns = (lines.cells).settle(&String::from_utf8_lossy(&lines.line), options);
            if let Some(columns) = columns.map_err(|it| Fault::Row(lines.number, it))? {
                return Ok((Box::new(lines), columns));
            }
        }
    }
    Err(Fault::File(NO_REQUESTS.into()))
}

impl Lines<'_> {
    fn advance(&mut self) -> Result<bool, Fault> {
        self.line.clear();
        self.number += 1;
        let mut text = self.text.by_ref().take(MAX_ROW_BYTES);
        let length = text.read_until(self.line_end, &mut self.line);
        match length.map_err(unreadable)? as u64 {
            MAX_ROW_BYTES => Err(Fault::Row(self.number, "is over the limit of 16 MB".into())),
            length => Ok(length > 0),
        }
    }
}

impl Cells {
    /// Returns why the line is passed over, if it is.
    fn fill(&mut self, line: &str) -> Option<&'static str> {
        self.values.iter_mut().for_each(String::clear);
        let fits = fields(self.is_json, line, &mut self.scratch, &mut |key, value| {
            if let Some(place) = self.places.get(key) {
                value.clone_into(&mut self.values[*place]);
            }
        });
        let lacks = |place: &usize| is_missing(self.values[*place].as_bytes());
        let is_broken = !fits && self.is_json && line.contains("{\"");
        (!fits || self.required.iter().any(lacks)).then_some(if is_broken { BROKEN } else { OTHER })
    }

    /// The columns, if the line is a request.
    fn settle(&mut self, line: &str, options: &Options) -> Result<Option<Columns>, String> {
        use Server::*;
        let mut all = BTreeMap::new();
        let fits = fields(self.is_json, line, &mut self.scratch, &mut |key, value| {
            all.extend((all.len() < MAX_KEYS).then(|| (key.to_owned(), value.to_owned())));
        });
        let has = |key: &str| all.contains_key(key);
        let server = SERVERS.iter().find(|(_, marks)| marks.split(' ').all(has));
        let server = server.map(|(server, _)| *server);
        let mut options = options.clone();
        let mut finest = ["msec", "time_iso8601", "start_time"].into_iter();
        let finest = finest.find(|it| server.is_some() && has(it));
        options.time_column = options.time_column.or(finest.map(String::from));
        // Some lines lack these. Caddy logs a request twice if it met an error, once without a size.
        if let Some(server @ (Gateway | Caddy)) = server {
            let key = if server == Gateway { "route" } else { "size" };
            all.entry(key.into()).or_default();
        }
        let header = Header::new(all.keys());
        self.places = all.keys().cloned().zip(0..).collect();
        self.values = all.into_values().collect();
        if !fits || !header.is_request(&self.values, &options) {
            return Ok(None);
        }
        let mut columns = header.columns(&options)?;
        if let Some(latency) = &mut columns.latency {
            let is_whole = self.values[latency.index].parse::<u64>().is_ok();
            if is_whole && !self.is_json && options.latency_unit.or(latency.unit).is_none() {
                return Err(NO_UNIT.into());
            }
            let unit = server.map(|it| if it == Envoy { Unit::Ms } else { Unit::S });
            latency.unit = latency.unit.or(unit.filter(|_| !is_whole));
        }
        // Envoy and Apache stamp a request as it arrives, and others as they write its line.
        let is_end = server.map_or(self.is_json, |it| it != Envoy) && !columns.time.is_start();
        (columns.server, columns.has_ends) = (server, options.has_ends().unwrap_or(is_end));
        let own = |owner, key| header.named(key).filter(|_| server == Some(owner));
        columns.upstream = own(Gateway, "upstream").filter(|_| options.status_column.is_none());
        columns.head = own(Gateway, "headers_ms").filter(|_| options.latency_column.is_none());
        self.required = vec![columns.time.index, columns.status.index];
        let others = columns.path.clone().into_iter().chain(own(Caddy, "size"));
        self.required.extend(others.map(|it| it.index));
        Ok(Some(columns))
    }
}
