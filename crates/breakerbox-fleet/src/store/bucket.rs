//! Takes permits from a token bucket in the store.

use std::sync::LazyLock;
use std::time::Duration;

use redis::RedisResult;

use super::connection::{Script, StoreConnection};

static TAKE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("take.lua")));

#[derive(Clone, Copy)]
pub(crate) struct BucketReply {
    pub(crate) is_granted: bool,
    pub(crate) available: u32,
    pub(crate) wait: Duration,
}

/// Takes permits from a bucket that gets one back every `interval` nanoseconds.
pub(crate) async fn take(
    connection: &mut StoreConnection,
    bucket: &str,
    interval: u64,
    burst: u32,
    permits: u32,
) -> RedisResult<BucketReply> {
    let (is_granted, available, wait) = connection
        .run(&TAKE, &[bucket], (interval, burst, permits))
        .await?;
    Ok(BucketReply {
        is_granted,
        available,
        wait: Duration::from_micros(wait),
    })
}
