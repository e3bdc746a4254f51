//! Finds the first route that matches a request.

use std::collections::HashMap;

use super::index::PathIndex;
use crate::config::web::split_port;
use crate::exchange::Request;
use crate::exchange::path::without_blank_segments;
use crate::filter::{Chain, Variables};
use crate::predicate::Predicate;

/// Routes in match order, indexed by their literal hosts and path segments.
#[derive(Default)]
pub(crate) struct RouteTable {
    pub(crate) chains: Vec<Chain>,
    predicates: Vec<Vec<Predicate>>,
    any_host: PathIndex,
    by_host: HashMap<String, PathIndex>,
}

fn host_key(host: &str) -> String {
    split_port(host).0.to_ascii_lowercase()
}

/// The hosts of a `Host` predicate, or `None` if any of them has a wildcard.
fn literal_hosts(predicate: &Predicate) -> Option<Vec<String>> {
    let Predicate::Host(patterns) = predicate else {
        return None;
    };
    (patterns.iter())
        .map(|it| it.glob.is_none().then(|| host_key(&it.source)))
        .collect()
}

impl RouteTable {
    pub(crate) fn push(&mut self, predicates: Vec<Predicate>, chain: Chain) {
        let paths = predicates.iter().find_map(Predicate::paths);
        let number = self.chains.len();
        match predicates.iter().find_map(literal_hosts) {
            Some(hosts) => (hosts.into_iter())
                .for_each(|host| self.by_host.entry(host).or_default().insert(paths, number)),
            None => self.any_host.insert(paths, number),
        }
        self.predicates.push(predicates);
        self.chains.push(chain);
    }

    /// The number of the first eligible route that would match if the request were for `path`.
    pub(super) fn find(
        &self,
        request: &Request,
        path: &str,
        is_eligible: impl Fn(&Chain) -> bool,
    ) -> Option<(usize, Variables)> {
        self.find_waiving(request, path, is_eligible, |_, _| false)
    }

    /// Like `find`, but skips the predicates for which `is_waived` is true.
    pub(super) fn find_waiving(
        &self,
        request: &Request,
        path: &str,
        is_eligible: impl Fn(&Chain) -> bool,
        is_waived: impl Fn(usize, &Predicate) -> bool,
    ) -> Option<(usize, Variables)> {
        let path = &*without_blank_segments(path);
        let matched = |number: usize| {
            let (mut predicates, mut variables) =
                (self.predicates[number].iter(), Variables::default());
            let is_match = is_eligible(&self.chains[number])
                && predicates
                    .all(|it| is_waived(number, it) || it.holds(request, path, &mut variables));
            is_match.then_some((number, variables))
        };
        let by_host = Some(&self.by_host).filter(|hosts| !hosts.is_empty());
        let for_host = by_host.and_then(|hosts| hosts.get(&host_key(request.host())));
        let mut first: Option<(usize, Variables)> = None;
        for index in for_host.into_iter().chain([&self.any_host]) {
            index.any(path, false, &mut |numbers| {
                let best = first.as_ref().map_or(usize::MAX, |(number, _)| *number);
                let mut earlier = numbers.iter().copied().take_while(|it| *it < best);
                if let Some(found) = earlier.find_map(matched) {
                    first = Some(found);
                }
                false
            });
        }
        first
    }
}
