//! The types that the other breakerbox crates share with this crate, whose exact version they pin.
//! Neither these types nor the `#[doc(hidden)]` methods that use them are covered by the
//! compatibility promise.

pub use crate::bulkhead::Claim;
#[cfg(feature = "tokio")]
pub use crate::clock::tokio_can_pause;
pub use crate::judgement::AttemptEnd;
pub use crate::latency::LatencyEstimate;
pub use crate::options::deadline_margin;

/// Settings as `breakerbox check`, its JSON and the dashboard show them.
pub mod describe {
    pub use crate::field::{Field, Fields, key_in_words};
    pub use crate::settings::describe::{Setting, describe};
}

/// What a fleet sees of one node's breakers and does to them, and the status that it leaves for the
/// admin page.
pub mod fleet {
    pub use crate::breaker::Identity;
    pub use crate::machine::fleet::{Action, View};
    pub use crate::registry::fleet::{Agreement, Status};
}

/// What exporters read of policies.
pub mod report {
    pub use crate::listeners::PolicyListener;
    pub use crate::observe::{Figures, Observed, Reports};
    pub use crate::report::Reporter;
}
