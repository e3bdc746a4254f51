//! Finds the routes that may match a path, without trying every route.

use std::collections::BTreeMap;

use crate::config::{PathPattern, PathSegment};
use crate::exchange::path::segment_value;

/// Deeper segments are not indexed, which bounds the recursion.
const MAX_DEPTH: usize = 16;

/// A tree of the patterns' segments.
#[derive(Default)]
pub(super) struct PathIndex {
    /// The routes whose pattern ends here, in match order.
    numbers: Vec<usize>,
    by_literal: BTreeMap<String, PathIndex>,
    /// The subtree for segments with a wildcard or a variable.
    by_wildcard: Option<Box<PathIndex>>,
}

impl PathIndex {
    /// A route without patterns is a candidate for every path.
    pub(super) fn insert(&mut self, patterns: Option<&[PathPattern]>, number: usize) {
        let Some(patterns) = patterns else {
            return self.numbers.push(number);
        };
        for pattern in patterns {
            let segments = pattern.segments.iter().take(MAX_DEPTH);
            let node = segments.fold(&mut *self, |node, segment| match segment {
                PathSegment::Literal(text) => node.by_literal.entry(text.clone()).or_default(),
                _ => node.by_wildcard.get_or_insert_default(),
            });
            node.numbers.push(number);
        }
    }

    /// Calls `visit` with lists of the routes that may match `path`, until `visit` returns true. If
    /// `is_prefix`, the lists include the routes for every path that starts with `path`.
    pub(super) fn any(
        &self,
        path: &str,
        is_prefix: bool,
        visit: &mut impl FnMut(&[usize]) -> bool,
    ) -> bool {
        if !self.numbers.is_empty() && visit(&self.numbers) {
            return true;
        }
        let wildcard = self.by_wildcard.as_deref();
        let Some(path) = path.strip_prefix('/') else {
            let mut children = self.by_literal.values().chain(wildcard);
            return is_prefix && children.any(|child| child.any("", true, visit));
        };
        let end = path.bytes().position(|byte| byte == b'/');
        let (segment, rest) = path.split_at(end.unwrap_or(path.len()));
        let literals = Some(&self.by_literal).filter(|literals| !literals.is_empty());
        let literal = literals.and_then(|literals| literals.get(&*segment_value(segment)));
        (literal.into_iter().chain(wildcard)).any(|child| child.any(rest, is_prefix, visit))
    }
}
