//! Records one attempt for the access log and the trace.

use breakerbox_tower::HttpClassifier;

use super::cluster::Destination;
use crate::ending::{AttemptRecord, AttemptResult};
use crate::exchange::attempts::Attempts;
use crate::exchange::{Answer, Exchange, Request, attempt_of, result_of};

/// An attempt in flight. Dropping this value records the time of the attempt's end.
pub(super) struct RecordedAttempt<'a> {
    attempts: &'a Attempts,
    place: usize,
    exchange: &'a Exchange,
}

impl<'a> RecordedAttempt<'a> {
    /// Returns `None` if the request is neither logged nor traced.
    pub(super) fn begin(
        destination: &Destination,
        request: &mut Request,
        exchange: &'a Exchange,
    ) -> Option<Self> {
        let attempts = exchange.attempts.as_deref()?;
        let mut list = attempts.list.borrow_mut();
        let attempt = AttemptRecord {
            instance: destination.socket,
            is_fallback: request.is_fallback,
            began: exchange.started.elapsed(),
            ended: None,
            result: AttemptResult::Cancelled,
            retry_after: None,
        };
        #[cfg(feature = "traces")]
        if let Some(spans) = &attempts.spans {
            let (address, path) = (&destination.address, request.target.path());
            let (method, headers) = (&request.method, &mut request.headers);
            (spans.borrow_mut()).begin_attempt(&attempt, &list, address, method, path, headers);
        }
        list.push(attempt);
        Some(Self {
            attempts,
            place: list.len() - 1,
            exchange,
        })
    }

    pub(super) fn end(self, answer: &Answer) {
        let attempt = &mut self.attempts.list.borrow_mut()[self.place];
        attempt.result = result_of(answer);
        attempt.retry_after = attempt_of(answer).judge(&HttpClassifier::new()).retry_after;
    }
}

impl Drop for RecordedAttempt<'_> {
    fn drop(&mut self) {
        let attempt = &mut self.attempts.list.borrow_mut()[self.place];
        attempt.ended = Some(self.exchange.started.elapsed());
        if let Some(kind) = self.exchange.timeout_kind() {
            attempt.result = AttemptResult::Failed(kind);
        }
    }
}
