//! Calls as a service writes them. Each runs in a spawned task, so its future must be `Send`.
#![cfg(feature = "tokio")]

use std::io::{self, ErrorKind::NotFound};

use breakerbox::{Breaker, Error, ErrorClassifier, Mode, Outcome, Pipeline, Registry, Retry};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

fn retrying() -> Pipeline {
    let builder = Pipeline::builder().retry(Retry::new());
    builder.breaker(Breaker::new()).build().unwrap()
}

async fn send(body: String) -> io::Result<usize> {
    Err(io::Error::other(body))
}

#[tokio::test(start_paused = true)]
async fn a_call_that_consumes_its_argument_runs_once() {
    let (pipeline, body) = (retrying(), String::from("order"));
    let breaker = pipeline.breaker().unwrap().clone();
    let task = tokio::spawn(async move { pipeline.run_once(|| send(body)).await });
    assert_eq!(task.await.unwrap().unwrap_err().to_string(), "order");
    assert_eq!(breaker.snapshot().total_failures, 1);

    let blocking = Pipeline::builder()
        .retry(Retry::new())
        .build_blocking()
        .unwrap();
    let body = String::from("order");
    assert_eq!(
        blocking.run_once(|| Err::<(), _>(body)),
        Err(Error::Inner("order".into()))
    );
}

#[tokio::test(start_paused = true)]
async fn one_classifier_serves_every_call_and_every_key() {
    struct Store(Pipeline<ErrorClassifier<io::Error>>);
    let classifier = ErrorClassifier::new(|error: &io::Error| match error.kind() {
        NotFound => Outcome::Success,
        _ => Outcome::Failure,
    });
    let hosts = Pipeline::builder()
        .retry(Retry::new())
        .build_keyed(Registry::new())
        .unwrap();
    let hosts = hosts.with_classifier(classifier.clone());
    for store in [
        Store(retrying().with_classifier(classifier)),
        Store(hosts.get("eu")),
    ] {
        let task = tokio::spawn(async move {
            let name = store
                .0
                .run(|| async { Err::<String, _>(NotFound.into()) })
                .await;
            let missing = || async { Err::<u32, _>(NotFound.into()) };
            let count = store.0.run_or(missing, |_| async { Ok::<_, ()>(0) }).await;
            assert!(name.is_err() && count == Ok(0));
            store.0.breaker().unwrap().snapshot()
        });
        let totals = task.await.unwrap();
        assert_eq!((totals.total_successes, totals.total_failures), (2, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_boxed_error_is_passed_on_with_its_causes() {
    async fn load(pipeline: Pipeline) -> Result<u32, BoxError> {
        let parse = || async { Ok::<u32, BoxError>("x".parse()?) };
        Ok(pipeline.run(parse).await.map_err(Error::merge)? + 1)
    }
    let error = tokio::spawn(load(retrying())).await.unwrap().unwrap_err();
    assert!(error.is::<std::num::ParseIntError>());
}

#[tokio::test(start_paused = true)]
async fn an_error_says_whether_it_is_a_rejection() {
    let pipeline = retrying();
    let failed = pipeline.run(|| send("a".into())).await.unwrap_err();
    pipeline.breaker().unwrap().set_mode(Mode::ForcedOpen);
    let refused = pipeline.run(|| send("b".into())).await.unwrap_err();
    assert_eq!([failed.is_rejected(), refused.is_rejected()], [false, true]);
    let totals = pipeline.snapshot();
    assert_eq!(
        (totals.served, totals.failed, totals.circuit_open),
        (0, 1, 1)
    );
}
