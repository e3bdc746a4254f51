//! The record of a request's attempts, which is kept only if the access log or a trace will show it.

use std::cell::{Ref, RefCell};
use std::net::SocketAddr;
use std::time::Duration;

use breakerbox_tower::HttpClassifier;
use breakerbox_tower::internals::grpc_status;
use http::HeaderMap;

use super::reply::{Answer, attempt_of};
use super::request::Request;
use super::state::Exchange;
use crate::config::Address;
use crate::ending::AttemptResult;

#[derive(Default)]
pub(crate) struct Attempts {
    /// The attempts, in the order in which they began.
    pub(crate) list: RefCell<Vec<AttemptRecord>>,
    #[cfg(feature = "traces")]
    pub(crate) spans: Option<RefCell<crate::traces::Spans>>,
}

pub(crate) struct AttemptRecord {
    pub(crate) instance: SocketAddr,
    /// Whether the attempt went to a fallback's upstream, and not to the route's.
    pub(crate) is_fallback: bool,
    /// `began` and `ended` count from the request's start.
    pub(crate) began: Duration,
    pub(crate) ended: Option<Duration>,
    pub(crate) result: AttemptResult,
    retry_after: Option<Duration>,
}

impl AttemptResult {
    /// Reads the gRPC code of a head or of trailers, if there is a code.
    pub(crate) fn of_grpc(headers: &HeaderMap) -> Option<Self> {
        Some(Self::Grpc(
            grpc_status(headers)?.try_into().unwrap_or(u8::MAX),
        ))
    }

    pub(crate) fn of(answer: &Answer) -> Self {
        match answer {
            Ok(reply) => {
                let code = Self::of_grpc(reply.headers()).filter(|_| reply.status() == 200);
                code.unwrap_or(Self::Status(reply.status().as_u16()))
            }
            Err(failure) => Self::Failed(failure.kind),
        }
    }
}

impl Attempts {
    #[cfg_attr(not(feature = "traces"), expect(unused_variables))]
    pub(crate) fn begin<'a>(
        &'a self,
        instance: SocketAddr,
        address: &Address,
        request: &mut Request,
        exchange: &'a Exchange,
    ) -> AttemptGuard<'a> {
        let mut attempts = self.list.borrow_mut();
        attempts.push(AttemptRecord {
            instance,
            is_fallback: request.is_fallback,
            began: exchange.started.elapsed(),
            ended: None,
            result: AttemptResult::Cancelled,
            retry_after: None,
        });
        #[cfg(feature = "traces")]
        if let (Some(spans), Some((attempt, earlier))) = (&self.spans, attempts.split_last()) {
            (spans.borrow_mut()).begin_attempt(attempt, earlier, address, request);
        }
        AttemptGuard {
            attempts: self,
            place: attempts.len() - 1,
            exchange,
        }
    }

    /// The attempt at the route's upstream that ended last. A cancelled attempt is chosen only if all were
    /// cancelled.
    pub(crate) fn last(&self) -> Option<Ref<'_, AttemptRecord>> {
        Ref::filter_map(self.list.borrow(), |attempts| {
            let own = attempts.iter().filter(|it| !it.is_fallback);
            own.max_by_key(|it| it.rank())
        })
        .ok()
    }

    /// Corrects the attempt whose reply the client is getting, once the end of its body is known.
    pub(crate) fn amend(&self, result: AttemptResult) {
        let mut attempts = self.list.borrow_mut();
        let last = attempts.iter_mut().max_by_key(|it| it.rank());
        if let Some(attempt) = last.filter(|it| matches!(it.result, AttemptResult::Status(_))) {
            attempt.result = result;
        }
    }

    /// Lists the attempts at the route's upstream for the access log. An attempt in flight is shown as ending
    /// `now`.
    pub(crate) fn describe(&self, now: Duration) -> String {
        let attempts = self.list.borrow();
        let described = attempts.iter().filter(|it| !it.is_fallback).map(|it| {
            let (began, took) = (millis(it.began), millis(it.ended.unwrap_or(now) - it.began));
            let pause = it.retry_after.map(|it| format!(" {}", millis(it)));
            let (instance, result, pause) = (it.instance, it.result, pause.unwrap_or_default());
            format!("{instance} {result} {began} {took}{pause}")
        });
        Vec::from_iter(described).join(", ")
    }
}

impl AttemptRecord {
    fn rank(&self) -> impl Ord + use<> {
        (self.result != AttemptResult::Cancelled, self.ended)
    }
}

pub(crate) fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}

/// Records the end of an attempt when it is dropped.
pub(crate) struct AttemptGuard<'a> {
    attempts: &'a Attempts,
    place: usize,
    exchange: &'a Exchange,
}

impl AttemptGuard<'_> {
    pub(crate) fn end(self, answer: &Answer) {
        let attempt = &mut self.attempts.list.borrow_mut()[self.place];
        attempt.result = AttemptResult::of(answer);
        attempt.retry_after = attempt_of(answer).judge(&HttpClassifier::new()).retry_after;
    }
}

impl Drop for AttemptGuard<'_> {
    fn drop(&mut self) {
        let attempt = &mut self.attempts.list.borrow_mut()[self.place];
        attempt.ended = Some(self.exchange.started.elapsed());
        if let Some(failure) = &*self.exchange.timeout.borrow() {
            attempt.result = AttemptResult::Failed(failure.kind);
        }
    }
}
