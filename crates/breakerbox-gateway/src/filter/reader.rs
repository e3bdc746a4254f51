//! The context in which filters and predicates are read.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use breakerbox_config::BreakerConfig;
use breakerbox_config::dialect::{Dialects, check_name};
use breakerbox_config::pipeline::BulkheadConfig;
use breakerbox_config::source::{Node, Value, shorten};
use http::HeaderName;

use super::configured::Filter;
use crate::config::TrustedProxies;
use crate::config::definition::Definition;
use crate::config::keys::{GatewayKeys, Grammar};
use crate::config::limit_key::{LimitKey, key_resolvers};
use crate::config::template::{
    ForwardPath, PathTemplate, TemplatePart, ValueTemplate, variable_names,
};
use crate::exchange::forwarded::is_forwarding;

/// One way to write a filter: its name, the arguments of its shortcut form in order, and the
/// function that reads them.
pub(crate) struct Syntax(
    pub(crate) &'static str,
    pub(super) &'static [&'static str],
    pub(super) fn(&Definition<'_>, &mut Reader<'_>) -> Option<Filter>,
);

impl Syntax {
    pub(crate) fn read(&self, written: &Definition<'_>, reader: &mut Reader<'_>) -> Option<Filter> {
        let Self(name, shortcut, read) = self;
        let read = || written.read(shortcut, |args| read(args, reader));
        let mut filter = written.node.unless_errors(read)??;
        filter.name = name;
        Some(filter)
    }
}

pub(crate) struct Reader<'a> {
    /// The grammar of the list being read. For default filters, it may differ from the route's.
    pub(crate) grammar: Grammar,
    pub(crate) keys: &'a GatewayKeys<'a>,
    pub(crate) dialects: Dialects<'a>,
    /// `breakerbox.key-resolvers`, by relaxed name. A resolver that has an error is `None`.
    pub(crate) key_resolvers: BTreeMap<String, Option<LimitKey>>,
    pub(crate) trusts_proxies: bool,
    /// Spring's settings for Redis, if there is no fleet.
    pub(crate) unused_stores: Vec<Node<'a>>,
    /// For each breaker, the first route that it guards and that route's upstream.
    pub(crate) guarded: HashMap<String, (String, String)>,
    /// The limits of each bulkhead, by its name.
    pub(crate) bulkheads: HashMap<String, BulkheadConfig>,
    pub(crate) route: CurrentRoute,
}

/// What a filter may know of the route that is being read.
#[derive(Default)]
pub(crate) struct RouteFacts {
    pub(crate) id: String,
    pub(crate) upstream: Option<String>,
    pub(crate) response_timeout: Option<Duration>,
    /// The variables that the route's predicates capture, or `None` if a predicate has an error.
    pub(crate) variables: Option<HashSet<String>>,
    pub(crate) forwards: Vec<ForwardPath>,
    /// The number of segments in the route's base path.
    pub(crate) base_segments: usize,
    /// The largest number of leading literal segments in any of the route's `Path` patterns.
    pub(crate) literal_segments: usize,
}

/// The route being read. It records any access, so that a default filter that does not depend on
/// the route is read only once.
#[derive(Default)]
pub(crate) struct CurrentRoute {
    facts: RouteFacts,
    pub(crate) was_used: Cell<bool>,
}

impl CurrentRoute {
    pub(crate) fn get(&self) -> &RouteFacts {
        self.was_used.set(true);
        &self.facts
    }

    pub(crate) fn get_mut(&mut self) -> &mut RouteFacts {
        self.was_used.set(true);
        &mut self.facts
    }
}

impl<'a> Reader<'a> {
    pub(crate) fn new(
        keys: &'a GatewayKeys<'a>,
        proxies: &TrustedProxies,
        has_fleet: bool,
    ) -> Self {
        let stores = ["spring.data.redis", "spring.redis"].map(|key| keys.root.get(key));
        Self {
            grammar: Grammar::Own,
            keys,
            dialects: Dialects::read(keys.root.source()),
            key_resolvers: key_resolvers(&keys.own.get("key-resolvers")),
            trusts_proxies: !proxies.networks.is_empty() || proxies.pattern.is_some(),
            unused_stores: Vec::from_iter(
                stores.into_iter().filter(|it| it.is_set() && !has_fleet),
            ),
            guarded: HashMap::new(),
            bulkheads: HashMap::new(),
            route: CurrentRoute::default(),
        }
    }

    /// Declares the breaker that `filter` names, unless the files or an earlier filter have declared it.
    pub(super) fn declare_breaker(
        &mut self,
        name: &str,
        filter: &Node<'_>,
        settings: impl FnOnce(&Dialects<'_>) -> BreakerConfig,
    ) {
        if !self.dialects.breakers.contains_key(name) {
            check_name(name, filter);
            let breaker = settings(&self.dialects);
            self.dialects.breakers.insert(name.to_owned(), breaker);
        }
    }

    /// Reports each variable in `template` that no predicate of the route captures.
    fn check_variables(&self, node: &Node<'_>, template: &[TemplatePart]) {
        for name in variable_names(template) {
            let RouteFacts { id, variables, .. } = self.route.get();
            if variables.as_ref().is_some_and(|all| !all.contains(name)) {
                let (id, name) = (shorten(id), shorten(name));
                node.error(format!(
                    "route \"{id}\" captures no {{{name}}}; put {{{name}}} in its Path or Host pattern"
                ));
            }
        }
    }

    pub(super) fn path(&self, args: &Definition<'_>, key: &'static str) -> Option<PathTemplate> {
        let path = args.required(key)?.parse(PathTemplate::parse)?;
        self.check_variables(&args.node, &path.parts);
        Some(path)
    }

    /// Reads the argument `value`.
    pub(super) fn value(&self, args: &Definition<'_>) -> Option<ValueTemplate> {
        self.template(args.required("value")?, &args.node)
    }

    /// Parses a value that `filter` sends, and checks the value's variables.
    pub(super) fn template(&self, value: Value<'_>, filter: &Node<'_>) -> Option<ValueTemplate> {
        let value = value.secret();
        if value.text().starts_with("#{") {
            value.warn("is Java code, which is sent as it is written; put the value itself here");
        }
        let template = value.parse(ValueTemplate::parse)?;
        self.check_variables(filter, &template.parts);
        Some(template)
    }

    /// Notes that the route forwards to `path`, and what the `effect` is if nothing serves it.
    pub(crate) fn note_forward(&mut self, path: &PathTemplate, node: &Node<'_>, effect: &str) {
        self.check_variables(node, &path.parts);
        let if_unserved = node.unreported_warning(&format!(
            "nothing serves forward:{}, so {effect}; \
             add a route for that path, or a reply under breakerbox.fallbacks",
            shorten(&path.to_string())
        ));
        let path = path.clone();
        self.route
            .get_mut()
            .forwards
            .push(ForwardPath { path, if_unserved });
    }

    /// Warns if `node` relies on a forwarding header that the gateway always removes.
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
