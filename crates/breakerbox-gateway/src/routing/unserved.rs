//! Finds the `forward:` paths that nothing serves.

use std::collections::HashMap;

use breakerbox_config::Problem;

use super::index::PathIndex;
use crate::config::PathPattern;
use crate::filter::Variables;
use crate::load::GatewayConfig;
use crate::predicate::patterns::{path_matches, segment_matches};

/// Returns a warning for each unserved path. Only paths are compared, since other predicates depend
/// on the request.
pub(crate) fn unserved_forwards(config: &GatewayConfig) -> Vec<Problem> {
    let routes = (config.outlines.iter()).map(|it| it.paths.iter().map(Vec::as_slice).collect());
    let fixed = (config.fallbacks.iter()).map(|it| vec![std::slice::from_ref(&it.path)]);
    let servers: Vec<Vec<&[PathPattern]>> = routes.chain(fixed).collect();
    let mut index = PathIndex::default();
    for (number, patterns) in servers.iter().enumerate() {
        index.insert(patterns.first().copied(), number);
    }
    // A route cannot forward to itself, but of two matches at least one is another route.
    let two_servers = |template: &str| {
        let (path, is_prefix) = match template.split_once('{') {
            Some((fixed, _)) => (fixed.rsplit_once('/').map_or("", |(whole, _)| whole), true),
            None => (template, false),
        };
        let is_match = |pattern: &PathPattern| match is_prefix {
            true => (pattern.segments.iter().zip(path.split('/').skip(1)))
                .all(|(it, text)| segment_matches(it, text, &mut Variables::default())),
            false => path_matches(pattern, path, &mut Variables::default()),
        };
        let mut found = Vec::new();
        index.any(path, is_prefix, &mut |numbers| {
            numbers.iter().any(|number| {
                if !found.contains(number)
                    && servers[*number].iter().all(|it| it.iter().any(is_match))
                {
                    found.push(*number);
                }
                found.len() == 2
            })
        });
        found
    };
    let (mut known, mut warnings) = (HashMap::new(), Vec::new());
    for (asking, route) in config.outlines.iter().enumerate() {
        for forward in &route.forwards {
            let found =
                (known.entry(forward.path.to_string())).or_insert_with_key(|it| two_servers(it));
            if found.iter().all(|number| *number == asking) {
                warnings.push(forward.if_unserved.clone());
            }
        }
    }
    // A default filter's warning is the same on every route.
    warnings.sort_by(|a, b| (&a.file, a.line, &a.message).cmp(&(&b.file, b.line, &b.message)));
    warnings.dedup();
    warnings
}
