//! Finds the role of each column or JSON key from its name.

use breakerbox::Outcome;
use csv::ByteRecord;
use derive_more::Display;

use super::number::TimeUnit;
use super::options::LogOptions;
use crate::text::shortened;

/// The information that a column holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ColumnRole {
    Time,
    Status,
    Latency,
    Path,
    Route,
    Client,
    Instance,
    Method,
    /// The service that the instance belongs to. Several routes may share a service.
    Service,
    /// The time until the reply's headers arrived.
    Head,
    Attempts,
    /// The status that the client got, where that is not the upstream's.
    SentStatus,
    /// The server's own code for how a request ended, such as Envoy's response flags.
    Flags,
}

/// The usual column names for each role, in the order of [`Role`]. Each string is a group of names, and the first
/// group that matches a column is used.
#[rustfmt::skip]
const NAMES: [(ColumnRole, &[&str]); 13] = [
    (ColumnRole::Time, &[
        "timestamp datetime ts epoch unixtime unixtimestamp timelocal timeiso8601 msec",
        STARTS, "time t eventtime created createdat when", "date", "*timestamp",
    ]),
    (ColumnRole::Status, &[
        "outcome",
        "status statuscode httpstatus httpstatuscode httpcode responsecode responsestatus \
         httpresponsestatuscode scstatus",
        TRUE_IS_SUCCESS, "result code upstreamstatus", TRUE_IS_FAILURE, ERROR_TEXTS, "*status *statuscode",
    ]),
    (ColumnRole::Latency, &[
        "latency duration elapsed elapsedtime responsetime requesttime timetaken took rt",
        "upstreamresponsetime", "*latency *duration",
    ]),
    (ColumnRole::Path, &["path", "requesturi", "uri", "url", "request", "*path *uri *url"]),
    (ColumnRole::Route, &["route routeid routename"]),
    (ColumnRole::Client, &["client", "clientip", "remoteaddr", "remoteip"]),
    (ColumnRole::Instance, &["instance", "upstreamaddr", "upstreamhost"]),
    (ColumnRole::Method, &["method", "requestmethod", "httpmethod"]),
    (ColumnRole::Service, &[]), (ColumnRole::Head, &[]), (ColumnRole::Attempts, &[]), (ColumnRole::SentStatus, &[]), (ColumnRole::Flags, &[]),
];
const NONE: &str = "none";
const STARTS: &str = "start starttime started startedat startlocal";
const TRUE_IS_SUCCESS: &str = "success succeeded successful issuccess ok";
const TRUE_IS_FAILURE: &str = "failed failure error iserror";
const ERROR_TEXTS: &str = "err errormessage exception";

/// Whether `text` is one of the space-separated `words`. A word may start or end with the wildcard `*`.
pub(super) fn is_among(words: &str, text: impl AsRef<[u8]>) -> bool {
    let text = text.as_ref();
    (words.as_bytes().split(|byte| *byte == b' ')).any(|word| match word {
        [b'*', end @ ..] => text.ends_with(end),
        [start @ .., b'*'] => text.starts_with(start),
        word => word == text,
    })
}

impl ColumnRole {
    fn knows(self, stem: &str) -> bool {
        (NAMES[self as usize].1.iter()).any(|names| is_among(names, stem))
    }

    /// The column that the user chose. Choosing a latency column turns off `Head` and `Attempts`, and choosing a
    /// status column turns off `Attempts`.
    fn chosen(self, options: &LogOptions) -> Option<&str> {
        let (latency, status) = (&options.latency_column, &options.status_column);
        let name = match self {
            Self::Time => &options.time_column,
            Self::Status => status,
            Self::Latency => latency,
            Self::Path => &options.path_column,
            Self::Route => &options.route_column,
            Self::Client => &options.client_column,
            Self::Instance => &options.instance_column,
            Self::Head if latency.is_some() => return Some(NONE),
            Self::Attempts if latency.is_some() || status.is_some() => return Some(NONE),
            _ => &None,
        };
        name.as_deref().map(str::trim)
    }
}

