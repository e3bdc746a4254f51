//! A client's HTTP/2 connection. It is served by h2 itself, since hyper cannot send `100 Continue`.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use h2::server::{Builder, SendResponse};
use h2::{Reason, RecvStream, SendStream};
use http::header::{CONNECTION, CONTENT_LENGTH, DATE, EXPECT, TE, UPGRADE};
use http::{HeaderValue, Response};
use http_body::Body;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use super::service::{ClientService, OutgoingBody, ReplyFuture};
use super::watchdog::supervise;
use crate::exchange::hop_by_hop;
use crate::net::incoming::Incoming;
use crate::net::transport::{BUFFER_SIZE, STREAM_WINDOW};

const MAX_STREAMS: u32 = 256;
const CONNECTION_WINDOW: u32 = 16 * STREAM_WINDOW;

/// Serves the connection. `patience` limits the wait for the rest of the client's preface.
pub(super) async fn serve(
    io: impl AsyncRead + AsyncWrite + Unpin,
    service: &ClientService,
    header_size: usize,
    patience: Duration,
) {
    let handshake = Builder::new()
        .max_concurrent_streams(MAX_STREAMS)
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_send_buffer_size(BUFFER_SIZE)
        .max_header_list_size(header_size.try_into().unwrap_or(u32::MAX))
        .handshake(io);
    if let Ok(Ok(streams)) = timeout(patience, handshake).await {
        let close = |it: Pin<&mut Http2Connection<'_, _>>| it.get_mut().streams.graceful_shutdown();
        let mut connection = Http2Connection { streams, service };
        supervise(&mut connection, service, close, true).await;
    }
}

struct Http2Connection<'a, T> {
    streams: h2::server::Connection<T, Bytes>,
    service: &'a ClientService,
}

impl<T: AsyncRead + AsyncWrite + Unpin> Future for Http2Connection<'_, T> {
    type Output = hyper::Result<()>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        while let Some(Ok((request, client))) = ready!(self.streams.poll_accept(cx)) {
            start(request, client, self.service);
        }
        Poll::Ready(Ok(()))
    }
}

fn start(request: http::Request<RecvStream>, client: SendResponse<Bytes>, service: &ClientService) {
    let (head, stream) = request.into_parts();
    let client = Rc::new(RefCell::new(client));
    let length = head.headers.get(CONTENT_LENGTH);
    let body = Incoming::Http2 {
        stream,
        remaining: length.and_then(|length| length.to_str().ok()?.parse().ok()),
        awaits_continue: match hop_by_hop::lists(&head.headers, EXPECT, "100-continue") {
            true => Rc::downgrade(&client),
            false => Weak::new(),
        },
    };
    let patience = service.worker.local().rules.limits.idle_timeout;
    tokio::task::spawn_local(respond(service.answer(head, body), client, patience));
}

/// Sends the reply. This ends early if the client leaves, if the client reads nothing of the reply for `patience`,
/// or if the reply breaks off.
async fn respond(
    reply: ReplyFuture,
    client: Rc<RefCell<SendResponse<Bytes>>>,
    patience: Duration,
) -> Option<()> {
    let mut reply = pin!(reply);
    let reply = poll_fn(|cx| match reply.as_mut().poll(cx) {
        Poll::Ready(reply) => Poll::Ready(reply.ok()),
        Poll::Pending => client.borrow_mut().poll_reset(cx).map(|_| None),
    });
    let (mut head, mut body) = reply.await?.into_parts();
    let mut client = Rc::into_inner(client)?.into_inner();
    // HTTP/2 forbids these headers, which a 426 or a filter may have added.
    hop_by_hop::remove_where(&mut head.headers, |name| {
        matches!(*name, CONNECTION | UPGRADE | TE)
            || name == "keep-alive"
            || name == "proxy-connection"
    });
    head.headers.entry(DATE).or_insert_with(date);
    let is_empty = body.is_end_stream();
    if let Some(length) = body.size_hint().exact().filter(|_| !is_empty) {
        (head.headers.entry(CONTENT_LENGTH)).or_insert_with(|| length.into());
    }
    let mut stream = (client.send_response(Response::from_parts(head, ()), is_empty)).ok()?;
    if !is_empty && send_body(&mut body, &mut stream, patience).await.is_none() {
        body.abandon();
        stream.send_reset(Reason::INTERNAL_ERROR);
    }
    Some(())
}

async fn send_body(
    body: &mut OutgoingBody,
    stream: &mut SendStream<Bytes>,
    patience: Duration,
) -> Option<()> {
    loop {
        let frame = poll_fn(|cx| match stream.poll_reset(cx) {
            Poll::Ready(_) => Poll::Ready(None),
            Poll::Pending => Pin::new(&mut *body)
                .poll_frame(cx)
                .map(|it| it.transpose().ok()),
        });
        let mut data = match frame.await?.map(http_body::Frame::into_data) {
            Some(Ok(data)) => data,
            Some(Err(frame)) => return stream.send_trailers(frame.into_trailers().ok()?).ok(),
            None => return stream.send_data(Bytes::new(), true).ok(),
        };
        // Data is handed to h2 only as the client makes room, so that the request stays open until its last byte.
        stream.reserve_capacity(data.len());
        while stream.capacity() < data.len() {
            if stream.capacity() > 0 {
                stream
                    .send_data(data.split_to(stream.capacity()), false)
                    .ok()?;
                body.note_reading();
            } else {
                let capacity = poll_fn(|cx| stream.poll_capacity(cx));
                timeout(patience, capacity).await.ok()??.ok()?;
            }
        }
        let is_last = body.is_end_stream();
        stream.send_data(data, is_last).ok()?;
        if is_last {
            return Some(());
        }
    }
}

fn date() -> HeaderValue {
    thread_local! {
        static LAST: RefCell<Option<(u64, HeaderValue)>> = const { RefCell::new(None) };
    }
    let second = (SystemTime::now().duration_since(UNIX_EPOCH)).map_or(0, |it| it.as_secs());
    LAST.with_borrow_mut(|last| {
        last.take_if(|(earlier, _)| *earlier != second);
        let (_, date) = last.get_or_insert_with(|| {
            let date = httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(second));
            (second, date.try_into().expect("a date is ASCII"))
        });
        date.clone()
    })
}
