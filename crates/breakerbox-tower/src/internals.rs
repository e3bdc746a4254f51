//! Pieces for the gateway, which pins this crate's exact version.
//! Nothing here is covered by the compatibility promise.

pub use crate::http::attempt::{AttemptFault, AttemptVerdict, Blame, HttpAttempt, ResponseHead};
pub use crate::http::grpc::{
    TIMEOUT as GRPC_TIMEOUT, format_timeout as format_grpc_timeout,
    has_failure as has_grpc_failure, is_grpc, status as grpc_status, timeout as grpc_timeout,
};
pub use crate::http::judge::{BodyJudge, is_stream};
pub use crate::http::retry_after::format_retry_after;
pub use crate::replay::{Replay, ReplayBudget};
pub use crate::timer::ResettableTimer;
