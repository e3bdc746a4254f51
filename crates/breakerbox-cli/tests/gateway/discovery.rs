//! Finding instances, and checking their health.
