//! What exporters read of policies, and what the gateway and config files need to make them report.

pub use crate::observe::{Figures, Observed, PipelineTotals, Reports};
pub use crate::report::{PolicyListener, Reporter};
use crate::{
    Breaker, ConfigError, Hedge, Observable, PipelineBuilder, Registry, RetryBudget, Timeout,
};

/// Makes all pipelines from this builder and its clones share their totals and listeners.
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

/// The settings of a builder's policies, except the breaker.
pub fn describe_policies(builder: &PipelineBuilder) -> super::describe::Fields {
    builder.policies.describe()
}

/// Adds a listener to a builder's policies.
pub fn listen(builder: &PipelineBuilder, listener: &PolicyListener) {
    builder.policies.listen(listener);
}

/// Adds a pipeline's named breaker to the registry, unless the registry already has that name.
pub fn adopt_breaker(registry: &Registry, policies: &dyn Observable) {
    if let Some(breaker) = policies.own_breaker() {
        registry.adopt(breaker);
    }
}

/// A number that clones of a breaker share, and that no other live breaker has.
pub fn breaker_id(breaker: &Breaker) -> usize {
    std::sync::Arc::as_ptr(breaker.circuit.shared()).addr()
}

/// The hedge's budget, so that a reload can replace it with the running budget.
pub fn budget_mut(hedge: &mut Hedge) -> Option<&mut RetryBudget> {
    hedge.budget.as_mut()
}

/// Counts a call that ended in time, for a caller that enforces the timeout itself.
#[inline]
pub fn count_in_time(timeout: &Timeout, is_ok: bool) {
    timeout.count_in_time(is_ok);
}

/// Records a timeout, for a caller that enforces the timeout itself.
pub fn report_timed_out(timeout: &Timeout) {
    timeout.expire();
}
