//! The record of a request's attempts, which is kept only if the access log or a trace will show it.

use std::cell::{Ref, RefCell};
use std::time::Duration;

use crate::ending::{AttemptRecord, AttemptResult};

#[derive(Default)]
pub(crate) struct Attempts {
    /// The attempts, in the order in which they began.
    pub(crate) list: RefCell<Vec<AttemptRecord>>,
    #[cfg(feature = "traces")]
    pub(crate) spans: Option<RefCell<crate::traces::Spans>>,
}

impl Attempts {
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