pub(super) struct Columns {
    /// Set if the day has a column of its own, beside the time of day.
    pub(super) date: Option<Column>,
    pub(super) time: Column,
    /// The other columns, if the time column's name (`time` or `t`) could also mean a latency.
    pub(super) time_rivals: Vec<Column>,
    pub(super) status: Column,
    /// For each role, its column or why there is none.
    pub(super) by_role: [Result<Column, String>; NAMES.len()],
    /// The unit of latencies, from the column's name or the log's format.
    pub(super) latency_unit: Option<TimeUnit>,
    /// Semicolons between cells suggest a country where 1.234 is over a thousand.
    pub(super) points_may_group: bool,
}

impl Columns {
    pub(super) fn of(&self, role: ColumnRole) -> Option<&Column> {
        self.by_role[role as usize].as_ref().ok()
    }

    /// Empty if the log or the row lacks the role's column.
    pub(super) fn text<'r>(&self, role: ColumnRole, row: &'r ByteRecord) -> &'r [u8] {
        (self.of(role).and_then(|it| it.cell(row))).unwrap_or_default()
    }
}

#[derive(Clone, Display)]
#[display("\"{}\"", shortened(name, 40))]
pub(super) struct Column {
    pub(super) index: usize,
    name: String,
    /// The name in lower case, without punctuation, unit or time zone.
    stem: String,
    pub(super) unit: Option<TimeUnit>,
}

pub(super) struct Header<'a> {
    columns: Vec<Column>,
    options: &'a LogOptions,
    /// The keys that a known format has for some roles.
    keys: &'a [(ColumnRole, &'a str)],
}

impl<'a> Header<'a> {
    pub(super) fn new(
        names: impl Iterator<Item = impl AsRef<str>>,
        options: &'a LogOptions,
        keys: &'a [(ColumnRole, &'a str)],
    ) -> Self {
        Self {
            columns: names.enumerate().map(Column::new).collect(),
            options,
            keys,
        }
    }

    /// How many of the two required columns, the time and the status, the header has.
    pub(super) fn needed_names(&self) -> usize {
        let has = |role| usize::from(!self.candidates(role).is_empty());
        has(ColumnRole::Time) + has(ColumnRole::Status)
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        (self.columns.iter().map(|it| &it.stem)).eq(other.columns.iter().map(|it| &it.stem))
    }

    pub(super) fn columns(&self) -> Result<Columns, String> {
        let (time, status) = (self.find(ColumnRole::Time)?, self.find(ColumnRole::Status)?);
        for (role, _) in NAMES {
            let is_ambiguous = role == ColumnRole::Latency && self.candidates(role).len() > 1;
            if is_ambiguous || role.chosen(self.options).is_some_and(|name| name != NONE) {
                self.find(role)?;
            }
        }
        let is_date =
            |it: &&Column| it.stem == "date" && time.stem == "time" && time.unit.is_none();
        let is_doubtful = is_among("time t", &time.stem)
            && self.options.time_column.is_none()
            && self.options.time_format.is_none();
        let is_rival = |it: &&Column| is_doubtful && it.index != time.index;
        Ok(Columns {
            date: self.columns.iter().find(is_date).cloned(),
            time_rivals: self.columns.iter().filter(is_rival).cloned().collect(),
            time,
            status,
            by_role: NAMES.map(|(role, _)| self.find(role)),
            latency_unit: self.find(ColumnRole::Latency).ok().and_then(|it| it.unit),
            points_may_group: false,
        })
    }

    pub(super) fn candidates(&self, role: ColumnRole) -> Vec<&Column> {
        let with = |fits: &dyn Fn(&Column) -> bool| {
            Vec::from_iter(self.columns.iter().filter(|it| fits(it)))
        };
        let named = |name: &str| with(&|it| it.name == name);
        let ranks = match role.chosen(self.options) {
            Some(NONE) => Vec::new(),
            Some(name) => vec![
                named(name),
                with(&|it| it.name.to_lowercase() == name.to_lowercase()),
            ],
            None => {
                let keys = self.keys.iter().filter(|it| it.0 == role);
                let keys = keys.flat_map(|it| it.1.split(' ')).map(named);
                let usual = NAMES[role as usize].1.iter();
                Vec::from_iter(keys.chain(usual.map(|all| with(&|it| is_among(all, &it.stem)))))
            }
        };
        (ranks.into_iter().find(|found| !found.is_empty())).unwrap_or_default()
    }

    fn find(&self, role: ColumnRole) -> Result<Column, String> {
        let what = format!("{role:?}").to_lowercase();
        let names = Vec::from_iter(self.columns.iter().take(30).map(Column::to_string)).join(", ");
        let (found, option) = (self.candidates(role), format!("--{what}-column"));
        Err(match (&found[..], role.chosen(self.options)) {
            ([column], _) => return Ok((*column).clone()),
            ([a, b, ..], _) if a.name == b.name => {
                format!("two columns are called {a}; rename one")
            }
            ([a, b, ..], _) => {
                format!("both {a} and {b} could be the {what}; choose with {option}")
            }
            ([], Some(chosen)) => format!("no column is called {chosen:?}; there are {names}"),
            ([], None) => format!(
                "none of the columns {names} is known to hold the {what}; name one with {option}"
            ),
        })
    }
}

