//! What a request comes to: a reply, or the reason why there is none.

mod body;
mod failure;

pub(crate) use body::{ReplyBody, Source};
pub(crate) use failure::{Failure, FailureKind};

pub(crate) type Reply = http::Response<ReplyBody>;

pub(crate) type Answer = Result<Reply, Box<Failure>>;

/// The headers that the client will get, whichever way it went.
pub(crate) fn headers_of(answer: &mut Answer) -> &mut http::HeaderMap {
    match answer {
        Ok(reply) => reply.headers_mut(),
        Err(failure) => &mut failure.headers,
    }
}
