//! A limit on how long a body may keep its reader waiting.

use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use breakerbox::adapter::report_stall;
use breakerbox::{Pipeline, Sleep, TimedOut};

pub(super) struct IdleTimeout {
    /// The pipeline, whose timer measures the waits.
    pipeline: Pipeline,
    limit: Duration,
    /// Set while the reader waits.
    deadline: Option<Duration>,
    /// The sleep of an earlier wait is reused, so that most waits set no timer. The mutex is never
    /// locked, and only makes the body `Sync`.
    sleep: Mutex<Option<Sleep>>,
}

impl IdleTimeout {
    pub(super) fn new(pipeline: Pipeline, limit: Duration) -> Self {
        Self {
            pipeline,
            limit,
            deadline: None,
            sleep: Mutex::new(None),
        }
    }

    pub(super) fn restart(&mut self) {
        self.deadline = None;
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<TimedOut> {
        let Some(timer) = self.pipeline.timer() else {
            return Poll::Pending;
        };
        let from_now = || timer.now().saturating_add(self.limit);
        let deadline = *self.deadline.get_or_insert_with(from_now);
        let sleep = self.sleep.get_mut().unwrap_or_else(PoisonError::into_inner);
        while timer.now() < deadline {
            let running = sleep.get_or_insert_with(|| timer.sleep_until(deadline));
            ready!(running.as_mut().poll(cx));
            *sleep = None;
        }
        Poll::Ready(report_stall(&self.pipeline, self.limit))
    }
}

impl fmt::Debug for IdleTimeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("IdleTimeout").field(&self.limit).finish()
    }
}