impl Column {
    fn new((index, name): (usize, impl AsRef<str>)) -> Self {
        let name = name.as_ref().trim();
        let letters = (name.to_lowercase()).replace(|c: char| !c.is_alphanumeric(), "");
        let is_known = |stem: &str| ColumnRole::Time.knows(stem) || ColumnRole::Latency.knows(stem);
        // A unit is a word of its own, or follows a known name: `items` is not in milliseconds.
        let last_word = (name.rsplit(|c: char| !c.is_alphanumeric())).find(|it| !it.is_empty());
        let with_unit = TimeUnit::spellings().find_map(|(spelling, unit)| {
            let stem = letters.strip_suffix(spelling)?;
            let stem = (stem.strip_suffix("in").filter(|it| is_known(it))).unwrap_or(stem);
            let is_unit = is_known(stem) || last_word?.eq_ignore_ascii_case(spelling);
            (is_unit && !is_known(&letters)).then_some((stem, Some(unit)))
        });
        let (stem, unit) = with_unit.unwrap_or((letters.trim_end_matches("utc"), None));
        let (name, stem) = (name.into(), stem.into());
        Self {
            index,
            name,
            stem,
            unit,
        }
    }

    #[inline]
    pub(super) fn cell<'r>(&self, row: &'r ByteRecord) -> Option<&'r [u8]> {
        row.get(self.index).map(trimmed)
    }

    pub(super) fn is_time(&self) -> bool {
        ColumnRole::Time.knows(&self.stem)
    }

    pub(super) fn is_start(&self) -> bool {
        is_among(STARTS, &self.stem)
    }

    /// The outcome that `true` or `1` stands for, if the column's name implies an outcome.
    pub(super) fn truth_means(&self) -> Option<Outcome> {
        let is = |names| is_among(names, &self.stem);
        let failure = (is(TRUE_IS_FAILURE) || is(ERROR_TEXTS)).then_some(Outcome::Failure);
        failure.or(is(TRUE_IS_SUCCESS).then_some(Outcome::Success))
    }
}

/// Removes the blanks around a cell, and any quotes that the CSV reader kept because a blank preceded them.
#[inline(always)]
pub(super) fn trimmed(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        [b'"', inner @ .., b'"'] => inner.trim_ascii(),
        [0xc2, 0xa0, inner @ ..] | [inner @ .., 0xc2, 0xa0] => inner.trim_ascii(),
        cell => cell,
    }
}
