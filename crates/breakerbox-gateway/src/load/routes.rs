//! Routes from every prefix, with their default filters, in match order.

use std::collections::HashSet;

use breakerbox_config::source::scalar::{boolean, or_off, whole};
use breakerbox_config::source::{Node, Source, shorten};

use super::filters::{FilterList, interleave};
use super::locator::Restrictions;
use super::server::response_timeout;
use super::targets::{Services, target};
use super::unsupported::Unsupported;
use super::{Outline, Route, Target, misplaced, predicates};
use crate::config::args::within_limit;
use crate::config::base_path::BasePath;
use crate::config::spring::Grammar;
use crate::config::web::timeout;
use crate::config::{Cors, Predicate, Timeouts};
use crate::filter::reader::{Reader, RouteFacts};
use crate::filter::{FilterOrigin, arrange};

const MAX_ROUTES: usize = 10_000;

/// A route as the files list it, valid or not.
pub(super) struct ListedRoute<'a> {
    pub(super) outline: Outline,
    /// This is `None` if the route has an error.
    pub(super) route: Option<Route>,
    node: Node<'a>,
    order: i32,
}

pub(super) struct RouteReader<'r, 'a> {
    reader: Reader<'r, 'a>,
    services: &'r Services,
    unsupported: &'r Unsupported,
    ignored_filters: HashSet<String>,
    /// The base path applies only to the routes under Spring's prefixes.
    base_path: &'r BasePath,
    /// breakerbox's list and Spring's. Both apply to every route, since either may restrict access.
    default_filters: [FilterList<'a>; 2],
}

impl<'r, 'a> RouteReader<'r, 'a> {
    pub(super) fn new(
        own: &Node<'a>,
        reader: Reader<'r, 'a>,
        services: &'r Services,
        base_path: &'r BasePath,
        unsupported: &'r Unsupported,
    ) -> Self {
        let ignored = own.get("ignore-filters").list();
        let ignored_filters =
            (ignored.iter().map(|name| name.text().to_ascii_lowercase())).collect();
        let lists = [
            (
                own.get("default-filters"),
                FilterOrigin::OwnDefaults,
                Grammar::Own,
            ),
            (
                reader.spring.setting("default-filters"),
                FilterOrigin::SpringDefaults,
                Grammar::WebFlux,
            ),
        ];
        Self {
            default_filters: lists.map(|(list, origin, grammar)| {
                FilterList::new(&list, origin, grammar, &ignored_filters)
            }),
            base_path,
            reader,
            services,
            unsupported,
            ignored_filters,
        }
    }

    pub(super) fn read(
        mut self,
        own: &Node<'a>,
        located: Option<(&'a Source, &Node<'a>)>,
        timeouts: impl Fn(Grammar) -> Timeouts,
    ) -> Vec<ListedRoute<'a>> {
        let mut lists = Vec::new();
        let mut newer_ids = HashSet::new();
        for (grammar, prefix) in &self.reader.spring.prefixes {
            let list = prefix.get("routes");
            let mut routes = self.routes(&list, *grammar, &timeouts);
            // A file for two Spring releases has its routes under both prefixes.
            routes.retain(|route| !newer_ids.contains(&route.outline.id));
            newer_ids.extend(routes.iter().map(|route| route.outline.id.clone()));
            lists.push((list.place(), routes));
        }
        let list = own.get("routes");
        lists.push((list.place(), self.routes(&list, Grammar::Own, &timeouts)));

        lists.sort_by_key(|(place, _)| *place);
        let mut routes: Vec<_> = lists.into_iter().flat_map(|(_, routes)| routes).collect();
        if let Some((source, locator)) = located {
            let located = self.routes(&source.root().get("routes"), Grammar::WebFlux, &timeouts);
            for problem in source.problems() {
                locator.warn(format!(
                    "a generated route has this {}: {}",
                    problem.severity, problem.message
                ));
            }
            let written = routes.iter().flat_map(|it| &it.route);
            let restrictions = Restrictions::of(written, self.services);
            let is_safe = |route: &Route| restrictions.are_kept_by(route, locator);
            let located = located
                .into_iter()
                .filter(|it| it.route.as_ref().is_some_and(is_safe));
            routes.extend(located);
        }
        routes.sort_by_key(|route| route.order);
        predicates::assign_weight_ranges(routes.iter_mut().filter_map(|it| it.route.as_mut()));
        let mut ids = HashSet::new();
        for route in routes.iter().filter(|route| !ids.insert(&route.outline.id)) {
            route.node.warn(format!(
                "another route has the id \"{}\", so logs and metrics cannot tell them apart; \
                 rename one",
                shorten(&route.outline.id)
            ));
        }
        routes
    }

