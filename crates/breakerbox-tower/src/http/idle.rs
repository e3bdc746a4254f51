//! A limit on how long a body may keep its reader waiting.

use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use breakerbox::adapter::report_stall;
use breakerbox::{Pipeline, TimedOut};

use crate::timer::ResettableTimer;

pub(super) struct IdleTimeout {
    /// The pipeline, whose timer measures the waits.
    pipeline: Pipeline,
    limit: Duration,
    /// Set while the reader waits.
    deadline: Option<Duration>,
    /// The mutex is never locked, and only makes the body `Sync`.
    timer: Mutex<ResettableTimer<Duration, dyn Future<Output = ()> + Send>>,
}

impl IdleTimeout {
    pub(super) fn new(pipeline: Pipeline, limit: Duration) -> Self {
        Self {
            pipeline,
            limit,
            deadline: None,
            timer: Mutex::default(),
        }
    }

    pub(super) fn restart(&mut self) {
        self.deadline = None;
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<TimedOut> {
        let Some(clock) = self.pipeline.timer() else {
            return Poll::Pending;
        };
        let now = clock.now();
        let deadline = *self.deadline.get_or_insert(now.saturating_add(self.limit));
        if now < deadline {
            let timer = self.timer.get_mut().unwrap_or_else(PoisonError::into_inner);
            ready!(timer.poll(cx, deadline, |end| clock.sleep_until(end)));
        }
        Poll::Ready(report_stall(&self.pipeline, self.limit))
    }
}

impl fmt::Debug for IdleTimeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("IdleTimeout").field(&self.limit).finish()
    }
}
