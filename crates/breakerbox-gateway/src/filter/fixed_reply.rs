//! One of `breakerbox.fallbacks`, as a filter that answers.

use breakerbox_config::gateway::Fallback;
use bytes::Bytes;
use http::StatusCode;

use super::chain::{Context, Edit, Edited};
use super::set_status::has_body;
use crate::exchange::{Reply, ReplyBody, Request, grpc};

impl Edit for Fallback {
    fn request(&self, request: &mut Request, context: &Context<'_>) -> Edited {
        // A 200 would tell the client that its write has been made.
        let is_safe = request.method.is_safe() || request.method == "QUERY";
        let status = self.status.unwrap_or(match is_safe {
            true => StatusCode::OK,
            false => StatusCode::SERVICE_UNAVAILABLE,
        });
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
