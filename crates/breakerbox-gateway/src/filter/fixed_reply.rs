//! One of `breakerbox.fallbacks`, and `no://op`, as filters that answer.

use breakerbox_config::gateway::Fallback;
use bytes::Bytes;
use http::StatusCode;

use super::chain::{Context, Edit, Edited};
use super::set_status::has_body;
use crate::exchange::{Reply, ReplyBody, Request, grpc};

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
pub(super) struct NoOp;

impl Edit for NoOp {
    fn request(&self, request: &mut Request, context: &Context<'_>) -> Edited {
        let mut reply = Reply::default();
        if context.cause.is_some() {
            *reply.status_mut() = default_status(request);
        }
        Ok(Some(reply))
    }
}

/// For a reply that stands in for an upstream's. A 200 would say that a write has been made.
fn default_status(request: &Request) -> StatusCode {
    match request.method.is_safe() || request.method == "QUERY" {
        true => StatusCode::OK,
        false => StatusCode::SERVICE_UNAVAILABLE,
    }
}
