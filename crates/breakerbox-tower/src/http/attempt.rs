//! What one HTTP attempt means. The layers, the gateway and the simulator all ask [`HttpAttempt::judge`].

use std::time::Duration;

use breakerbox::{Judgement, Outcome, RetryDecision};
use http::{HeaderMap, Response, StatusCode};
use http_body::Body;

use super::classifier::HttpClassifier;
use super::grpc;
use super::retry_after::parse_retry_after;

/// What is known of one attempt when its response begins, or when it fails.
#[derive(Clone, Copy, Debug)]
pub struct HttpAttempt<'a> {
    /// The head of its response, or why there is no whole response.
    pub ending: Result<ResponseHead<'a>, AttemptFault>,
    /// Whether the caller has sent or read so slowly that the server may have given up.
    pub is_held_up: bool,
    /// Whether the deadline that the caller gave the server has passed.
    pub is_past_deadline: bool,
}

/// The head of a response.
#[derive(Clone, Copy, Debug)]
pub struct ResponseHead<'a> {
    status: StatusCode,
    headers: &'a HeaderMap,
    has_body: bool,
}

/// Why an attempt got no whole response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttemptFault {
    /// No connection was made, so the server has seen nothing of the request.
    Unreachable,
    /// The server or the network failed.
    Transport,
    /// The request was malformed, or a policy further in refused it.
    Local,
}

/// Whose fault an attempt's result is, going by that attempt alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// The attempt is a success so far.
    Nobody,
    /// The caller is at fault, so the attempt says nothing about the server.
    Caller,
    /// The deadline passed. The server is at fault if calls usually fit in the deadline, and
    /// otherwise the caller is.
    Deadline,
    /// The server is at fault, though something in the request may have caused the failure.
    Server,
    /// The server could not be reached, so the request cannot have caused the failure.
    Connection,
}

/// What an attempt means to breakers, limits, retries and hedges.
#[derive(Clone, Copy, Debug)]
pub struct AttemptVerdict {
    /// Who is at fault.
    pub blame: Blame,
    /// The pause that a failing server has asked for.
    pub retry_after: Option<Duration>,
    /// The judgement for retries and hedges, to which a failure is any result that another attempt
    /// could improve on.
    pub for_repeats: Judgement,
}

impl<'a> ResponseHead<'a> {
    /// A head after which no body comes.
    pub fn new(status: StatusCode, headers: &'a HeaderMap) -> Self {
        Self {
            status,
            headers,
            has_body: false,
        }
    }

    /// The head of `response`.
    pub fn of(response: &'a Response<impl Body>) -> Self {
        let has_body = !response.body().is_end_stream();
        Self {
            has_body,
            ..Self::new(response.status(), response.headers())
        }
    }

    fn for_repeats(&self, outcome: Outcome) -> Judgement {
        if outcome != Outcome::Failure && self.status != StatusCode::TOO_MANY_REQUESTS {
            return match grpc::status(self.headers) {
                // `RESOURCE_EXHAUSTED` must not win against a running attempt. It may be permanent,
                // so it is not retried either.
                Some(grpc::RESOURCE_EXHAUSTED) => Outcome::Ignore.into(),
                _ => outcome.into(),
            };
        }
        let retry = match self.status {
            // If each pass of a proxy loop retried, the attempts would multiply.
            StatusCode::LOOP_DETECTED => RetryDecision::Stop,
            _ => grpc::pushback(self.headers)
                .or_else(|| parse_retry_after(self.headers).map(RetryDecision::After))
                .unwrap_or(RetryDecision::Retry),
        };
        (Outcome::Failure, retry).into()
    }
}

impl<'a> HttpAttempt<'a> {
    /// An attempt whose caller has caused no trouble.
    pub fn new(ending: Result<ResponseHead<'a>, AttemptFault>) -> Self {
        Self {
            ending,
            is_held_up: false,
            is_past_deadline: false,
        }
    }

    /// Decides who is at fault, and whether the attempt may be repeated.
    #[inline]
    pub fn judge(&self, classifier: &HttpClassifier) -> AttemptVerdict {
        let outcome = match self.ending {
            Ok(head) => match classifier.outcome(head.status, head.headers) {
                Some(outcome) => outcome,
                // As in gRPC's own retries, a call is committed once its headers have come.
                None if head.has_body => Outcome::Success,
                None => Outcome::Failure,
            },
            Err(AttemptFault::Unreachable | AttemptFault::Transport) => Outcome::Failure,
            Err(AttemptFault::Local) => Outcome::Ignore,
        };
        let blame = match outcome {
            Outcome::Success => Blame::Nobody,
            _ if matches!(self.ending, Err(AttemptFault::Unreachable)) => Blame::Connection,
            _ if outcome == Outcome::Ignore || self.is_held_up => Blame::Caller,
            _ if self.is_past_deadline => Blame::Deadline,
            _ => Blame::Server,
        };
        let head = self.ending.ok();
        let failed_head = head.filter(|_| blame == Blame::Server);
        AttemptVerdict {
            blame,
            retry_after: failed_head.and_then(|head| parse_retry_after(head.headers)),
            for_repeats: head.map_or(outcome.into(), |head| head.for_repeats(outcome)),
        }
    }
}

impl AttemptVerdict {
    /// What the attempt counts as for a breaker that knows nothing of other attempts.
    pub fn outcome(&self) -> Outcome {
        match self.blame {
            Blame::Nobody => Outcome::Success,
            Blame::Caller | Blame::Deadline => Outcome::Ignore,
            Blame::Server | Blame::Connection => Outcome::Failure,
        }
    }
}
