//! The metrics of routes' policies.
