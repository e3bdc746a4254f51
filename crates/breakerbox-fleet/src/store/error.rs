//! The ways in which an exchange with the store can fail.

use std::time::Duration;

use redis::{RedisError, RedisResult};

/// Why an exchange failed. The type has no `Display`, because a Redis error may quote the password.
/// Use [`StoreAddress::describe`](super::StoreAddress::describe).
pub(crate) enum StoreError {
    Failed(RedisError),
    NoAnswer(Duration),
    UnknownNode,
    CorruptKeys,
}

impl From<RedisError> for StoreError {
    fn from(error: RedisError) -> Self {
        Self::Failed(error)
    }
}

pub(super) async fn with_timeout<T>(
    limit: Duration,
    work: impl Future<Output = RedisResult<T>>,
) -> Result<T, StoreError> {
    let finished = tokio::time::timeout(limit, work).await;
    Ok(finished.map_err(|_| StoreError::NoAnswer(limit))??)
}
