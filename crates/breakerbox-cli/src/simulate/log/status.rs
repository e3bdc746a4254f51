//! How a call ended: an HTTP status, a word, or a truth value.

use std::ops::RangeInclusive;
use std::str::FromStr;

use breakerbox::Outcome;

use super::Fault;
use super::latency::MISSING;
use super::number::split_number;
use crate::simulate::text::shortened;

const WORDS: [(Outcome, &[&str]); 3] = [
    (
        Outcome::Success,
        &[
            "ok",
            "success",
            "succeeded",
            "successful",
            "pass",
            "passed",
            "good",
        ],
    ),
    (
        Outcome::Failure,
        &[
            "failure",
            "fail",
            "failed",
            "error",
            "err",
            "ko",
            "timeout",
            "timed out",
            "timed_out",
            "refused",
            "reset",
        ],
    ),
    (
        Outcome::Ignore,
        &["ignore", "ignored", "cancelled", "canceled"],
    ),
];
const TRUE: [&str; 5] = ["true", "yes", "t", "y", "1"];
const FALSE: [&str; 5] = ["false", "no", "f", "n", "0"];
const ADVICE: &str = "list all that are failures with --failure-statuses";

/// The user's own list. Whatever is not on it is a success.
#[derive(Clone, Default, PartialEq)]
pub(super) struct FailureStatuses(Vec<Listed>);

#[derive(Clone, PartialEq)]
struct Listed {
    text: String,
    /// `None` for a word.
    codes: Option<RangeInclusive<u64>>,
}

#[derive(Clone)]
pub(super) struct Statuses<'a> {
    /// Each with whether a row has had it.
    listed: Vec<(&'a Listed, bool)>,
    truth_means: Option<Outcome>,
    saw_http_status: bool,
    /// Among HTTP statuses, 0 is a call with no answer. Among exit codes or gRPC's it is a success.
    first_zero: Option<u64>,
}

impl<'a> Statuses<'a> {
    pub(super) fn new(listed: Option<&'a FailureStatuses>, truth_means: Option<Outcome>) -> Self {
        Self {
            listed: listed
                .iter()
                .flat_map(|list| &list.0)
                .map(|item| (item, false))
                .collect(),
            truth_means,
            saw_http_status: false,
            first_zero: None,
        }
    }

    /// Such a column is empty for a success, and may have any text for a failure.
    pub(super) fn holds_errors(&self) -> bool {
        self.truth_means == Some(Outcome::Failure)
    }

    pub(super) fn read(&mut self, text: &[u8], row: u64) -> Result<Outcome, String> {
        let is = |word: &str| text.eq_ignore_ascii_case(word.as_bytes());
        let failure_if = |failed| {
            if failed {
                Outcome::Failure
            } else {
                Outcome::Success
            }
        };
        let code = code(text);
        if self.holds_errors() && text.is_empty() {
            return Ok(Outcome::Success);
        }
        if !self.listed.is_empty() && !text.is_empty() {
            let mut failed = false;
            for (listed, was_seen) in &mut self.listed {
                let matches = match &listed.codes {
                    Some(codes) => code.is_some_and(|code| codes.contains(&code)),
                    None => is(&listed.text),
                };
                *was_seen |= matches;
                failed |= matches;
            }
            return Ok(failure_if(failed));
        }
        // Among errors, 111 is the system's number for a refused connection.
        let lowest_status = if self.holds_errors() { 200 } else { 100 };
        if let Some(code) = code.filter(|code| (lowest_status..600).contains(code)) {
            self.saw_http_status = true;
            return Ok(failure_if(code >= 500));
        }
        if let Some((outcome, _)) = WORDS
            .iter()
            .find(|(_, words)| words.iter().copied().any(is))
        {
            return Ok(*outcome);
        }
        let is_true = TRUE.into_iter().any(is) || code == Some(1);
        let is_truth_value = is_true || FALSE.into_iter().any(is) || code == Some(0);
        match self.truth_means {
            Some(outcome) if is_truth_value => {
                Ok(failure_if(is_true == (outcome == Outcome::Failure)))
            }
            _ if self.holds_errors() => Ok(failure_if(!MISSING.into_iter().any(is))),
            None if code == Some(0) => {
                self.first_zero.get_or_insert(row);
                Ok(Outcome::Failure)
            }
            _ if is_truth_value => Err(format!("may be a success or a failure; {ADVICE}")),
            _ => Err(format!(
                "is neither an HTTP status nor a known outcome; {ADVICE}"
            )),
        }
    }

    /// A misspelt status would otherwise pass for a log without failures.
    pub(super) fn note(&self) -> Option<String> {
        let unseen = self.listed.iter().filter(|(_, was_seen)| !was_seen);
        let unseen: Vec<_> = unseen
            .map(|(listed, _)| shortened(&listed.text, 40))
            .collect();
        (!unseen.is_empty()).then(|| {
            format!(
                "no call has these of --failure-statuses: {}",
                unseen.join(", ")
            )
        })
    }

    pub(super) fn finish(&self) -> Result<(), Fault> {
        match self.first_zero.filter(|_| !self.saw_http_status) {
            Some(row) => Err(Fault::Row(
                row,
                format!("the status 0 may be a success or a failure; {ADVICE}"),
            )),
            None => Ok(()),
        }
    }
}

/// The number in `503`, `503 Service Unavailable`, or `503.0` from a column of floats.
fn code(text: &[u8]) -> Option<u64> {
    let (number, rest) = split_number(text)?;
    let is_alone = match rest {
        [] => true,
        [b' ', next, ..] => next.is_ascii_alphabetic(),
        [b'.' | b',', zeros @ ..] => zeros.iter().all(|byte| *byte == b'0'),
        _ => false,
    };
    is_alone.then_some(number)
}

impl FromStr for FailureStatuses {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let mut statuses = Self::default();
        for item in list.split(',').map(str::trim) {
            let range = match item.to_ascii_lowercase().strip_suffix("xx") {
                Some(hundreds) => format!("{hundreds}00-{hundreds}99"),
                None => item.into(),
            };
            let (low, high) = range.split_once('-').unwrap_or((&range, &range));
            let codes = match (low.trim().parse(), high.trim().parse()) {
                (Ok(low), Ok(high)) if low <= high => Some(low..=high),
                (Err(_), Err(_)) if !item.is_empty() => None,
                _ => {
                    return Err(format!(
                        "{item:?} is no status; write a list such as 429,500-599,TIMEOUT"
                    ));
                }
            };
            statuses.0.push(Listed {
                text: item.into(),
                codes,
            });
        }
        Ok(statuses)
    }
}
