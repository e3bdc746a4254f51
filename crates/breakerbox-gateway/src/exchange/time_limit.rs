//! Time limits that measure the upstream's slowness, and leave out the client's.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use breakerbox::Timeout;
use pin_project_lite::pin_project;
use tokio::time::Instant;

use super::reply::Answer;
use super::state::Exchange;
use crate::ending::FailureKind;
use crate::net::timer::DeadlineTimer;

/// Fails `call` as `kind` if it has no answer within `limit`. The limit restarts whenever more of the request's
/// body arrives, and does not expire during a wait for that body. So a long upload is not taken for a slow
/// upstream.
pub(crate) fn within<F>(
    exchange: &Exchange,
    limit: Option<Duration>,
    kind: FailureKind,
    call: F,
) -> Within<'_, F> {
    exchange.has_time_limit.update(|had| had || limit.is_some());
    Within {
        call: Some(call),
        timer: None,
        exchange,
        limit,
        kind,
        reported_by: None,
    }
}

/// Like [`within`], but also counts the call's result in the metrics of `timeout`.
pub(crate) fn within_timeout<'a, F>(
    exchange: &'a Exchange,
    timeout: Option<&'a Timeout>,
    kind: FailureKind,
    call: F,
) -> Within<'a, F> {
    let mut within = within(exchange, timeout.map(Timeout::limit), kind, call);
    within.reported_by = timeout;
    within
}

pin_project! {
    pub(crate) struct Within<'a, F> {
        #[pin]
        call: Option<F>,
        // The timer, and the time at which the call first had to wait.
        timer: Option<(DeadlineTimer, Instant)>,
        exchange: &'a Exchange,
        limit: Option<Duration>,
        kind: FailureKind,
        reported_by: Option<&'a Timeout>,
    }
}

impl<F: Future<Output = Answer>> Future for Within<'_, F> {
    type Output = Answer;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Answer> {
        let mut this = self.project();
        let call = this.call.as_mut().as_pin_mut();
        let call = call.expect("polled after its end");
        let spares = &this.exchange.client.spare_timers;
        if let Poll::Ready(answer) = call.poll(cx) {
            if let Some((timer, _)) = this.timer.take() {
                spares.borrow_mut().push(timer);
            }
            if let Some(timeout) = this.reported_by {
                timeout.count_in_time(answer.is_ok());
            }
            return Poll::Ready(answer);
        }
        let Some(limit) = *this.limit else {
            return Poll::Pending;
        };
        let first_wait = || {
            (
                spares.borrow_mut().pop().unwrap_or_default(),
                Instant::now(),
            )
        };
        let (timer, began) = this.timer.get_or_insert_with(first_wait);
        let upload = &this.exchange.upload;
        let start = match upload.is_paused() {
            true => Instant::now(),
            false => upload.start_of_limit(*began),
        };
        let Some(deadline) = start.checked_add(limit) else {
            return Poll::Pending;
        };
        ready!(timer.poll(cx, deadline));
        let failure = this.exchange.time_out(*this.kind, || this.call.set(None));
        match this.reported_by {
            Some(timeout) if failure.kind.is_timeout() => _ = timeout.expire(),
            Some(timeout) => timeout.count_in_time(false),
            None => {}
        }
        Poll::Ready(Err(failure))
    }
}
