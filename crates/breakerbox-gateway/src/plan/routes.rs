//! Finding the first route that matches, without trying them all.

use std::collections::HashMap;
use std::ops::Index;

use breakerbox_config::gateway::{HostPattern, Predicate, Variables, segment_value};

use super::Route;
use crate::request::Request;
use crate::request::path::without_blank_segments;

/// The routes in match order, indexed by the host and the leading path segments that they spell out.
pub(crate) struct Routes {
    routes: Vec<Route>,
    any_host: Node,
    /// By the host's name in lower case, without a port.
    by_host: HashMap<String, Node>,
}

#[derive(Default)]
struct Node {
    /// The routes whose literal prefix ends here, in match order.
    places: Vec<usize>,
    children: HashMap<String, Node>,
}

impl Node {
    fn add(&mut self, route: &Route, place: usize) {
        let Some(patterns) = route.config.path_patterns() else {
            return self.places.push(place);
        };
        for pattern in patterns {
            let prefix = pattern.literal_prefix();
            let node = prefix.fold(&mut *self, |node, segment| {
                node.children.entry(segment.to_owned()).or_default()
            });
            node.places.push(place);
        }
    }

    /// This node and those below it that `path` leads through.
    fn along<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Self> {
        let mut segments = path.split('/').skip(1);
        std::iter::successors(Some(self), move |node| {
            let children = Some(&node.children).filter(|children| !children.is_empty())?;
            children.get(&*segment_value(segments.next()?))
        })
    }
}

fn host_key(host: &str) -> String {
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| !port.ends_with(']'))
        .map_or(host, |(name, _)| name);
    name.to_ascii_lowercase()
}

/// The hosts of which a matching request has one, if the route spells them all out.
fn literal_hosts(route: &Route) -> Option<Vec<&str>> {
    route
        .config
        .predicates
        .iter()
        .find_map(|predicate| match predicate {
            Predicate::Host(patterns) => patterns.iter().map(HostPattern::literal).collect(),
            _ => None,
        })
}

impl Routes {
    pub(super) fn new(routes: Vec<Route>) -> Self {
        let (mut any_host, mut by_host) = (Node::default(), HashMap::<_, Node>::new());
        for (place, route) in routes.iter().enumerate() {
            match literal_hosts(route) {
                Some(hosts) => hosts
                    .into_iter()
                    .for_each(|host| by_host.entry(host_key(host)).or_default().add(route, place)),
                None => any_host.add(route, place),
            }
        }
        Self {
            routes,
            any_host,
            by_host,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.routes.len()
    }

    /// The place of the first eligible route that would match if the request were for `path`.
    pub(crate) fn find(
        &self,
        request: &Request,
        path: &str,
        variables: &mut Variables,
        is_eligible: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let path = &*without_blank_segments(path);
        let head = request.head_for(path);
        let for_host = if self.by_host.is_empty() {
            None
        } else {
            self.by_host.get(&host_key(request.host()))
        };
        let mut first = None;
        for node in for_host
            .into_iter()
            .chain([&self.any_host])
            .flat_map(|root| root.along(path))
        {
            let mut captured = Variables::new();
            let mut earlier = node
                .places
                .iter()
                .take_while(|place| first.is_none_or(|first| **place < first));
            if let Some(place) = earlier.find(|place| {
                is_eligible(**place) && self[**place].config.matches(&head, &mut captured)
            }) {
                (first, *variables) = (Some(*place), captured);
            }
        }
        first
    }
}

impl Index<usize> for Routes {
    type Output = Route;

    fn index(&self, place: usize) -> &Route {
        &self.routes[place]
    }
}
