//! The record of a request's attempts, which is kept only if the access log will show it.

use std::cell::{Ref, RefCell};
use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use breakerbox_tower::HttpClassifier;
use breakerbox_tower::internals::grpc_status;

use super::ending::FailureKind;
use super::reply::{Answer, attempt_of};
use super::request::Request;
use super::state::Exchange;

/// In the order in which they began.
#[derive(Default)]
pub(crate) struct Attempts(RefCell<Vec<Attempt>>);

pub(crate) struct Attempt {
    pub(crate) instance: SocketAddr,
    /// Whether it went to a fallback's upstream, and not to the route's.
    is_fallback: bool,
    /// Both times count from the request's start.
    began: Duration,
    ended: Option<Duration>,
    pub(crate) result: Attempted,
    retry_after: Option<Duration>,
}

/// What came of an attempt. A fallback or a filter may hide that from the client.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Attempted {
    /// The client left, or another attempt was answered first.
    Cancelled,
    Failed(FailureKind),
    /// With the gRPC code, if the reply has one.
    Status(u16, Option<i32>),
}

impl fmt::Display for Attempted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cancelled => f.write_str("cancelled"),
            Self::Failed(kind) => f.write_str(kind.name()),
            Self::Status(200, Some(code)) => write!(f, "grpc-{code}"),
            Self::Status(status, _) => status.fmt(f),
        }
    }
}

impl Attempted {
    pub(crate) fn of(answer: &Answer) -> Self {
        match answer {
            Ok(reply) => Self::Status(reply.status().as_u16(), grpc_status(reply.headers())),
            Err(failure) => Self::Failed(failure.kind),
        }
    }
}

impl Attempts {
    pub(crate) fn begin<'a>(
        &'a self,
        instance: SocketAddr,
        request: &Request,
        exchange: &'a Exchange,
    ) -> Running<'a> {
        let mut attempts = self.0.borrow_mut();
        attempts.push(Attempt {
            instance,
            is_fallback: request.is_fallback,
            began: exchange.started.elapsed(),
            ended: None,
            result: Attempted::Cancelled,
            retry_after: None,
        });
        Running {
            attempts: self,
            place: attempts.len() - 1,
            exchange,
        }
    }

    /// The attempt at the route's upstream that had the last word.
    pub(crate) fn last(&self) -> Option<Ref<'_, Attempt>> {
        Ref::filter_map(self.0.borrow(), |attempts| {
            let own = attempts.iter().filter(|it| !it.is_fallback);
            own.max_by_key(|it| it.rank())
        })
        .ok()
    }

    /// Corrects the attempt whose reply the client is getting, once the end of its body is known.
    pub(crate) fn amend(&self, result: Attempted) {
        let mut attempts = self.0.borrow_mut();
        let last = attempts.iter_mut().max_by_key(|it| it.rank());
        if let Some(attempt) = last.filter(|it| matches!(it.result, Attempted::Status(..))) {
            attempt.result = result;
        }
    }

    /// Lists the attempts at the route's upstream, as the access log has them. One that still runs ends `now`.
    pub(crate) fn describe(&self, now: Duration) -> String {
        let attempts = self.0.borrow();
        let described = attempts.iter().filter(|it| !it.is_fallback).map(|it| {
            let (began, took) = (millis(it.began), millis(it.ended.unwrap_or(now) - it.began));
            let pause = it.retry_after.map(|it| format!(" {}", millis(it)));
            let (instance, result, pause) = (it.instance, it.result, pause.unwrap_or_default());
            format!("{instance} {result} {began} {took}{pause}")
        });
        Vec::from_iter(described).join(", ")
    }
}

impl Attempt {
    fn rank(&self) -> impl Ord + use<> {
        (self.result != Attempted::Cancelled, self.ended)
    }
}

pub(crate) fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}

/// An attempt that ends when this is dropped.
pub(crate) struct Running<'a> {
    attempts: &'a Attempts,
    place: usize,
    exchange: &'a Exchange,
}

impl Running<'_> {
    pub(crate) fn end(self, answer: &Answer) {
        let attempt = &mut self.attempts.0.borrow_mut()[self.place];
        attempt.result = Attempted::of(answer);
        attempt.retry_after = attempt_of(answer).judge(&HttpClassifier::new()).retry_after;
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let attempt = &mut self.attempts.0.borrow_mut()[self.place];
        attempt.ended = Some(self.exchange.started.elapsed());
        if let Some(failure) = &*self.exchange.timeout.borrow() {
            attempt.result = Attempted::Failed(failure.kind);
        }
    }
}
