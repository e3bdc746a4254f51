//! How a call ended: an HTTP status, a word, or a truth value.

use std::ops::RangeInclusive;
use std::str::FromStr;

use breakerbox::Outcome;

use super::error::LogError;
use super::number::{is_missing, split_number};
use crate::simulate::status::{CLIENT_LEFT, NO_STATUS};
use crate::text::shortened;

#[rustfmt::skip]
const WORDS: [(Outcome, &[&str]); 3] = [
    (Outcome::Success, &["ok", "success", "succeeded", "successful", "pass", "passed", "good"]),
    (Outcome::Failure, &["failure", "fail", "failed", "error", "err", "ko", "timeout", "timed out",
                         "timed_out", "refused", "reset"]),
    (Outcome::Ignore, &["ignore", "ignored", "cancelled", "canceled"]),
];
const TRUE: [&str; 5] = ["true", "yes", "t", "y", "1"];
const FALSE: [&str; 5] = ["false", "no", "f", "n", "0"];
const ADVICE: &str = "list all that are failures with --failure-statuses";

/// An item of `--failure-statuses`. With that option, every status that is not listed is a success.
#[derive(Clone, PartialEq)]
pub(super) struct FailureStatus {
    text: String,
    /// `None` for a word.
    codes: Option<RangeInclusive<u64>>,
}

#[derive(Clone)]
pub(super) struct StatusReader<'a> {
    /// The items of `--failure-statuses`, each with whether any row has matched it.
    listed: Vec<(&'a FailureStatus, bool)>,
    truth_means: Option<Outcome>,
    is_server_log: bool,
    saw_http_status: bool,
    /// Among HTTP statuses, 0 is a call with no answer. Among exit codes or gRPC's it is a success.
    first_zero: Option<u64>,
}

impl<'a> StatusReader<'a> {
    pub(super) fn new(
        listed: &'a [FailureStatus],
        truth_means: Option<Outcome>,
        is_server_log: bool,
    ) -> Self {
        Self {
            listed: listed.iter().map(|item| (item, false)).collect(),
            truth_means,
            is_server_log,
            saw_http_status: false,
            first_zero: None,
        }
    }

    pub(super) fn are_listed(&self) -> bool {
        !self.listed.is_empty()
    }

    /// The outcome, with the HTTP status if a route or a breaker may judge that otherwise.
    pub(super) fn read(&mut self, text: &[u8], row: u64) -> Result<(Outcome, u16), String> {
        let is = |word: &&str| text.eq_ignore_ascii_case(word.as_bytes());
        let outcome = |failed: bool| [Outcome::Success, Outcome::Failure][usize::from(failed)];
        let failure_if = |failed| Ok((outcome(failed), NO_STATUS));
        let code = code(text);
        let mut is_listed = false;
        for (listed, was_seen) in &mut self.listed {
            let matches = match &listed.codes {
                Some(codes) => code.is_some_and(|code| codes.contains(&code)),
                None => is(&&*listed.text),
            };
            *was_seen |= matches;
            is_listed |= matches;
        }
        // A column of errors is empty for a success, and may have any text for a failure. A number below 200 in such
        // a column is a system error, such as 111 for a refused connection.
        let holds_errors = self.truth_means == Some(Outcome::Failure);
        match code {
            _ if is_listed => return failure_if(true),
            Some(499) => {
                self.saw_http_status = true;
                return Ok((Outcome::Ignore, CLIENT_LEFT));
            }
            _ if self.are_listed() && !text.is_empty() => return failure_if(false),
            Some(code @ 100..600) if code >= 200 || !holds_errors => {
                self.saw_http_status = true;
                return Ok((outcome(code >= 500), code as u16));
            }
            // nginx writes 009 for HTTP/0.9, and an upstream may send any three digits.
            Some(9 | 600..1000) if self.is_server_log => {
                return Ok((Outcome::Ignore, NO_STATUS));
            }
            _ => {}
        }
        if let Some((outcome, _)) = WORDS.iter().find(|(_, words)| words.iter().any(is)) {
            return Ok((*outcome, NO_STATUS));
        }
        let is_true = TRUE.iter().any(is) || code == Some(1);
        let is_truth_value = is_true || FALSE.iter().any(is) || code == Some(0);
        match self.truth_means {
            Some(_) if is_truth_value => failure_if(is_true == holds_errors),
            _ if holds_errors => failure_if(!is_missing(text)),
            None if code == Some(0) => {
                self.first_zero.get_or_insert(row);
                failure_if(true)
            }
            _ if is_truth_value => Err(format!("may be a success or a failure; {ADVICE}")),
            _ => Err(format!(
                "is neither an HTTP status nor a known outcome; {ADVICE}"
            )),
        }
    }

    /// Returns a note on listed statuses that no row had, since a misspelt status would hide failures.
    pub(super) fn finish(&self) -> Result<Option<String>, LogError> {
        if let Some(row) = self.first_zero.filter(|_| !self.saw_http_status) {
            let message = format!("the status 0 may be a success or a failure; {ADVICE}");
            return Err(LogError::Row(row, message));
        }
        let unseen = self.listed.iter().filter(|(_, was_seen)| !was_seen);
        let unseen = Vec::from_iter(unseen.map(|it| shortened(&it.0.text, 40))).join(", ");
        let note = format!("no call has these of --failure-statuses: {unseen}");
        Ok((!unseen.is_empty()).then_some(note))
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

impl FromStr for FailureStatus {
    type Err = &'static str;

    fn from_str(item: &str) -> Result<Self, Self::Err> {
        let text = item.trim().to_owned();
        let range = match text.to_ascii_lowercase().strip_suffix("xx") {
            Some(hundreds) => format!("{hundreds}00-{hundreds}99"),
            None => text.clone(),
        };
        let (low, high) = range.split_once('-').unwrap_or((&range, &range));
        let codes = match (low.trim().parse(), high.trim().parse()) {
            (Ok(low), Ok(high)) if low <= high => Some(low..=high),
            (Err(_), Err(_)) if !text.is_empty() => None,
            _ => return Err("this is not a status; write a list such as 429,500-599,TIMEOUT"),
        };
        Ok(Self { text, codes })
    }
}
