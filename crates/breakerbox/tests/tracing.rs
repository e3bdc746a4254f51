//! Transitions as `tracing` events. A binary of its own: `tracing` caches for the whole process
//! whether anyone listens.
#![cfg(all(feature = "tracing", not(breakerbox_loom)))]

use std::sync::Mutex;
use std::time::Duration;

use breakerbox::{Breaker, Settings};

#[test]
fn a_transition_is_one_line_with_its_breaker_and_reason() {
    let (reader, writer) = std::io::pipe().unwrap();
    let subscriber = tracing_subscriber::fmt().without_time().with_ansi(false);
    tracing::subscriber::with_default(subscriber.with_writer(Mutex::new(writer)).finish(), || {
        let settings = Settings::consecutive(1, Duration::from_secs(5));
        let breaker = Breaker::builder()
            .name("two\nlines")
            .settings(settings)
            .build()
            .unwrap();
        let _ = breaker.call(|| Err::<(), _>(()));
    });
    assert_eq!(
        std::io::read_to_string(reader).unwrap().trim(),
        r#"WARN breakerbox: circuit open breaker="two\nlines" from=closed to=open mode=auto reason="consecutive failures" cooldown=5s"#
    );
}
