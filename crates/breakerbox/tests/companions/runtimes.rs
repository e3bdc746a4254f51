//! What must compile, and run on tokio: spawning, borrowing and `?`.
#![cfg(feature = "tokio")]

use std::error::Error as StdError;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use breakerbox::{
    Breaker, Bulkhead, Error, Hedge, Outcome, Pipeline, Rate, RateLimiter, Retry, TimedOut,
    Timeout, TokioTimer,
};

use crate::support::{ms, poll};

fn every_policy() -> Pipeline {
    Pipeline::builder()
        .deadline(Duration::MAX)
        .retry(Retry::new())
        .hedge(Hedge::new(ms(10)))
        .rate_limiter(RateLimiter::new(Rate::per_second(100)).unwrap())
        .bulkhead(Bulkhead::new(4).unwrap())
        .breaker(Breaker::new())
        .timeout(ms(100))
        .build()
        .unwrap()
}

async fn length(text: &str) -> Result<usize, Box<dyn StdError + Send + Sync>> {
    tokio::time::sleep(ms(20)).await;
    Ok(text.len())
}

#[tokio::test(start_paused = true)]
async fn borrowing_calls_can_be_spawned() {
    let task = tokio::spawn(async {
        let (pipeline, timer, text) = (every_policy(), TokioTimer::new(), String::from("four"));
        let (retry, hedge, timeout) = (
            Retry::new(),
            Hedge::new(ms(5)),
            Timeout::new(ms(50)).unwrap(),
        );
        let mut sum = pipeline.run(|| length(&text)).await.unwrap();
        sum += pipeline
            .run(|| async { length(&text).await })
            .await
            .unwrap();
        sum += pipeline
            .run_with(|| length(&text), |_| Outcome::Success)
            .await
            .unwrap();
        sum += pipeline
            .run_or_else(|| length(&text), Outcome::of, |_| length(""))
            .await
            .unwrap();
        sum += retry.call_async(&timer, || length(&text)).await.unwrap();
        sum += retry
            .call_async_guarded(&timer, || timeout.call_async(&timer, length(&text)))
            .await
            .unwrap();
        sum + hedge.call_async(&timer, || length(&text)).await.unwrap()
    });
    assert_eq!(task.await.unwrap(), 28);
}

#[tokio::test(start_paused = true)]
async fn a_plain_retry_or_hedge_can_be_spawned_even_if_its_error_is_not_send() {
    let task = tokio::spawn(async {
        let call = || async { Ok::<_, Box<dyn StdError>>(4) };
        let (retry, hedge, timer) = (Retry::new(), Hedge::new(ms(5)), TokioTimer::new());
        let first = retry.call_async(&timer, call).await.unwrap();
        first + hedge.call_async(&timer, call).await.unwrap()
    });
    assert_eq!(task.await.unwrap(), 8);
}

#[tokio::test(start_paused = true)]
async fn a_call_may_borrow_a_connection_through_timeouts_in_a_spawned_task() {
    struct Connection(Vec<String>);
    impl Connection {
        async fn query(&mut self, sql: &str) -> Result<usize, ()> {
            self.0.push(sql.to_owned());
            let is_third = self.0.len() == 3;
            tokio::time::sleep(ms(if is_third { 50 } else { 500 })).await;
            Ok(self.0.len())
        }
    }
    async fn count(pipeline: &Pipeline, connection: &mut Connection, sql: &str) -> usize {
        pipeline
            .run_mut(connection, |mut connection| async move {
                connection.query(sql).await
            })
            .await
            .unwrap()
    }
    let task = tokio::spawn(async {
        let (mut connection, sql) = (Connection(Vec::new()), String::from("select"));
        (
            count(&every_policy(), &mut connection, &sql).await,
            connection.0.len(),
        )
    });
    assert_eq!(task.await.unwrap(), (3, 3));
}

#[tokio::test(start_paused = true)]
async fn results_may_borrow_in_a_spawned_task() {
    async fn first_word(text: &str) -> Result<&str, &'static str> {
        text.split(' ').next().ok_or("empty")
    }
    let task = tokio::spawn(async {
        let (pipeline, text) = (every_policy(), String::from("two words"));
        pipeline.run(|| first_word(&text)).await.map(str::to_owned)
    });
    assert_eq!(task.await.unwrap().unwrap(), "two");
}

#[tokio::test(start_paused = true)]
async fn calls_need_not_be_send_and_may_mutate() {
    let (local, mut attempts) = (Rc::new(7), 0);
    let call = || {
        attempts += 1;
        let (local, succeeds) = (local.clone(), attempts == 3);
        async move { if succeeds { Ok(local) } else { Err(()) } }
    };
    assert_eq!(every_policy().run(call).await, Ok(Rc::new(7)));
}

#[tokio::test(start_paused = true)]
async fn errors_pass_into_anyhow() {
    async fn from_std(pipeline: &Pipeline) -> anyhow::Result<u32> {
        Ok(pipeline.run(|| async { "x".parse::<u32>() }).await?)
    }
    async fn from_anyhow(pipeline: &Pipeline) -> anyhow::Result<u32> {
        let value = pipeline
            .run(std::future::pending::<anyhow::Result<u32>>)
            .await
            .map_err(Error::merge)?;
        Ok(value)
    }
    assert_eq!(
        from_std(&every_policy()).await.unwrap_err().to_string(),
        "invalid digit found in string"
    );
    assert!(
        from_anyhow(&every_policy())
            .await
            .unwrap_err()
            .is::<TimedOut>()
    );
}

#[tokio::test(start_paused = true)]
async fn a_timeout_fires_on_a_call_that_always_uses_up_its_turn() {
    let busy = async {
        for step in 0..10_000 {
            if step == 1000 {
                // The future is polled once and dropped, which moves the clock without yielding.
                let _ = poll(pin!(tokio::time::advance(ms(60))));
            }
            tokio::task::consume_budget().await;
        }
        Ok::<_, ()>(())
    };
    let result = Timeout::new(ms(50))
        .unwrap()
        .call_async(&TokioTimer::new(), busy)
        .await;
    assert!(matches!(result, Err(Error::TimedOut(_))), "{result:?}");
}
