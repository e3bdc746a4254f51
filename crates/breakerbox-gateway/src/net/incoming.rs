//! A request's body as it arrives, in either version of HTTP.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Weak;
use std::task::{Context, Poll, ready};

use breakerbox_tower::BoxError;
use bytes::Bytes;
use h2::RecvStream;
use h2::server::SendResponse;
use http::{Response, StatusCode};
use http_body::{Body, Frame, SizeHint};

/// A client that waits for `100 Continue` gets that reply when the body is first read.
pub(crate) enum Incoming {
    Http1(hyper::body::Incoming),
    Http2 {
        stream: RecvStream,
        /// What is left of the declared length, which h2 enforces.
        remaining: Option<u64>,
        /// This can be upgraded only while the client waits for `100 Continue` and has had no final reply.
        awaits_continue: Weak<RefCell<SendResponse<Bytes>>>,
    },
}

impl Body for Incoming {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match self.get_mut() {
            Self::Http1(body) => Pin::new(body).poll_frame(cx).map_err(Into::into),
            Self::Http2 {
                stream,
                remaining,
                awaits_continue,
            } => {
                if let Some(client) = std::mem::take(awaits_continue).upgrade() {
                    let mut go_on = Response::new(());
                    *go_on.status_mut() = StatusCode::CONTINUE;
                    client.borrow_mut().send_informational(go_on)?;
                }
                let Some(data) = ready!(stream.poll_data(cx)?) else {
                    let trailers = ready!(stream.poll_trailers(cx))?;
                    return Poll::Ready(trailers.map(|it| Ok(Frame::trailers(it))));
                };
                _ = stream.flow_control().release_capacity(data.len());
                *remaining = remaining.map(|length| length.saturating_sub(data.len() as u64));
                Poll::Ready(Some(Ok(Frame::data(data))))
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Http1(body) => body.is_end_stream(),
            Self::Http2 { stream, .. } => stream.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Http1(body) => body.size_hint(),
            Self::Http2 { remaining, .. } => {
                remaining.map(SizeHint::with_exact).unwrap_or_default()
            }
        }
    }
}
