//! Routes from every prefix, with their default filters, in match order.

use std::collections::HashSet;

use breakerbox_config::source::scalar::{boolean, whole};
use breakerbox_config::source::{Node, shorten};

use super::filters::{FilterList, interleave};
use super::locator::{self, Restrictions};
use super::misplaced;
use super::route::{Outline, Route, Target};
use super::targets::{ServiceAddresses, target};
use crate::config::base_path::BasePath;
use crate::config::definition::within_limit;
use crate::config::keys::Grammar;
use crate::config::upstream::{body_idle_timeout, response_timeout};
use crate::config::web::timeout;
use crate::config::{Cors, Timeouts};
use crate::filter::reader::{Reader, RouteFacts};
use crate::filter::{FilterOrigin, arrange};
use crate::predicate::{self, Predicate};

const MAX_ROUTES: usize = 10_000;

/// A route as the files list it, valid or not.
struct ListedRoute<'a> {
    outline: Outline,
    /// This is `None` if the route has an error.
    route: Option<Route>,
    node: Node<'a>,
    order: i32,
}

pub(super) struct RouteReader<'r, 'a> {
    reader: &'r mut Reader<'a>,
    services: &'r ServiceAddresses,
    /// The default timeouts, indexed by grammar.
    timeouts: [Timeouts; 3],
    ignored_filters: HashSet<String>,
    /// breakerbox's list and Spring's. Both apply to every route, since either may restrict access.
    default_filters: [FilterList<'a>; 2],
}

impl<'r, 'a> RouteReader<'r, 'a> {
    pub(super) fn new(
        reader: &'r mut Reader<'a>,
        services: &'r ServiceAddresses,
        timeouts: [Timeouts; 3],
    ) -> Self {
        let keys = reader.keys;
        let ignored = keys.own.get("ignore-filters").list();
        let ignored = (ignored.iter().map(|name| name.text().to_ascii_lowercase())).collect();
        let list = |node, origin, grammar| FilterList::new(node, origin, grammar, &ignored);
        let (own, springs) = (
            keys.own.get("default-filters"),
            keys.spring("default-filters"),
        );
        Self {
            default_filters: [
                list(&own, FilterOrigin::OwnDefaults, Grammar::Own),
                list(&springs, FilterOrigin::SpringDefaults, Grammar::WebFlux),
            ],
            timeouts,
            ignored_filters: ignored,
            reader,
            services,
        }
    }

    pub(super) fn read(mut self) -> (Vec<Outline>, Vec<Option<Route>>) {
        let keys = self.reader.keys;
        let mut lists = Vec::new();
        let mut newer_ids = HashSet::new();
        for (grammar, prefix) in &keys.prefixes {
            let list = prefix.get("routes");
            let mut routes = self.routes(&list, *grammar);
            // A file for two Spring releases has its routes under both prefixes.
            routes.retain(|route| !newer_ids.contains(&route.outline.id));
            newer_ids.extend(routes.iter().map(|route| route.outline.id.clone()));
            lists.push((list.place(), routes));
        }
        let list = keys.own.get("routes");
        lists.push((list.place(), self.routes(&list, Grammar::Own)));

        lists.sort_by_key(|(place, _)| *place);
        let mut routes: Vec<_> = lists.into_iter().flat_map(|(_, routes)| routes).collect();
        let locator = &keys.without_ignored(&keys.spring("discovery.locator"));
        let source = locator::routes(locator, self.services.names());
        if let Some(source) = &source {
            let located = self.routes(&source.root().get("routes"), Grammar::WebFlux);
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
        let valid = routes.iter_mut().flat_map(|it| &mut it.route);
        predicate::assign_weight_ranges(valid.flat_map(|route| &mut route.predicates));
        let mut ids = HashSet::new();
        for route in routes.iter().filter(|route| !ids.insert(&route.outline.id)) {
            route.node.warn(format!(
                "another route has the id \"{}\", so logs and metrics cannot tell them apart; \
                 rename one",
                shorten(&route.outline.id)
            ));
        }
        routes.into_iter().map(|it| (it.outline, it.route)).unzip()
    }

    fn routes<'n>(&mut self, list: &Node<'n>, grammar: Grammar) -> Vec<ListedRoute<'n>> {
        let mut items = within_limit(list, list.items(), MAX_ROUTES, "routes");
        items.retain(|item| item.get("enabled").parse(boolean) != Some(false));
        let regexes = &self.reader.keys.regexes;
        // Once the patterns are over their memory limit, every later route would repeat the same error.
        let items = items.into_iter().take_while(|_| !regexes.is_over_budget());
        items.map(|item| self.route(item, grammar)).collect()
    }

    fn route<'n>(&mut self, node: Node<'n>, grammar: Grammar) -> ListedRoute<'n> {
        let keys = self.reader.keys;
        let errors_before = node.error_count();
        let id = node.get("id");
        let id = match id.value() {
            Some(id) => Some(id.text().to_owned()),
            // Keep the id as written, so that a route whose id has an unset placeholder can be recognised.
            None => id
                .unresolved_texts()
                .last()
                .filter(|_| node.error_count() > errors_before)
                .map(str::to_owned),
        };
        let uri = node.get("uri");
        let target = uri.value().and_then(|uri| target(&uri, self.services));
        if target.is_none() && node.error_count() == errors_before {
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
        // The base path applies only to the routes under Spring's prefixes.
        let base = match grammar {
            Grammar::Own => &BasePath::default(),
            Grammar::WebFlux | Grammar::Mvc => &keys.base_path,
        };
        let predicates = predicate::read(&conditions, base, self.reader);
        let metadata = node.get("metadata");
        let cors = Cors::read(&metadata.get("cors"), grammar, &keys.regexes);
        let timeouts = self.metadata(&metadata, grammar);

        *self.reader.route.get_mut() = RouteFacts {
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
                .then(|| predicate::variables(&predicates).map(Into::into).collect()),
            forwards: Vec::new(),
            base_segments: base.segments(),
            literal_segments: predicate::literal_segments(&predicates),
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
        let filters = interleave(lists, self.reader).map(|it| arrange(it, self.reader));

        // Spring ignores unknown keys, but a route with a misspelt `predicates` would match every request.
        node.reject_unknown_keys();

        let is_valid = node.error_count() == errors_before;
        let parts = target.zip(filters).filter(|_| is_valid);
        let paths = predicates.iter().filter_map(Predicate::paths);
        ListedRoute {
            outline: Outline {
                id: id.clone(),
                paths: paths.map(Vec::from).collect(),
                forwards: std::mem::take(&mut self.reader.route.get_mut().forwards),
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

    fn metadata(&self, node: &Node<'_>, grammar: Grammar) -> Timeouts {
        let mut timeouts = self.timeouts[grammar as usize];
        if let Some(response) = node.get("response-timeout").duration(response_timeout) {
            (timeouts.response, timeouts.response_is_default) = (response, false);
        }
        let connect = node.get("connect-timeout").duration(timeout);
        timeouts.connect = connect.unwrap_or(timeouts.connect);
        let body_idle = node.get("body-idle-timeout").duration(body_idle_timeout);
        timeouts.body_idle = body_idle.or(timeouts.body_idle);
        match grammar {
            Grammar::Own => node.reject_unknown_keys(),
            // In Spring, applications may put any other key in a route's metadata.
            _ => misplaced::report_in_metadata(node, self.reader.keys),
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
