//! `RewritePath`.

use breakerbox_config::gateway::filter::rewrite_path::{Piece, RewritePath as Spec};
use breakerbox_config::gateway::{Predicate, Route, Segment, has_dot_segment};

use super::chain::{Context, Edit, Edited};
use crate::exchange::path::{join, respell};
use crate::exchange::{Failure, Request};

pub(super) struct RewritePath {
    spec: Spec,
    /// The most leading segments that one of the route's `Path` patterns spells out.
    literal_segments: usize,
}

impl RewritePath {
    pub(super) fn new(spec: &Spec, route: &Route) -> Self {
        let is_literal = |it: &&Segment| matches!(it, Segment::Literal(text) if !text.is_empty());
        let patterns = route
            .predicates
            .iter()
            .filter_map(Predicate::paths)
            .flatten();
        let counts = patterns.map(|it| it.segments.iter().take_while(is_literal).count());
        Self {
            spec: spec.clone(),
            literal_segments: counts.max().unwrap_or(0),
        }
    }
}

impl Edit for RewritePath {
    fn request(&self, request: &mut Request, _: &Context<'_>) -> Edited {
        let Spec {
            regex, replacement, ..
        } = &self.spec;
        let path = respell(request.path(), self.literal_segments);
        let (mut rewritten, mut done) = (String::from("/"), 0);
        for groups in regex.captures_iter(&path) {
            let found = groups.get_match().expect("only matches are listed");
            join(&mut rewritten, &path[done..found.start()]);
            for piece in replacement {
                let text = match piece {
                    Piece::Text(text) => text,
                    Piece::Group(number, _) => {
                        groups.get_group(*number).map_or("", |at| &path[at.range()])
                    }
                };
                join(&mut rewritten, text);
            }
            done = found.end();
        }
        join(&mut rewritten, &path[done..]);
        if has_dot_segment(&rewritten) {
            return Err(Failure::unsafe_path());
        }
        request.set_path(&rewritten)?;
        Ok(None)
    }
}
