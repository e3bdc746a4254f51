//! Talking to Valkey or Redis. Nothing here decides anything about a breaker.

mod address;
mod connection;
mod keys;
mod layout;
mod session;

use std::sync::LazyLock;
use std::time::Duration;

use redis::{RedisError, RedisResult};

pub(crate) use address::Address;
pub(crate) use connection::Connection;
use connection::Script;
pub(crate) use keys::Keys;
pub(crate) use session::{Session, TIMEOUT as EXCHANGE_TIMEOUT};

static TAKE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("take.lua")));

/// Why a node is out of the fleet. Only [`Address::describe`] may put it into words.
pub(crate) enum Trouble {
    Failed(RedisError),
    NoAnswer(Duration),
    Forgotten,
    Garbage,
}

impl From<RedisError> for Trouble {
    fn from(error: RedisError) -> Self {
        Self::Failed(error)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Taken {
    pub(crate) is_granted: bool,
    pub(crate) available: u32,
    pub(crate) wait: Duration,
}

/// Takes permits from a bucket that gets one back every `interval` nanoseconds.
pub(crate) async fn take(
    connection: &mut Connection,
    bucket: &str,
    interval: u64,
    burst: u32,
    permits: u32,
) -> RedisResult<Taken> {
    let (is_granted, available, wait) = connection
        .run(&TAKE, &[bucket], (interval, burst, permits))
        .await?;
    Ok(Taken {
        is_granted,
        available,
        wait: Duration::from_micros(wait),
    })
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = RedisResult<T>>,
) -> Result<T, Trouble> {
    let finished = tokio::time::timeout(limit, work).await;
    Ok(finished.map_err(|_| Trouble::NoAnswer(limit))??)
}
