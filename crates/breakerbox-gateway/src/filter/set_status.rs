//! `SetStatus` replaces the reply's status.

use http::StatusCode;
use http::header::CONTENT_LENGTH;

use super::prelude::*;
use crate::config::web::final_status;
use crate::exchange::{Ending, ReplyBody};

pub(super) const SYNTAX: &[Syntax] = &[Syntax("SetStatus", &["status"], |args, _| {
    let status = args.required("status")?.parse(final_status)?;
    let settings = fields!["status": status.as_u16()];
    let edit = move |answer: &mut Answer| {
        let Ok(reply) = answer else {
            return;
        };
        // Keep a fallback's status, which reports a failure, and a 508, which stops a loop from
        // being retried.
        if reply.extensions().get::<Ending>().is_some()
            || matches!(
                reply.status(),
                StatusCode::SWITCHING_PROTOCOLS | StatusCode::LOOP_DETECTED
            )
        {
            return;
        }
        if has_body(reply.status()) != has_body(status) {
            reply.headers_mut().remove(CONTENT_LENGTH);
            *reply.body_mut() = ReplyBody::default();
        }
        *reply.status_mut() = status;
    };
    Some(Filter::edit(Role::Other, settings, OnReply(edit)))
})];

pub(super) fn has_body(status: StatusCode) -> bool {
    !matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
}
