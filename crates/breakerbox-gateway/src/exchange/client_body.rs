//! Reading a client's body.

use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use breakerbox_tower::BoxError;
use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::state::Exchange;
use super::upload::{UploadFault, UploadStage};
use crate::net::incoming::Incoming;
use crate::net::timer::DeadlineTimer;

/// An unwanted body up to this size is still read to its end, so that the connection can be reused.
const MAX_DRAINED: u64 = 256 << 10;

pub(crate) struct ClientBody {
    /// This is `None` after the body's end.
    incoming: Option<Incoming>,
    exchange: Rc<Exchange>,
    received: u64,
    timer: DeadlineTimer,
}

impl ClientBody {
    pub(super) fn new(incoming: Incoming, awaits_continue: bool, exchange: &Rc<Exchange>) -> Self {
        let size = incoming.size_hint().exact();
        let is_small = size.is_some_and(|size| size <= MAX_DRAINED);
        if !is_small || awaits_continue {
            exchange.upload.stage.set(UploadStage::Unfinished);
        }
        Self {
            incoming: Some(incoming),
            exchange: Rc::clone(exchange),
            received: 0,
            timer: DeadlineTimer::default(),
        }
    }

    fn has_stalled(&mut self, cx: &mut Context<'_>) -> bool {
        let upload = &self.exchange.upload;
        let limit = self.exchange.rules.limits.body_timeout;
        let since = upload.begin_awaiting();
        upload.is_paused() && self.timer.poll(cx, since + limit).is_ready()
    }

    fn poll_checked(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Frame<Bytes>>, UploadFault>> {
        let Some(incoming) = &mut self.incoming else {
            return Poll::Ready(Ok(None));
        };
        let Poll::Ready(polled) = Pin::new(&mut *incoming).poll_frame(cx) else {
            return if self.has_stalled(cx) {
                Poll::Ready(Err(UploadFault::Stalled))
            } else {
                Poll::Pending
            };
        };
        let upload = &self.exchange.upload;
        upload.note_progress();
        let frame = polled.transpose().map_err(|_| UploadFault::Broken)?;
        let data = frame.as_ref().and_then(Frame::data_ref);
        self.received += data.map_or(0, |data| data.len() as u64);
        let max_size = upload.max_size.get();
        if max_size.is_some_and(|limit| self.received > limit) {
            return Poll::Ready(Err(UploadFault::TooLarge));
        }
        if frame.as_ref().is_none_or(Frame::is_trailers) || incoming.is_end_stream() {
            upload.note_end();
            self.incoming = None;
        }
        Poll::Ready(Ok(frame))
    }
}

impl Body for ClientBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        self.poll_checked(cx)
            .map(Result::transpose)
            .map_err(|fault| {
                self.exchange.upload.fault.set(Some(fault));
                "the client's body failed".into()
            })
    }

    fn is_end_stream(&self) -> bool {
        self.incoming.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming
            .as_ref()
            .map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}

impl Drop for ClientBody {
    fn drop(&mut self) {
        let Some(mut incoming) = self.incoming.take() else {
            return;
        };
        let exchange = Rc::clone(&self.exchange);
        if exchange.upload.stage.get() == UploadStage::Settled
            && exchange.upload.fault.get().is_none()
        {
            tokio::task::spawn_local(async move {
                while let Some(Ok(_)) = poll_fn(|cx| Pin::new(&mut incoming).poll_frame(cx)).await {
                }
                // The exchange stays open until here, so that the body is not mistaken for the next request's head.
                drop(exchange);
            });
        } else {
            exchange.upload.stage.set(UploadStage::Abandoned);
            exchange.client.has_unread_input.set(true);
        }
    }
}
