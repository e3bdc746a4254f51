//! Builds replies, including error replies.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::header::{self, HeaderValue};
use http::{Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use serde::Serialize;

use crate::pending::PendingReplies;

pub(crate) type AdminReply = Response<AdminBody>;

/// The body of a response from [`Admin`](crate::Admin). It fails only if it is left unread while
/// newer replies need its memory.
#[derive(Debug)]
pub struct AdminBody(UnsyncBoxBody<Bytes, io::Error>);

impl Body for AdminBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, io::Error>>> {
        Pin::new(&mut self.0).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

pub(crate) fn whole(content_type: &'static str, content: impl Into<Bytes>) -> AdminReply {
    let body = Full::new(content.into()).map_err(|never| match never {});
    reply(content_type, body.boxed_unsync())
}

/// Moves the body of a complete reply into `replies`, which bound the memory that unread replies take.
pub(crate) async fn pending(replies: &PendingReplies, reply: AdminReply) -> AdminReply {
    let (mut head, body) = reply.into_parts();
    let content = body.collect().await.expect("a whole reply cannot fail");
    let content = content.to_bytes();
    (head.headers).insert(header::CONTENT_LENGTH, content.len().into());
    let frames = stream::iter(replies.add(content).await).map_ok(Frame::data);
    AdminReply::from_parts(head, AdminBody(StreamBody::new(frames).boxed_unsync()))
}

pub(crate) fn json(value: &impl Serialize) -> AdminReply {
    let content = serde_json::to_vec(value).expect("replies have only string keys");
    whole("application/json", content)
}

pub(crate) fn event_stream(chunks: impl Stream<Item = Bytes> + Send + 'static) -> AdminReply {
    let frames = chunks.map(|chunk| Ok(Frame::data(chunk)));
    let body = StreamBody::new(frames).boxed_unsync();
    reply("text/event-stream;charset=UTF-8", body)
}

pub(crate) fn with_status(status: StatusCode, mut reply: AdminReply) -> AdminReply {
    *reply.status_mut() = status;
    reply
}

fn reply(content_type: &'static str, body: UnsyncBoxBody<Bytes, io::Error>) -> AdminReply {
    let mut reply = Response::new(AdminBody(body));
    for (name, value) in [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        let value = HeaderValue::from_static(value);
        reply.headers_mut().insert(name, value);
    }
    reply
}

/// Why a request to the admin service was not served.
pub(crate) struct ErrorReply {
    status: StatusCode,
    message: String,
    allow: Option<&'static str>,
}

impl ErrorReply {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
            allow: None,
        }
    }

    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn unknown_breaker(name: &str) -> Self {
        let message = format!("there is no breaker named {name:?}");
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(crate) fn wrong_method(allow: &'static str) -> Self {
        let message = format!("this path takes {allow}");
        Self {
            allow: Some(allow),
            ..Self::new(StatusCode::METHOD_NOT_ALLOWED, message)
        }
    }

    pub(crate) fn into_reply(self) -> AdminReply {
        let mut reply = json(&serde_json::json!({
            "status": self.status.as_u16(),
            "error": self.status.canonical_reason(),
            "message": self.message,
        }));
        let headers = reply.headers_mut();
        if let Some(allow) = self.allow {
            headers.insert(header::ALLOW, HeaderValue::from_static(allow));
        }
        if self.status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        with_status(self.status, reply)
    }
}
