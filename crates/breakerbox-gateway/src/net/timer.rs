//! The timer for the limits on clients and upstreams, whose deadlines move with each piece of data.

use std::task::{Context, Poll};

use breakerbox_tower::internals::ResettableTimer;
use tokio::time::{Instant, Sleep, sleep_until};

/// A [`ResettableTimer`] on tokio's clock.
#[derive(Default)]
pub(crate) struct DeadlineTimer(ResettableTimer<Instant, Sleep>);

impl DeadlineTimer {
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        self.0.poll(cx, deadline, |end| Box::pin(sleep_until(end)))
    }
}
