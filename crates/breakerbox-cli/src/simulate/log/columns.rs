//! Which column or key holds what, by its name.

use std::fmt;

use breakerbox::Outcome;

use super::number::Unit;
use super::status::Statuses;
use super::{Moment, Options};
use crate::simulate::text::shortened;

/// What a column can be for, and its names in ranks. The first rank that the header has wins.
/// A `*` stands for any start.
struct Role(&'static str, &'static [&'static str]);

#[rustfmt::skip]
const TIME: Role = Role("time", &[
    "timestamp datetime ts epoch unixtime unixtimestamp timelocal timeiso8601 msec",
    STARTS,
    "time t eventtime created createdat when",
    "date",
    "*timestamp",
]);
#[rustfmt::skip]
const STATUS: Role = Role("status", &[
    "outcome",
    "status statuscode httpstatus httpstatuscode httpcode responsecode responsestatus \
     httpresponsestatuscode scstatus",
    TRUE_IS_SUCCESS,
    "result code upstreamstatus",
    TRUE_IS_FAILURE,
    ERROR_TEXTS,
    "*status *statuscode",
]);
#[rustfmt::skip]
const LATENCY: Role = Role("latency", &[
    "latency duration elapsed elapsedtime responsetime requesttime timetaken took rt",
    "upstreamresponsetime",
    "*latency *duration",
]);
#[rustfmt::skip]
const PATH: Role = Role("path", &["path", "requesturi", "uri", "url", "request", "*path *uri *url"]);
const ROUTE: Role = Role("route", &["route routeid routename"]);
const STARTS: &str = "start starttime started startedat";
const TRUE_IS_SUCCESS: &str = "success succeeded successful issuccess ok";
const TRUE_IS_FAILURE: &str = "failed failure error iserror";
const ERROR_TEXTS: &str = "err errormessage exception";

fn is_among(names: &str, stem: &str) -> bool {
    let ends = |name: &str| name.strip_prefix('*').is_some_and(|it| stem.ends_with(it));
    names.split(' ').any(|name| name == stem || ends(name))
}

impl Role {
    fn knows(&self, stem: &str) -> bool {
        self.1.iter().any(|names| is_among(names, stem))
    }
}

/// Whose log it is, for those with customs of their own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Server {
    Gateway,
    Caddy,
    Envoy,
    Nginx,
    Apache,
}

pub(super) struct Columns {
    /// Set if the day has a column of its own, beside the time of day.
    pub(super) date: Option<Column>,
    pub(super) time: Column,
    /// All other columns, if the time was taken from a name that latencies go by too.
    pub(super) time_rivals: Vec<Column>,
    pub(super) status: Column,
    pub(super) latency: Option<Column>,
    /// Or why there is none, which matters only if it is asked for.
    pub(super) path: Result<Column, String>,
    pub(super) route: Result<Column, String>,
    /// In the gateway's log: what the upstream answered, and when.
    pub(super) upstream: Option<Column>,
    pub(super) head: Option<Column>,
    pub(super) server: Option<Server>,
    pub(super) has_ends: bool,
    /// Semicolons between cells suggest a country where 1.234 is over a thousand.
    pub(super) points_may_group: bool,
}

#[derive(Clone)]
pub(super) struct Column {
    pub(super) index: usize,
    name: String,
    /// The name in lower case, without punctuation, unit or time zone.
    stem: String,
    pub(super) unit: Option<Unit>,
}

pub(super) struct Header(Vec<Column>);

impl Header {
    pub(super) fn new(names: impl Iterator<Item = impl AsRef<str>>) -> Self {
        Self(names.enumerate().map(Column::new).collect())
    }

    /// How many it has of the time and the status.
    pub(super) fn needed_names(&self, options: &Options) -> usize {
        let has = |role, chosen| usize::from(!self.candidates(role, chosen).is_empty());
        has(&TIME, &options.time_column) + has(&STATUS, &options.status_column)
    }

    /// Lines of any kind may have an `error`, or a `status` such as "ready".
    pub(super) fn is_request(&self, values: &[String], options: &Options) -> bool {
        let is_status = |it: &&Column| {
            let read = Statuses::new(options, it, None).read(values[it.index].as_bytes(), 0);
            read.is_ok() && it.truth_means() != Some(Outcome::Failure)
        };
        let is_told = options.status_column.is_some();
        self.needed_names(options) == 2
            && (is_told || self.candidates(&STATUS, &None).iter().any(is_status))
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        (self.0.iter().map(|it| &it.stem)).eq(other.0.iter().map(|it| &it.stem))
    }

    pub(super) fn named(&self, name: &str) -> Option<Column> {
        self.0.iter().find(|column| column.name == name).cloned()
    }

    pub(super) fn columns(&self, options: &Options) -> Result<Columns, String> {
        let time = self.find(&TIME, &options.time_column)?;
        let is_date =
            |it: &&Column| it.stem == "date" && time.stem == "time" && time.unit.is_none();
        let is_doubtful = is_among("time t", &time.stem)
            && options.time_column.is_none()
            && options.time_format.is_none();
        let is_rival = |it: &&Column| is_doubtful && it.index != time.index;
        Ok(Columns {
            date: self.0.iter().find(is_date).cloned(),
            time_rivals: self.0.iter().filter(is_rival).cloned().collect(),
            time,
            latency: match &options.latency_column {
                Some(none) if none == "none" => None,
                None if self.candidates(&LATENCY, &None).is_empty() => None,
                chosen => Some(self.find(&LATENCY, chosen)?),
            },
            status: self.find(&STATUS, &options.status_column)?,
            path: self.find(&PATH, &options.path_column),
            route: self.find(&ROUTE, &options.route_column),
            upstream: None,
            head: None,
            server: None,
            has_ends: options.logged_at == Some(Moment::End),
            points_may_group: false,
        })
    }

    fn candidates(&self, role: &Role, chosen: &Option<String>) -> Vec<&Column> {
        let with =
            |fits: &dyn Fn(&Column) -> bool| Vec::from_iter(self.0.iter().filter(|it| fits(it)));
        let ranks = match chosen.as_deref().map(str::trim) {
            Some(name) => vec![
                with(&|it| it.name == name),
                with(&|it| it.name.to_lowercase() == name.to_lowercase()),
            ],
            None => Vec::from_iter(role.1.iter().map(|all| with(&|it| is_among(all, &it.stem)))),
        };
        (ranks.into_iter().find(|found| !found.is_empty())).unwrap_or_default()
    }

    fn find(&self, role: &Role, chosen: &Option<String>) -> Result<Column, String> {
        let what = role.0;
        let names = Vec::from_iter(self.0.iter().take(30).map(Column::to_string)).join(", ");
        Err(match (&self.candidates(role, chosen)[..], chosen) {
            ([column], _) => return Ok((*column).clone()),
            ([one, other, ..], _) if one.name == other.name => {
                format!("two columns are called {one}; rename one")
            }
            ([one, other, ..], _) => {
                format!("both {one} and {other} could be the {what}; choose with --{what}-column")
            }
            ([], Some(chosen)) => format!("no column is called {chosen:?}; there are {names}"),
            ([], None) => format!(
                "none of the columns {names} is known to hold the {what}; name one with --{what}-column"
            ),
        })
    }
}

impl Column {
    fn new((index, name): (usize, impl AsRef<str>)) -> Self {
        let name = name.as_ref().trim();
        let letters = (name.to_lowercase()).replace(|c: char| !c.is_alphanumeric(), "");
        let is_known = |stem: &str| TIME.knows(stem) || LATENCY.knows(stem);
        // A unit is a word of its own, or follows a known name: `items` is not in milliseconds.
        let last_word = (name.rsplit(|c: char| !c.is_alphanumeric())).find(|it| !it.is_empty());
        let with_unit = Unit::spellings().find_map(|(spelling, unit)| {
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

    pub(super) fn is_time(&self) -> bool {
        TIME.knows(&self.stem)
    }

    pub(super) fn is_start(&self) -> bool {
        is_among(STARTS, &self.stem)
    }

    /// What `true` or `1` says, if the name tells.
    pub(super) fn truth_means(&self) -> Option<Outcome> {
        let is = |names| is_among(names, &self.stem);
        let failure = (is(TRUE_IS_FAILURE) || is(ERROR_TEXTS)).then_some(Outcome::Failure);
        failure.or(is(TRUE_IS_SUCCESS).then_some(Outcome::Success))
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", shortened(&self.name, 40))
    }
}
