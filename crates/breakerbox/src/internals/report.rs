//! What exporters read of policies, and what the gateway and config files need to make them report.

pub use crate::report::observe::{Figures, Observed, PipelineTotals};
pub use crate::report::{PolicyListener, Reporter, Reports};
use crate::{
    Breaker, ConfigError, Hedge, Observable, PipelineBuilder, Registry, RetryBudget, Timeout,
};

/// Has all pipelines from this builder and its clones share their totals and listeners.
///
/// # Errors
///
/// A time limit is zero, or the name too long.
pub fn share_totals(mut builder: PipelineBuilder) -> Result<PipelineBuilder, ConfigError> {
    builder.complete_policies().map(|()| builder)
}

/// The policies of a builder that has been through [`share_totals`].
pub fn policies_of(builder: &PipelineBuilder) -> &dyn Observable {
    &builder.policies
}

/// The settings of those policies, but for the breaker.
pub fn describe_policies(builder: &PipelineBuilder) -> super::describe::Fields {
    builder.policies.describe()
}

/// Adds a listener to those policies.
pub fn listen(builder: &PipelineBuilder, listener: &PolicyListener) {
    builder.policies.listen(listener);
}

/// Adds the named breaker of a pipeline to a registry that has none of that name.
pub fn adopt_breaker(registry: &Registry, policies: &dyn Observable) {
    if let Some(breaker) = policies.own_breaker() {
        registry.adopt(breaker);
    }
}

/// The same for clones, and for no other breaker that is alive.
pub fn breaker_id(breaker: &Breaker) -> usize {
    std::sync::Arc::as_ptr(breaker.circuit.shared()).addr()
}

/// For replacing it with that of the hedge before a reload.
pub fn budget_mut(hedge: &mut Hedge) -> Option<&mut RetryBudget> {
    hedge.budget.as_mut()
}

/// Counts a call that ended within a limit which someone else kept.
#[inline]
pub fn count_in_time(timeout: &Timeout, is_ok: bool) {
    timeout.count_in_time(is_ok);
}

/// Reports a call that did not.
pub fn report_timed_out(timeout: &Timeout) {
    timeout.expire();
}
