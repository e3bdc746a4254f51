//! The core's `redis` feature, which is tested here because this crate's tests have a store.

use breakerbox::{Pipeline, Retry};

use crate::server::Server;

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_command_takes_the_connection_that_a_pipeline_lends() {
    let server = Server::start();
    let client = redis::Client::open(server.url()).unwrap();
    let mut connection = client.get_multiplexed_async_connection().await.unwrap();
    let pipeline = Pipeline::builder().retry(Retry::new()).build().unwrap();
    let task = tokio::spawn(async move {
        let counted = pipeline.run_mut(&mut connection, |mut lent| async move {
            redis::pipe()
                .incr("visits", 4)
                .exec_async(&mut lent)
                .await?;
            redis::cmd("INCR")
                .arg("visits")
                .query_async::<u32>(&mut lent)
                .await
        });
        counted.await.unwrap()
    });
    assert_eq!(task.await.unwrap(), 5);
}
