//! The time limits on a client's connection.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::Instant;

use super::service::ClientService;
use crate::exchange::Client;
use crate::net::timer::DeadlineTimer;

/// How long an idle connection has to close after it was told to.
const CLOSING_TIME: Duration = Duration::from_secs(2);

/// How long a drain waits for a request that may be on its way.
pub(super) const DRAIN_PATIENCE: Duration = Duration::from_millis(500);

pub(super) enum ConnectionEnd {
    Closed(hyper::Result<()>),
    /// The client took too long over a request's head.
    SlowHead,
    /// The client does not read, or does not close when told to.
    Unresponsive,
}

enum Expiry {
    SlowHead,
    Idle,
    Unresponsive,
}

struct Watchdog<'a> {
    client: &'a Client,
    timer: DeadlineTimer,
    header_timeout: Duration,
    idle_timeout: Duration,
    /// While a head is arriving: the number of earlier requests, and the deadline for this head.
    head: Option<(u64, Instant)>,
    /// When the drain began, for an HTTP/1 connection, which the drain closes once it is idle.
    draining_since: Option<Instant>,
    /// When the connection was told to close for being idle.
    closing_since: Option<Instant>,
}

impl Watchdog<'_> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Expiry> {
        let requests = self.client.requests_so_far();
        self.head.take_if(|(before, _)| *before != requests);
        if self.client.is_sending_head.get() && self.head.is_none() {
            self.head = Some((requests, Instant::now() + self.header_timeout));
        }
        let (deadline, expiry) = self.next_expiry();
        // During a drain, look again soon, because the end of an open request brings the deadline forward.
        let latest = self.draining_since.map(|_| Instant::now() + DRAIN_PATIENCE);
        ready!(
            self.timer
                .poll(cx, latest.map_or(deadline, |it| it.min(deadline)))
        );
        self.closing_since = Some(Instant::now());
        Poll::Ready(expiry)
    }

    fn next_expiry(&self) -> (Instant, Expiry) {
        if let Some((_, deadline)) = self.head {
            return (deadline, Expiry::SlowHead);
        }
        let since = self.client.idle_since().unwrap_or_else(Instant::now);
        let idle_end = since + self.idle_timeout;
        match (self.closing_since, self.draining_since) {
            (Some(told), _) => (idle_end.max(told + CLOSING_TIME), Expiry::Unresponsive),
            _ if self.client.has_open_request() => (idle_end, Expiry::Unresponsive),
            (None, Some(drain)) => (since.max(drain) + DRAIN_PATIENCE, Expiry::Idle),
            (None, None) => (idle_end, Expiry::Idle),
        }
    }
}

/// Drives `connection` to its end. `close` tells the connection to finish its requests and accept no more. It is
/// called when the connection has been idle for too long or the gateway drains.
///
/// Without `has_goaway`, only a reply can tell the client to stop sending, and closing at once could lose a request
/// that is on its way. So a drain then waits for the next reply, or for the connection to be idle.
pub(super) async fn supervise<C: Future<Output = hyper::Result<()>> + Unpin>(
    connection: &mut C,
    ClientService { client, worker }: &ClientService,
    close: fn(Pin<&mut C>),
    has_goaway: bool,
) -> ConnectionEnd {
    let limits = worker.local().rules.limits.clone();
    let mut watchdog = Watchdog {
        client,
        timer: DeadlineTimer::default(),
        header_timeout: limits.header_timeout,
        idle_timeout: limits.idle_timeout,
        head: None,
        draining_since: None,
        closing_since: None,
    };
    let mut draining = pin!(worker.draining());
    let (mut is_subscribed, mut is_told) = (false, false);
    poll_fn(|cx| {
        if !std::mem::replace(&mut is_subscribed, true) {
            // A task's waker never changes, so one poll is enough to be woken.
            _ = draining.as_mut().poll(cx);
        }
        loop {
            if let Poll::Ready(result) = Pin::new(&mut *connection).poll(cx) {
                return Poll::Ready(ConnectionEnd::Closed(result));
            }
            match watchdog.poll(cx) {
                Poll::Ready(Expiry::SlowHead) => return Poll::Ready(ConnectionEnd::SlowHead),
                Poll::Ready(Expiry::Unresponsive) => {
                    return Poll::Ready(ConnectionEnd::Unresponsive);
                }
                Poll::Ready(Expiry::Idle) => {}
                Poll::Pending if !is_told && worker.is_draining() => {
                    is_told = true;
                    if !has_goaway {
                        watchdog.draining_since = Some(Instant::now());
                        continue;
                    }
                }
                Poll::Pending => return Poll::Pending,
            }
            close(Pin::new(&mut *connection));
        }
    })
    .await
}
