//! Transitions and policies' events in `tracing`. One test in a binary of its own: `tracing` caches for
//! the whole process whether anyone listens.
#![cfg(all(feature = "tracing", not(breakerbox_loom)))]

use std::sync::Mutex;
use std::time::Duration;

use breakerbox::{Breaker, ManualClock, Retry, Settings};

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
    });
    assert_eq!(
        std::io::read_to_string(reader).unwrap().trim(),
        r#"WARN breakerbox: circuit open breaker="two\nlines" from=closed to=open mode=auto reason="consecutive failures" cooldown=5s
DEBUG breakerbox::policy: retrying policy="db" attempt=1 delay=5ms cause=failure
DEBUG breakerbox::policy: giving up policy="db" attempt=2 cause=failure reason=no retries left"#
    );
}
