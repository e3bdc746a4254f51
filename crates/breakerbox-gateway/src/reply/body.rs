//! A reply's body, and what travels with it.

use std::any::Any;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use breakerbox_tower::internals::BodyJudge;
use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use crate::upstream::{Http1Body, Http2, Tunnel};

type Polled = Option<Result<Frame<Bytes>, hyper::Error>>;

#[derive(Default)]
pub(crate) enum Source {
    #[default]
    Empty,
    Whole(Bytes),
    Http1(Http1Body),
    Http2 {
        incoming: Incoming,
        _stream: Rc<Http2>,
    },
    /// The upstream's end of a WebSocket. As a body, it is empty.
    Tunnel(Box<Tunnel>),
}

/// In a box, since a reply is moved at each filter on its way out.
#[derive(Default)]
pub(crate) struct ReplyBody(Box<Parts>);

#[derive(Default)]
struct Parts {
    source: Source,
    /// Most replies have one judge at most, which then takes no allocation.
    judge: Option<BodyJudge>,
    more_judges: Vec<BodyJudge>,
    held: Vec<Box<dyn Any>>,
}

impl ReplyBody {
    pub(crate) fn new(source: Source) -> Self {
        Self(Box::new(Parts {
            source,
            ..Parts::default()
        }))
    }

    pub(crate) fn whole(bytes: impl Into<Bytes>) -> Self {
        Self::new(Source::Whole(bytes.into()))
    }

    pub(crate) fn add_judge(&mut self, judge: BodyJudge) {
        if let Some(earlier) = self.0.judge.replace(judge) {
            self.0.more_judges.push(earlier);
        }
    }

    /// Keeps `guard` until the body has been sent or dropped.
    pub(crate) fn hold(&mut self, guard: impl Any) {
        self.0.held.push(Box::new(guard));
    }

    /// Shows the breakers what `poll_frame` gave. That is left to the reader, which knows whether
    /// an error is the upstream's fault.
    pub(crate) fn show_judges(&mut self, polled: &Polled) {
        let is_over = self.is_end_stream();
        for judge in self.0.judge.iter_mut().chain(&mut self.0.more_judges) {
            judge.observe(polled, is_over);
        }
    }

    pub(crate) fn take_tunnel(&mut self) -> Option<Box<Tunnel>> {
        match std::mem::take(&mut self.0.source) {
            Source::Tunnel(tunnel) => Some(tunnel),
            _ => None,
        }
    }
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Polled> {
        match &mut self.0.source {
            Source::Http1(body) => body.poll_frame(cx),
            Source::Http2 { incoming, .. } => Pin::new(incoming).poll_frame(cx),
            Source::Whole(bytes) if !bytes.is_empty() => {
                Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes)))))
            }
            Source::Whole(_) | Source::Empty | Source::Tunnel(_) => Poll::Ready(None),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0.source {
            Source::Http1(body) => body.incoming().is_end_stream(),
            Source::Http2 { incoming, .. } => incoming.is_end_stream(),
            Source::Whole(bytes) => bytes.is_empty(),
            Source::Empty | Source::Tunnel(_) => true,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0.source {
            Source::Http1(body) => body.incoming().size_hint(),
            Source::Http2 { incoming, .. } => incoming.size_hint(),
            Source::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Source::Empty | Source::Tunnel(_) => SizeHint::with_exact(0),
        }
    }
}
