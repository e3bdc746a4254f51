//! The metrics of policies other than the breaker.
