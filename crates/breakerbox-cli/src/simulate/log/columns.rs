//! Which column holds what, by the names in the header.

use std::fmt;

use breakerbox::Outcome;
use csv::ByteRecord;

use super::Options;
use super::number::Unit;
use crate::simulate::text::shortened;

/// What a column can be for. Its names are in ranks, and the first rank that the header has wins.
struct Role {
    what: &'static str,
    option: &'static str,
    ranks: &'static [&'static [&'static str]],
    /// Ends of names, which count if no rank does.
    endings: &'static [&'static str],
}

const TIME: Role = Role {
    what: "time",
    option: "--time-column",
    endings: &["timestamp"],
    ranks: &[
        &[
            "timestamp",
            "datetime",
            "ts",
            "epoch",
            "unixtime",
            "unixtimestamp",
            "timelocal",
            "timeiso8601",
            "msec",
        ],
        &["start", "starttime", "started", "startedat"],
        &["time", "t", "eventtime", "created", "createdat", "when"],
        &["date"],
    ],
};
const STATUS: Role = Role {
    what: "status or outcome",
    option: "--status-column",
    endings: &["status", "statuscode"],
    ranks: &[
        &["outcome"],
        &[
            "status",
            "statuscode",
            "httpstatus",
            "httpstatuscode",
            "httpcode",
            "responsecode",
            "responsestatus",
            "httpresponsestatuscode",
            "scstatus",
        ],
        TRUE_IS_SUCCESS,
        &["result", "code", "upstreamstatus"],
        TRUE_IS_FAILURE,
        ERROR_TEXTS,
    ],
};
const LATENCY: Role = Role {
    what: "latency",
    option: "--latency-column",
    endings: &["latency", "duration"],
    ranks: &[
        &[
            "latency",
            "duration",
            "elapsed",
            "elapsedtime",
            "responsetime",
            "requesttime",
            "timetaken",
            "took",
            "rt",
        ],
        &["upstreamresponsetime"],
    ],
};
const TRUE_IS_SUCCESS: &[&str] = &["success", "succeeded", "successful", "issuccess", "ok"];
const TRUE_IS_FAILURE: &[&str] = &["failed", "failure", "error", "iserror"];
const ERROR_TEXTS: &[&str] = &["err", "errormessage", "exception"];

impl Role {
    fn knows(&self, stem: &str) -> bool {
        self.ranks.iter().any(|names| names.contains(&stem)) || self.ends(stem)
    }

    fn ends(&self, stem: &str) -> bool {
        self.endings.iter().any(|ending| stem.ends_with(ending))
    }
}

pub(super) struct Columns {
    /// Set if the day has a column of its own, beside the time of day.
    pub(super) date: Option<Column>,
    pub(super) time: Column,
    /// All other columns, if the time was taken from a name that latencies go by too.
    pub(super) time_rivals: Vec<Column>,
    pub(super) status: Column,
    pub(super) latency: Option<Column>,
}

#[derive(Clone)]
pub(super) struct Column {
    pub(super) index: usize,
    name: String,
    /// The name in lower case, without punctuation, unit or time zone.
    stem: String,
    pub(super) unit: Option<Unit>,
    /// What `true` or `1` says, if the name tells.
    pub(super) truth_means: Option<Outcome>,
}

pub(super) struct Header(Vec<Column>);

impl Header {
    pub(super) fn new(row: &ByteRecord) -> Self {
        Self(
            row.iter()
                .enumerate()
                .map(|(index, name)| Column::new(index, &String::from_utf8_lossy(name)))
                .collect(),
        )
    }

    /// Greater for a row with more of the needed names, and then for a wider one.
    pub(super) fn likeness(&self, options: &Options) -> (usize, usize) {
        let roles = [
            (&TIME, &options.time_column),
            (&STATUS, &options.status_column),
        ];
        let found = roles
            .iter()
            .filter(|(role, chosen)| !self.candidates(role, chosen.as_deref()).is_empty());
        match found.count() {
            all if all == roles.len() => (all, 0),
            some => (some, self.0.len()),
        }
    }

