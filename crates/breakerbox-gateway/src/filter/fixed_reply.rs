//! The fixed replies of `breakerbox.fallbacks` and `no://op`.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};

use super::chain::{Context, Edit, Edited};
use super::set_status::has_body;
use crate::config::PathPattern;
use crate::exchange::{Reply, ReplyBody, Request, grpc};

/// A fixed reply for `forward:` paths. Clients cannot ask for such a reply directly.
#[derive(Clone, Debug)]
pub struct Fallback {
    /// The `forward:` paths that get this reply.
    pub path: PathPattern,
    /// If this is `None`, a safe method gets 200 and any other method gets 503.
    pub status: Option<StatusCode>,
    /// The reply's headers, `Content-Type` among them.
    pub headers: HeaderMap,
    /// The reply's body, which may be empty.
    pub body: Arc<[u8]>,
}

impl Edit for Fallback {
    fn request(&self, request: &mut Request, context: &Context<'_>) -> Edited {
        let status = self.status.unwrap_or(default_status(request));
        if context.exchange.is_grpc {
            return Ok(Some(grpc::reply(status, "fallback", self.headers.clone())));
        }
        let body = has_body(status).then(|| ReplyBody::whole(Bytes::from_owner(self.body.clone())));
        let mut reply = Reply::new(body.unwrap_or_default());
        *reply.status_mut() = status;
        *reply.headers_mut() = self.headers.clone();
        Ok(Some(reply))
    }
}

/// The last step of a route whose `uri` is `no://op`.
pub(crate) struct NoOp;

impl Edit for NoOp {
    fn request(&self, request: &mut Request, context: &Context<'_>) -> Edited {
        let mut reply = Reply::default();
        if context.cause.is_some() {
            *reply.status_mut() = default_status(request);
        }
        Ok(Some(reply))
    }
}

/// A fallback's default status. A write gets 503, because a 200 would claim that the write was made.
fn default_status(request: &Request) -> StatusCode {
    match request.method.is_safe() || request.method == "QUERY" {
        true => StatusCode::OK,
        false => StatusCode::SERVICE_UNAVAILABLE,
    }
}
