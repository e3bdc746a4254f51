//! The timer of the tokio runtime.

use std::time::Duration;

use tokio::time::Instant;

use crate::{Clock, Sleep, Timer};

/// Tokio's timer. It follows `tokio::time::pause`, and sleeping needs a runtime with time enabled.
#[derive(Clone, Copy, Debug)]
pub struct TokioTimer {
    origin: Instant,
}

impl TokioTimer {
    /// A timer whose time starts now. No runtime is needed yet.
    pub fn new() -> Self {
        Self {
            origin: Instant::now(),
        }
    }
}

impl Default for TokioTimer {
    fn default() -> Self {
        Self::new()
    }
}

impl Clock for TokioTimer {
    fn now(&self) -> Duration {
        self.origin.elapsed()
    }
}

impl Timer for TokioTimer {
    fn sleep_until(&self, deadline: Duration) -> Sleep {
        // Tokio rounds a deadline up, which would overflow for the last representable instants.
        match self
            .origin
            .checked_add(deadline.saturating_add(Duration::from_secs(1)))
        {
            Some(_) => Box::pin(tokio::time::sleep_until(self.origin + deadline)),
            None => Box::pin(std::future::pending()),
        }
    }
}

/// Whether tokio's clock could be paused where this is called: anywhere but on a runtime with
/// several threads.
pub fn tokio_can_pause() -> bool {
    use tokio::runtime::{Handle, RuntimeFlavor};
    !Handle::try_current()
        .is_ok_and(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread)
}
