//! The conditions that a route sets on requests: how they are read, shown and tested.

mod condition;
pub(crate) mod patterns;
mod read;

pub use condition::Predicate;
pub(crate) use read::{assign_weight_ranges, literal_segments, read, variables};
