//! What a client asks an upstream for, and bodies that show any byte lost, added or swapped.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use hyper::HeaderMap;
use hyper::body::{Frame, Incoming};

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

pub const HEADER: &str = "x-order";
pub const KB: usize = 1024;
pub const MB: usize = 1024 * KB;

/// A prime, so that no buffer's size is a multiple of it.
const PERIOD: usize = 251;
const PIECE: usize = 16 * KB;
static PATTERN: [u8; PERIOD + PIECE] = {
    let (mut pattern, mut place) = ([0; PERIOD + PIECE], 0);
    while place < pattern.len() {
        pattern[place] = (place % PERIOD) as u8;
        place += 1;
    }
    pattern
};

/// It travels in a header, so that both ends know what both bodies must be.
#[derive(Clone, Copy, Debug, Default)]
pub struct Order {
    pub id: usize,
    /// The bytes of the request's body.
    pub up: usize,
    /// The bytes of the reply's body.
    pub down: usize,
    /// Milliseconds before the reply's head.
    pub delay: usize,
    /// Milliseconds between pieces of the reply.
    pub pause: usize,
    /// Whether the bodies go without a declared length, so that only their framing shows a cut.
    pub is_streamed: bool,
}

/// How a body is to end.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Whole,
    WithGrpcStatus,
    BrokenHalfway,
    /// As a faulty proxy would pass on a broken body.
    CleanHalfway,
}

pub enum Arrival {
    Whole,
    /// It ended in an error, or in a bad gRPC status.
    Cut,
    /// It had wrong bytes, or ended well at the wrong place.
    Forged(String),
}

impl Order {
    pub fn new(up: usize, down: usize) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self {
            id: NEXT.fetch_add(1, Relaxed),
            up,
            down,
            ..Self::default()
        }
    }

    pub fn delayed(self, delay: usize) -> Self {
        Self { delay, ..self }
    }

    pub fn streamed(self, pause: usize) -> Self {
        Self {
            pause,
            is_streamed: true,
            ..self
        }
    }

    pub fn encode(self) -> String {
        let Self {
            id,
            up,
            down,
            delay,
            pause,
            is_streamed,
        } = self;
        format!("{id} {up} {down} {delay} {pause} {}", u8::from(is_streamed))
    }

    pub fn decode(headers: &HeaderMap) -> Option<Self> {
        let mut numbers = headers.get(HEADER)?.to_str().ok()?.split(' ');
        let mut next = || numbers.next()?.parse().ok();
        Some(Self {
            id: next()?,
            up: next()?,
            down: next()?,
            delay: next()?,
            pause: next()?,
            is_streamed: next()? == 1,
        })
    }

    /// What either body has from `offset` on: `length` bytes, or one piece if that is less.
    pub fn piece(self, offset: usize, length: usize) -> &'static [u8] {
        &PATTERN[(self.id + offset) % PERIOD..][..length.min(PIECE)]
    }

    pub fn upload(self) -> Body {
        match self.up {
            0 => text(""),
            size => Self { pause: 0, ..self }.body(size, End::Whole),
        }
    }

    pub fn body(self, size: usize, end: End) -> Body {
        let size = match end {
            End::Whole | End::WithGrpcStatus => size,
            End::BrokenHalfway | End::CleanHalfway => size / 2,
        };
        let frames = futures_util::stream::unfold(Some(0), move |offset| async move {
            let offset = offset?;
            if offset > 0 && self.pause > 0 {
                tokio::time::sleep(Duration::from_millis(self.pause as u64)).await;
            }
            if offset < size {
                let piece = Bytes::from_static(self.piece(offset, size - offset));
                let next = offset + piece.len();
                return Some((Ok(Frame::data(piece)), Some(next)));
            }
            let last = match end {
                End::Whole | End::CleanHalfway => return None,
                End::WithGrpcStatus => Ok(Frame::trailers(HeaderMap::from_iter([(
                    GRPC_STATUS,
                    0.into(),
                )]))),
                End::BrokenHalfway => {
                    // What came before has to leave first.
                    tokio::time::sleep(Duration::from_millis(2)).await;
                    Err(io::Error::other("broken on purpose"))
                }
            };
            Some((last, None))
        });
        StreamBody::new(frames).boxed_unsync()
    }

    /// Reads a body that must have `size` bytes.
    pub async fn receive(self, size: usize, mut body: Incoming) -> Arrival {
        let mut offset = 0;
        while let Some(frame) = body.frame().await {
            let Ok(frame) = frame else {
                return Arrival::Cut;
            };
            let status = frame
                .trailers_ref()
                .and_then(|trailers| trailers.get(GRPC_STATUS));
            if status.is_some_and(|status| status != "0") {
                return Arrival::Cut;
            }
            for piece in frame.data_ref().iter().flat_map(|data| data.chunks(PIECE)) {
                if piece != self.piece(offset, piece.len()) {
                    return Arrival::Forged(format!("wrong bytes after {offset} of {size}"));
                }
                offset += piece.len();
            }
        }
        if offset == size {
            Arrival::Whole
        } else {
            Arrival::Forged(format!("a clean end after {offset} of {size} bytes"))
        }
    }
}

const GRPC_STATUS: hyper::header::HeaderName =
    hyper::header::HeaderName::from_static("grpc-status");

pub fn text(text: impl Into<Bytes>) -> Body {
    http_body_util::Full::new(text.into())
        .map_err(|never| match never {})
        .boxed_unsync()
}
