//! Running a script on one server or on a cluster.

use redis::aio::MultiplexedConnection;
use redis::cluster_async::ClusterConnection;
use redis::{ErrorKind, FromRedisValue, RedisResult, ServerErrorKind, ToRedisArgs};

pub(super) struct Script {
    source: &'static str,
    hash: String,
}

impl Script {
    pub(super) fn new(source: &'static str) -> Self {
        Self {
            source,
            hash: redis::Script::new(source).get_hash().into(),
        }
    }
}

/// Clones share their sockets.
#[derive(Clone)]
pub(crate) enum StoreConnection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl StoreConnection {
    /// Runs a script by its hash, and sends the source only to a server that lacks the script.
    /// `SCRIPT LOAD` is not used, because it needs every server of a cluster to be up.
    pub(super) async fn run<T: FromRedisValue>(
        &mut self,
        script: &Script,
        keys: &[impl ToRedisArgs],
        arguments: impl ToRedisArgs,
    ) -> RedisResult<T> {
        let command = |name, script: &str| {
            let mut command = redis::cmd(name);
            command
                .arg(script)
                .arg(keys.len())
                .arg(keys)
                .arg(&arguments);
            command
        };
        match self.query(command("EVALSHA", &script.hash)).await {
            Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {}
            answer => return answer,
        }
        self.query(command("EVAL", script.source)).await
    }

    async fn query<T: FromRedisValue>(&mut self, command: redis::Cmd) -> RedisResult<T> {
        match self {
            Self::Single(connection) => command.query_async(connection).await,
            Self::Cluster(connection) => command.query_async(connection).await,
        }
    }
}
