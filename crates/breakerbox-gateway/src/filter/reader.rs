//! What reading a filter or a predicate can draw on, besides its arguments.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use breakerbox_config::dialect::Dialects;
use breakerbox_config::pipeline::BulkheadConfig;
use breakerbox_config::source::{Node, Value, shorten};
use http::HeaderName;

use super::definition::Filter;
use crate::config::args::{Args, Definition};
use crate::config::regex::Regexes;
use crate::config::spring::{Grammar, Spring};
use crate::config::template::{ForwardPath, PathTemplate, ValueTemplate};
use crate::exchange::forwarded::is_forwarding;

/// One way to write a filter: its name, the arguments of its shortcut form in order, and the
/// function that reads them.
pub(crate) struct Syntax(
    pub(crate) &'static str,
    pub(super) &'static [&'static str],
    pub(super) fn(&Args<'_, '_>, &mut Reader<'_, '_>) -> Option<Filter>,
);

impl Syntax {
    pub(crate) fn read(
        &self,
        written: &Definition<'_>,
        reader: &mut Reader<'_, '_>,
    ) -> Option<Filter> {
        let Self(name, shortcut, read) = self;
        let mut filter = written.read(shortcut, |args| read(args, reader))?;
        filter.name = name;
        Some(filter)
    }
}

pub(crate) struct Reader<'r, 'a> {
    /// That of the list being read, which for a default filter need not be the route's.
    pub(crate) grammar: Grammar,
    pub(crate) spring: &'r Spring<'a>,
    pub(crate) dialects: &'r mut Dialects<'a>,
    pub(crate) regexes: &'r Regexes,
    /// `breakerbox.key-resolvers`, by relaxed name. One that has an error is `None`.
    pub(crate) key_resolvers: BTreeMap<String, Option<super::request_rate_limiter::Key>>,
    pub(crate) trusts_proxies: bool,
    /// Spring's settings for Redis, if there is no fleet.
    pub(crate) unused_stores: Vec<Node<'a>>,
    /// For each breaker, the first route that it guards and that route's upstream.
    pub(crate) guarded: HashMap<String, (String, String)>,
    /// The limits of each bulkhead, by its name.
    pub(crate) bulkheads: HashMap<String, BulkheadConfig>,
    pub(crate) route: CurrentRoute,
}

#[derive(Default)]
pub(crate) struct RouteFacts {
    pub(crate) id: String,
    pub(crate) upstream: Option<String>,
    pub(crate) response_timeout: Option<Duration>,
    /// What its predicates capture; `None` if one of them has an error.
    pub(crate) variables: Option<HashSet<String>>,
    pub(crate) forwards: Vec<ForwardPath>,
    /// How many segments its base path has.
    pub(crate) base_segments: usize,
    /// The most leading segments that one of its `Path` patterns spells out.
    pub(crate) literal_segments: usize,
}

/// Notes whether it was looked at. A default filter that does not look is read only once.
#[derive(Default)]
pub(crate) struct CurrentRoute {
    facts: RouteFacts,
    pub(crate) was_used: bool,
}

impl CurrentRoute {
    pub(crate) fn get(&mut self) -> &mut RouteFacts {
        self.was_used = true;
        &mut self.facts
    }
}

impl Reader<'_, '_> {
    /// Reports each of `used` that no predicate of the route captures.
    fn check_variables<'t>(&mut self, node: &Node<'_>, used: impl Iterator<Item = &'t str>) {
        for name in used {
            let RouteFacts { id, variables, .. } = self.route.get();
            if variables.as_ref().is_some_and(|all| !all.contains(name)) {
                let (id, name) = (shorten(id), shorten(name));
                node.error(format!(
                    "route \"{id}\" captures no {{{name}}}; put {{{name}}} in its Path or Host pattern"
                ));
            }
        }
    }

    pub(super) fn path(&mut self, args: &Args<'_, '_>, key: &'static str) -> Option<PathTemplate> {
        let path = args.required(key)?.parse(PathTemplate::parse)?;
        self.check_variables(args.node(), path.variables());
        Some(path)
    }

    /// The argument `value`.
    pub(super) fn value(&mut self, args: &Args<'_, '_>) -> Option<ValueTemplate> {
        self.template(args.required("value")?, args.node())
    }

    /// A value that `filter` sends.
    pub(super) fn template(
        &mut self,
        value: Value<'_>,
        filter: &Node<'_>,
    ) -> Option<ValueTemplate> {
        let value = value.secret();
        if value.text().starts_with("#{") {
            value.warn("is Java code, which is sent as it is written; put the value itself here");
        }
        let template = value.parse(ValueTemplate::parse)?;
        self.check_variables(filter, template.variables());
        Some(template)
    }

    /// Notes that the route forwards to `path`, and what the `effect` is if nothing serves it.
    pub(crate) fn note_forward(&mut self, path: &PathTemplate, node: &Node<'_>, effect: &str) {
        self.check_variables(node, path.variables());
        let if_unserved = node.unreported_warning(&format!(
            "nothing serves forward:{}, so {effect}; \
             add a route for that path, or a reply under breakerbox.fallbacks",
            shorten(&path.to_string())
        ));
        let path = path.clone();
        self.route
            .get()
            .forwards
            .push(ForwardPath { path, if_unserved });
    }

    /// Warns if `node` relies on a header that never gets that far.
    pub(crate) fn check_arrives(&self, header: &HeaderName, node: &Node<'_>) {
        if !self.trusts_proxies && is_forwarding(header) {
            node.warn(format!(
                "{} is removed from every request before any predicate or filter sees it; \
                 list the proxies that send it under breakerbox.trusted-proxies",
                shorten(header.as_str())
            ));
        }
    }
}