    pub(super) fn columns(&self, options: &Options) -> Result<Columns, String> {
        let time = self.require(&TIME, options.time_column.as_deref())?;
        let date = self
            .0
            .iter()
            .find(|column| column.stem == "date" && time.stem == "time" && time.unit.is_none());
        let latency = match options.latency_column.as_deref() {
            Some("none") => None,
            Some(chosen) => Some(self.require(&LATENCY, Some(chosen))?),
            None => self.find(&LATENCY, None)?,
        };
        let status = self.require(&STATUS, options.status_column.as_deref())?;
        let is_doubtful = matches!(time.stem.as_str(), "time" | "t")
            && options.time_column.is_none()
            && options.time_format.is_none();
        let rivals = self
            .0
            .iter()
            .filter(|column| is_doubtful && column.index != time.index);
        Ok(Columns {
            time_rivals: rivals.cloned().collect(),
            date: date.cloned(),
            time,
            status,
            latency,
        })
    }

    fn candidates(&self, role: &Role, chosen: Option<&str>) -> Vec<&Column> {
        let with = |matches: &dyn Fn(&Column) -> bool| -> Vec<_> {
            self.0.iter().filter(|column| matches(column)).collect()
        };
        if let Some(chosen) = chosen.map(str::trim) {
            let exact = with(&|column| column.name == chosen);
            return if exact.is_empty() {
                with(&|column| column.name.to_lowercase() == chosen.to_lowercase())
            } else {
                exact
            };
        }
        let mut ranks = role
            .ranks
            .iter()
            .map(|names| with(&|column| names.contains(&column.stem.as_str())));
        let by_ending = || with(&|column| role.ends(&column.stem));
        ranks
            .find(|found| !found.is_empty())
            .unwrap_or_else(by_ending)
    }

    fn find(&self, role: &Role, chosen: Option<&str>) -> Result<Option<Column>, String> {
        match self.candidates(role, chosen)[..] {
            [] => Ok(None),
            [column] => Ok(Some(column.clone())),
            [one, other, ..] if one.name == other.name => {
                Err(format!("two columns are called {one}; rename one"))
            }
            [one, other, ..] => Err(format!(
                "both {one} and {other} could be the {}; choose with {}",
                role.what, role.option
            )),
        }
    }

    fn require(&self, role: &Role, chosen: Option<&str>) -> Result<Column, String> {
        self.find(role, chosen)?.ok_or_else(|| {
            let names: Vec<_> = self.0.iter().take(30).map(Column::to_string).collect();
            let names = names.join(", ");
            match chosen {
                Some(chosen) => format!(
                    "no column is called \"{}\"; the header has {names}",
                    shortened(chosen, 40)
                ),
                None => format!(
                    "none of the columns {names} is known to hold the {}; name one with {}, \
                     or add a header such as time,status,latency_ms",
                    role.what, role.option
                ),
            }
        })
    }
}

impl PartialEq for Header {
    fn eq(&self, other: &Self) -> bool {
        self.0
            .iter()
            .map(|column| &column.stem)
            .eq(other.0.iter().map(|column| &column.stem))
    }
}

impl Column {
    pub(super) fn is_named_as_time(&self) -> bool {
        TIME.knows(&self.stem)
    }

    fn new(index: usize, name: &str) -> Self {
        let letters: String = name
            .to_lowercase()
            .chars()
            .filter(|c| c.is_alphanumeric())
            .collect();
        let is_known = |stem: &str| TIME.knows(stem) || LATENCY.knows(stem);
        // A unit is a word of its own, or follows a known name: `items` is not in milliseconds.
        let last_word = name
            .rsplit(|c: char| !c.is_alphanumeric())
            .find(|word| !word.is_empty());
        let with_unit = Unit::SPELLINGS.iter().find_map(|(spelling, unit)| {
            let stem = letters
                .strip_suffix(spelling)
                .filter(|_| !is_known(&letters))?;
            let stem = stem
                .strip_suffix("in")
                .filter(|stem| is_known(stem))
                .unwrap_or(stem);
            (is_known(stem) || last_word?.eq_ignore_ascii_case(spelling))
                .then_some((stem, Some(*unit)))
        });
        let (stem, unit) =
            with_unit.unwrap_or((letters.strip_suffix("utc").unwrap_or(&letters), None));
        let truth_means = [
            (TRUE_IS_SUCCESS, Outcome::Success),
            (TRUE_IS_FAILURE, Outcome::Failure),
            (ERROR_TEXTS, Outcome::Failure),
        ]
        .into_iter()
        .find_map(|(names, outcome)| names.contains(&stem).then_some(outcome));
        Self {
            index,
            name: name.trim().into(),
            stem: stem.into(),
            unit,
            truth_means,
        }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", shortened(&self.name, 40))
    }
}
