//! Writes a request's head, and then its body as the body arrives from the client.

use std::io::IoSlice;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use breakerbox_tower::BoxError;
use bytes::buf::Chain;
use bytes::{Buf, Bytes};
use http::header::{CONNECTION, TE, UPGRADE};
use http_body::Body;
use tokio::io::AsyncWrite;

use crate::exchange::{AttemptBody, Failure, hop_by_hop};
use crate::net::transport::Transport;
use crate::upstream::outgoing::Outgoing;

/// Most heads fit in this many bytes.
const USUAL_HEAD: usize = 1 << 10;

/// What is left to send of a request.
pub(in crate::upstream) struct Encoder {
    /// The head or a piece of the body, with any chunk framing before and after it.
    unsent: Chain<Chain<Bytes, Bytes>, &'static [u8]>,
    /// This is `None` after the body's end.
    body: Option<AttemptBody>,
    /// What is left of the declared length. A body with no declared length is sent in chunks.
    left: Option<u64>,
    pub(super) is_head: bool,
    /// Whether a filter has asked the upstream to close the connection.
    pub(super) is_last: bool,
}

impl Encoder {
    /// Encodes the head, and takes the body out of the request.
    pub(in crate::upstream) fn new(mut outgoing: Outgoing<'_>) -> Result<Self, Box<Failure>> {
        let request = &*outgoing.request;
        let (left, is_websocket) = (request.body.length(), request.is_websocket);
        let mut head = Vec::with_capacity(USUAL_HEAD);
        head.extend_from_slice(request.method.as_str().as_bytes());
        head.push(b' ');
        head.extend_from_slice(request.path().as_bytes());
        if let Some(query) = request.target.query() {
            head.push(b'?');
            head.extend_from_slice(query.as_bytes());
        }
        head.extend_from_slice(b" HTTP/1.1\r\n");
        let mut is_last = false;
        let hop = outgoing.for_each_header(|name, value| {
            match *name {
                TE => return,
                CONNECTION | UPGRADE if is_websocket => return,
                CONNECTION => is_last = hop_by_hop::lists(&request.headers, CONNECTION, "close"),
                _ => {}
            }
            hop_by_hop::write_line(&mut head, name, value);
        });
        hop.into_iter()
            .for_each(|hop| head.extend_from_slice(&hop.lines));
        if left.is_none() {
            head.extend_from_slice(b"transfer-encoding: chunked\r\n");
        }
        if is_websocket {
            head.extend_from_slice(b"connection: upgrade\r\nupgrade: websocket\r\n");
        }
        head.extend_from_slice(b"\r\n");
        Ok(Self {
            unsent: Bytes::from(head).chain(Bytes::new()).chain(&[][..]),
            is_head: request.method == http::Method::HEAD,
            body: Some(outgoing.take_body()?).filter(|_| left != Some(0)),
            left,
            is_last,
        })
    }

    /// This is ready once all of the request has been sent.
    pub(super) fn poll_send(
        &mut self,
        transport: &mut Transport,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), BoxError>> {
        loop {
            while self.unsent.has_remaining() {
                let mut slices = [IoSlice::new(&[]); 3];
                let count = self.unsent.chunks_vectored(&mut slices);
                match ready!(Pin::new(&mut *transport).poll_write_vectored(cx, &slices[..count]))? {
                    0 => return Poll::Ready(Err("the connection takes no more bytes".into())),
                    written => self.unsent.advance(written),
                }
            }
            ready!(Pin::new(&mut *transport).poll_flush(cx))?;
            let Some(body) = &mut self.body else {
                return Poll::Ready(Ok(()));
            };
            // Trailers are not forwarded, and neither is the `Trailer` header that announces them.
            match ready!(Pin::new(body).poll_frame(cx)?).and_then(|it| it.into_data().ok()) {
                Some(data) if data.is_empty() => {}
                data => self.queue(data)?,
            }
        }
    }

    /// Frames the next piece of the body, or the body's end if `data` is `None`.
    fn queue(&mut self, data: Option<Bytes>) -> Result<(), BoxError> {
        let is_end = data.is_none();
        let data = data.unwrap_or_default();
        let (before, after) = match &mut self.left {
            None => (format!("{:x}\r\n", data.len()).into(), "\r\n"),
            Some(left) => {
                let rest = left.checked_sub(data.len() as u64).filter(|_| !is_end);
                *left = rest.ok_or("the request's body differs from its declared length")?;
                (Bytes::new(), "")
            }
        };
        self.unsent = before.chain(data).chain(after.as_bytes());
        self.body.take_if(|_| is_end || self.left == Some(0));
        Ok(())
    }
}
