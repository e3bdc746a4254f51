//! How a call ended: an HTTP status, a word, or a truth value.

use std::ops::RangeInclusive;
use std::str::FromStr;

use breakerbox::Outcome;

use super::Fault;
use super::number::{digits, split_digits};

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
pub(super) struct FailureStatuses {
    codes: Vec<RangeInclusive<u64>>,
    words: Vec<String>,
}

pub(super) struct Statuses<'a> {
    listed: Option<&'a FailureStatuses>,
    truth_means: Option<Outcome>,
    saw_http_status: bool,
    /// Among HTTP statuses, 0 is a call with no answer. Among exit codes or gRPC's it is a success.
    first_zero: Option<u64>,
}

impl<'a> Statuses<'a> {
    pub(super) fn new(listed: Option<&'a FailureStatuses>, truth_means: Option<Outcome>) -> Self {
        Self {
            listed,
            truth_means,
            saw_http_status: false,
            first_zero: None,
        }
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
        if let Some(listed) = self.listed.filter(|_| !text.is_empty()) {
            let has_code =
                code.is_some_and(|code| listed.codes.iter().any(|range| range.contains(&code)));
            return Ok(failure_if(
                has_code || listed.words.iter().any(|word| is(word)),
            ));
        }
        if let Some(code @ 100..600) = code {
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
    let (number, rest) = split_digits(text);
    let is_alone = match rest {
        [] => true,
        [b' ', next, ..] => next.is_ascii_alphabetic(),
        [b'.' | b',', zeros @ ..] => zeros.iter().all(|byte| *byte == b'0'),
        _ => false,
    };
    digits(number).filter(|_| is_alone)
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
            match (low.trim().parse(), high.trim().parse()) {
                (Ok(low), Ok(high)) if low <= high => statuses.codes.push(low..=high),
                (Err(_), Err(_)) if !item.is_empty() => statuses.words.push(item.into()),
                _ => {
                    return Err(format!(
                        "{item:?} is no status; write a list such as 429,500-599,TIMEOUT"
                    ));
                }
            }
        }
        Ok(statuses)
    }
}
