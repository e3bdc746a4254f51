use std::time::{Duration, Instant};

/// How long anything that should happen may take, on a machine that is busy with other work.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Waits until `is_true` holds, for [`PATIENCE`] at most. `what` describes the condition.
#[track_caller]
pub fn wait_until(what: &str, is_true: impl FnMut() -> bool) {
    wait_every(Duration::from_millis(10), what, is_true);
}

/// Like [`wait_until`], but pauses for `period` between two checks.
#[track_caller]
pub fn wait_every(period: Duration, what: &str, mut is_true: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_true() {
        assert!(start.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(period);
    }
}