    fn routes(
        &mut self,
        list: &Node<'a>,
        grammar: Grammar,
        timeouts: impl Fn(Grammar) -> Timeouts,
    ) -> Vec<ListedRoute<'a>> {
        let mut items = within_limit(list, list.items(), MAX_ROUTES, "routes");
        items.retain(|item| item.get("enabled").parse(boolean) != Some(false));
        let regexes = self.reader.regexes;
        // Once the patterns are over their memory limit, every later route would repeat the same error.
        let items = items.into_iter().take_while(|_| !regexes.is_over_budget());
        items
            .map(|item| self.route(item, grammar, timeouts(grammar)))
            .collect()
    }

    fn route(&mut self, node: Node<'a>, grammar: Grammar, timeouts: Timeouts) -> ListedRoute<'a> {
        let errors_before = node.source().error_count();
        let id = node.get("id");
        let id = match id.value() {
            Some(id) => Some(id.text().to_owned()),
            // Keep the id as written, so that a route whose id has an unset placeholder can be recognised.
            None => id
                .unresolved_texts()
                .last()
                .filter(|_| node.source().error_count() > errors_before)
                .map(str::to_owned),
        };
        let uri = node.get("uri");
        let target = uri.value().and_then(|uri| target(&uri, self.services));
        if target.is_none() && node.source().error_count() == errors_before {
            node.error("has no uri; add one, such as http://127.0.0.1:9001 or lb://NAME");
        }
        let conditions = node.get("predicates");
        if grammar != Grammar::Own && !conditions.is_set() {
            node.warn(
                "has no predicates, so it matches every request; \
                 add some, or Path=/** if that is meant",
            );
        }
        let id = id.unwrap_or_else(|| default_id(&uri, &conditions));
        let order = node.get("order").parse(whole(i32::MIN, i32::MAX));
        let base = match grammar {
            Grammar::Own => &BasePath::default(),
            Grammar::WebFlux | Grammar::Mvc => self.base_path,
        };
        let predicates = predicates::read(&conditions, base, &self.reader);
        let metadata = node.get("metadata");
        let cors = Cors::read(&metadata.get("cors"), grammar, self.reader.regexes);
        let timeouts = self.metadata(&metadata, grammar, timeouts);

        *self.reader.route.get() = RouteFacts {
            id: id.clone(),
            upstream: match &target {
                Some(Target::Address(address)) => {
                    Some(format!("{}:{}", address.host, address.port))
                }
                Some(Target::Service(name)) => Some(name.clone()),
                _ => None,
            },
            response_timeout: timeouts.response,
            variables: (predicates.len() >= conditions.items().len())
                .then(|| predicates::variables(&predicates).map(Into::into).collect()),
            forwards: Vec::new(),
            base_segments: base.segments(),
            literal_segments: predicates::literal_segments(&predicates),
        };
        if let Some(Target::Forward(path)) = &target {
            (self.reader).note_forward(path, &uri, "the route answers 404");
        }
        let own_filters = FilterList::new(
            &node.get("filters"),
            FilterOrigin::Route,
            grammar,
            &self.ignored_filters,
        );
        let [ours, springs] = &self.default_filters;
        let lists = [ours, springs, &own_filters];
        let left_out = lists.iter().flat_map(|it| it.left_out.clone()).collect();
        let filters = interleave(lists, &mut self.reader).map(|it| arrange(it, &self.reader));

        // Spring ignores unknown keys, but a route with a misspelt `predicates` would match every request.
        node.reject_unknown_keys();

        let is_valid = node.source().error_count() == errors_before;
        let parts = target.zip(filters).filter(|_| is_valid);
        let paths = predicates.iter().filter_map(Predicate::paths);
        ListedRoute {
            outline: Outline {
                id: id.clone(),
                paths: paths.map(Vec::from).collect(),
                forwards: std::mem::take(&mut self.reader.route.get().forwards),
            },
            route: parts.map(|(target, filters)| Route {
                id,
                target,
                predicates,
                filters,
                left_out,
                cors,
                timeouts,
                introduces_clients: grammar == Grammar::Own,
            }),
            node,
            order: order.unwrap_or(0),
        }
    }

    fn metadata(&self, node: &Node<'_>, grammar: Grammar, mut timeouts: Timeouts) -> Timeouts {
        if let Some(response) = node.get("response-timeout").parse(response_timeout) {
            (timeouts.response, timeouts.response_is_default) = (response, false);
        }
        node.update("connect-timeout", &mut timeouts.connect, timeout);
        node.update(
            "body-idle-timeout",
            &mut timeouts.body_idle,
            or_off(timeout),
        );
        match grammar {
            Grammar::Own => node.reject_unknown_keys(),
            // In Spring, applications may put any other key in a route's metadata.
            _ => misplaced::report_in_metadata(node, self.unsupported),
        }
        timeouts
    }
}

/// Hashes the route's uri and predicates, so that the route keeps its breaker and rate limits when
/// other routes are inserted. The id is part of a fleet's keys, so the hash (FNV-1a) must never
/// change.
fn default_id(uri: &Node<'_>, predicates: &Node<'_>) -> String {
    let texts = uri.unresolved_texts().chain(predicates.unresolved_texts());
    let bytes = texts.flat_map(|text| text.bytes().chain([0]));
    let digest = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |digest, byte| {
        (digest ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    format!("route-{:012x}", (digest ^ digest >> 48) & 0xffff_ffff_ffff)
}
