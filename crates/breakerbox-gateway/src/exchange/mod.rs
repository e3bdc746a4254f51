//! The request and reply types that all layers use, and the state that belongs to one request.

pub(crate) mod attempts;
mod body_judge;
pub(crate) mod claims;
mod client;
mod client_body;
pub(crate) mod client_info;
mod download;
mod failure;
pub(crate) mod forwarded;
pub(crate) mod grpc;
pub(crate) mod hop_by_hop;
pub(crate) mod loops;
pub(crate) mod path;
mod permit;
mod reply;
mod request;
mod request_body;
pub(crate) mod request_id;
mod state;
mod time_limit;
mod upload;

pub(crate) use crate::ending::{AttemptResult, Ending, FailureKind};
pub(crate) use body_judge::Polled;
pub(crate) use claims::Claims;
pub(crate) use client::{Client, PendingReply};
pub(crate) use download::IdleLimits;
pub(crate) use failure::Failure;
pub(crate) use permit::Admitted;
pub(crate) use reply::{Answer, Reply, ReplyBody, attempt_of, headers_of, result_of};
pub(crate) use request::{ALLOWED, Request, not_allowed};
pub(crate) use request_body::{AttemptBody, RequestBody};
pub(crate) use state::{ClientRules, Exchange};
pub(crate) use time_limit::{within, within_timeout};
