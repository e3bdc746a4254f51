//! Transitions and policies' events in `tracing`. One test in a binary of its own: `tracing` caches for
//! the whole process whether anyone listens.
#![cfg(all(feature = "tracing", not(breakerbox_loom)))]

use std::pin::pin;
use std::sync::Mutex;
use std::task::{Context, Waker};
use std::time::Duration;

use breakerbox::{Breaker, ManualClock, Pipeline, Retry, Settings};

#[test]
fn an_event_is_one_line_with_its_policy_and_cause() {
    let (reader, writer) = std::io::pipe().unwrap();
    let subscriber = tracing_subscriber::fmt()
        .without_time()
        .with_ansi(false)
        .with_max_level(tracing::Level::DEBUG);
    tracing::subscriber::with_default(subscriber.with_writer(Mutex::new(writer)).finish(), || {
        let settings = Settings::consecutive(1, Duration::from_secs(5));
        let breaker = Breaker::builder()
            .name("two\nlines")
            .settings(settings)
            .build()
            .unwrap();
        let retry = Retry::builder()
            .name("db")
            .backoff(Duration::from_millis(5))
            .retries(1);
        let retry = retry.clock(ManualClock::new()).build().unwrap();
        let _ = retry.call(|| breaker.call(|| Err::<(), _>(())));
        let pipeline = Pipeline::builder()
            .name("orders")
            .retry(retry)
            .build_blocking()
            .unwrap();
        let _ = pipeline.run_attempts(|attempt| {
            tracing::info!(target: "app", "asking");
            if attempt.number() == 1 {
                Err(())
            } else {
                Ok(())
            }
        });
        let pipeline = Pipeline::builder().name("prices").build().unwrap();
        let call = pipeline.run(|| async {
            tracing::info!(target: "app", "asking");
            Ok::<_, ()>(())
        });
        assert!(
            pin!(call)
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_ready()
        );
    });
    assert_eq!(
        std::io::read_to_string(reader).unwrap().trim(),
        r#"WARN breakerbox: circuit open breaker="two\nlines" from=closed to=open mode=auto reason="consecutive failures" cooldown=5s
DEBUG breakerbox::policy: retrying policy="db" attempt=1 delay=5ms cause=failure
DEBUG breakerbox::policy: giving up policy="db" attempt=2 cause=failure reason=no retries left
 INFO attempt{pipeline="orders" attempt=1}: app: asking
DEBUG breakerbox::policy: retrying policy="db" attempt=1 delay=5ms cause=failure
 INFO attempt{pipeline="orders" attempt=2}: app: asking
 INFO attempt{pipeline="prices" attempt=1}: app: asking"#
    );
}
