//! Puts a route's filters in running order, and connects the filters that work together.

use breakerbox_config::source::Node;

use super::circuit_breaker::{add_adaptive_limit, bulkhead_name};
use super::configured::{Filter, Role};
use super::reader::Reader;
use super::retry::fit_to_breakers;

/// The lists that a route's filters come from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FilterOrigin {
    OwnDefaults,
    SpringDefaults,
    Route,
}

pub(crate) struct ListedFilter<'a> {
    pub(crate) filter: Filter,
    pub(crate) origin: FilterOrigin,
    pub(crate) node: &'a Node<'a>,
}

pub(crate) fn arrange(listed: Vec<ListedFilter<'_>>, reader: &Reader<'_>) -> Vec<Filter> {
    // Priorities go first. The last priority wins, so a route's own must follow a default priority.
    let sets_priority = |it: &ListedFilter<'_>| it.filter.role == Role::SetsPriority;
    let (mut priorities, others): (Vec<_>, Vec<_>) = listed.into_iter().partition(sets_priority);
    priorities.sort_by_key(|it| it.origin);
    let mut filters = Vec::from_iter(priorities.iter().chain(&others).map(|it| it.filter.clone()));

    fit_to_breakers(&mut filters);
    // Authorization runs before the resilience filters. A fallback must not serve an unauthorized
    // client, and the time spent on authorization must not count against the upstream.
    if let Some(last) = filters.iter().rposition(Filter::authorizes) {
        filters[..=last].sort_by_key(|it| it.role == Role::GuardsUpstream);
    }
    add_adaptive_limit(&mut filters, reader);

    if let Some(own) = priorities
        .iter()
        .find(|it| it.origin == FilterOrigin::Route)
        && filters.iter().all(|it| bulkhead_name(it).is_none())
    {
        own.node.warn(
            "has no effect, since nothing limits the route's requests in flight; add a Bulkhead \
             filter, such as Bulkhead=adaptive, or give its breaker the adaptive preset",
        );
    }
    filters
}
