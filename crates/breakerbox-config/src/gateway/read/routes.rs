//! Routes from every prefix, with their default filters, in match order.

use std::collections::HashSet;

use super::args::{Definition, definitions};
use super::filters::{Kind, Reader, kind_of};
use super::policy_filters::{KeyResolvers, RouteContext};
use super::predicates;
use super::server::{DefaultTimeouts, Timeouts, connect_timeout, response_timeout};
use super::spring::{Grammar, Spring};
use super::targets::{Services, target};
use crate::Severity;
use crate::dialect::Dialects;
use crate::gateway::{Filter, Predicate, Route, Target};
use crate::source::scalar::{boolean, whole};
use crate::source::{Node, shorten};

const MAX_ROUTES: usize = 10_000;

/// As much of a route as could be read, with the places that its parts came from.
pub(super) struct Draft<'a> {
    pub(super) id: String,
    pub(super) node: Node<'a>,
    order: i32,
    grammar: Grammar,
    pub(super) target: Option<Target>,
    pub(super) predicates: Vec<Predicate>,
    pub(super) filters: Vec<(Filter, Node<'a>)>,
    pub(super) timeouts: Timeouts,
    is_sound: bool,
}

impl Draft<'_> {
    pub(super) fn finish(self) -> Option<Route> {
        Some(Route {
            target: self.target.filter(|_| self.is_sound)?,
            id: self.id,
            predicates: self.predicates,
            filters: self.filters.into_iter().map(|(filter, _)| filter).collect(),
            response_timeout: self.timeouts.response,
            connect_timeout: self.timeouts.connect,
            introduces_clients: self.grammar == Grammar::Own,
        })
    }
}

/// One place in a list of filters. Default filters are read once, as far as they can be.
enum Slot<'a> {
    Ready(Filter, Node<'a>),
    PerRoute(Definition<'a>, &'static Kind),
    /// Still takes its place when default filters are interleaved.
    Ignored,
    Broken,
}

pub(super) struct RouteReader<'r, 'a> {
    own: &'r Node<'a>,
    spring: &'r Spring<'a>,
    services: &'r Services,
    dialects: &'r mut Dialects<'a>,
    resolvers: KeyResolvers,
    ignored_filters: HashSet<String>,
    host_has_port: bool,
}

impl<'r, 'a> RouteReader<'r, 'a> {
    pub(super) fn new(
        own: &'r Node<'a>,
        spring: &'r Spring<'a>,
        services: &'r Services,
        dialects: &'r mut Dialects<'a>,
    ) -> Self {
        let ignored = own.get("ignore-filters").list();
        for name in &ignored {
            name.warn(
                "is left out of every route that has it; make sure that nothing relies on it",
            );
        }
        Self {
            own,
            spring,
            services,
            dialects,
            resolvers: KeyResolvers::read(&own.get("key-resolvers")),
            ignored_filters: ignored
                .iter()
                .map(|name| name.text().to_ascii_lowercase())
                .collect(),
            host_has_port: spring
                .setting("predicate.host.include-port")
                .parse(boolean)
                .unwrap_or(true),
        }
    }

    pub(super) fn read(mut self, timeouts: DefaultTimeouts) -> Vec<Draft<'a>> {
        let mut lists = Vec::new();
        let spring_defaults = self.slots(&self.spring.setting("default-filters"), Grammar::WebFlux);
        let mut newer_ids = HashSet::new();
        for (grammar, prefix) in &self.spring.prefixes {
            let list = prefix.get("routes");
            // The MVC gateway has no default filters.
            let defaults = if *grammar == Grammar::Mvc {
                &[]
            } else {
                &spring_defaults[..]
            };
            let mut routes = self.routes(&list, *grammar, defaults, timeouts.spring);
            // A file for two Spring releases has its routes under both prefixes.
            routes.retain(|route| !newer_ids.contains(&route.id));
            newer_ids.extend(routes.iter().map(|route| route.id.clone()));
            lists.push((list.place(), routes));
        }
        let own_defaults = self.slots(&self.own.get("default-filters"), Grammar::Own);
        let list = self.own.get("routes");
        lists.push((
            list.place(),
            self.routes(&list, Grammar::Own, &own_defaults, timeouts.own),
        ));

        lists.sort_by_key(|(place, _)| *place);
        let mut routes: Vec<_> = lists.into_iter().flat_map(|(_, routes)| routes).collect();
        routes.sort_by_key(|route| route.order);
        routes
    }

    fn routes(
        &mut self,
        list: &Node<'a>,
        grammar: Grammar,
        defaults: &[Slot<'a>],
        timeouts: Timeouts,
    ) -> Vec<Draft<'a>> {
        let mut items = list.items();
        if items.len() > MAX_ROUTES {
            list.error(format!(
                "has more than the limit of {MAX_ROUTES} routes; use fewer"
            ));
            items.truncate(MAX_ROUTES);
        }
        items.retain(|item| item.get("enabled").parse(boolean) != Some(false));
        items
            .into_iter()
            .map(|item| self.route(item, grammar, defaults, timeouts))
            .collect()
    }

    fn route(
        &mut self,
        node: Node<'a>,
        grammar: Grammar,
        defaults: &[Slot<'a>],
        timeouts: Timeouts,
    ) -> Draft<'a> {
        let errors_before = node.source().error_count();
        let id = node.get("id");
        let id = match id.value() {
            Some(id) => Some(id.text().to_owned()),
            // As written, so that a route whose id has an unset placeholder can be recognised.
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
            node.warn("has no predicates, so it matches every request; add some, or Path=/** if that is meant");
        }
        let mut route = Draft {
            id: id.unwrap_or_else(|| default_id(&uri, &conditions)),
            order: node
                .get("order")
                .parse(whole(i32::MIN, i32::MAX))
                .unwrap_or(0),
            target,
            predicates: predicates::read(&conditions, grammar.unknown_keys(), self.host_has_port),
            filters: Vec::new(),
            timeouts: metadata(&node.get("metadata"), grammar, timeouts),
            is_sound: true,
            grammar,
            node,
        };
        let own = self.slots(&route.node.get("filters"), grammar);
        let positions = 0..defaults.len().max(own.len());
        for slot in positions
            .flat_map(|position| [defaults.get(position), own.get(position)])
            .flatten()
        {
            self.add_filter(&mut route, slot, grammar);
        }
        check_variables(&route, conditions.items().len());
        route.node.report_unknown_keys(grammar.unknown_keys());
        route.is_sound &= route.node.source().error_count() == errors_before;
        route
    }

    fn slots(&self, list: &Node<'a>, grammar: Grammar) -> Vec<Slot<'a>> {
        let starts_next = |piece: &str| {
            let name = piece.split('=').next().unwrap_or_default();
            name.starts_with(char::is_uppercase) && name.chars().all(char::is_alphanumeric)
        };
        let is_ignored = |name: &str| self.ignored_filters.contains(&name.to_ascii_lowercase());
        let slot = |definition: Definition<'a>| {
            if is_ignored(&definition.name) {
                return Some(Slot::Ignored);
            }
            let kind = kind_of(&definition)?;
            let filter = match kind.reader {
                Reader::Plain(read) => definition.read(kind.shortcut, read),
                Reader::RateLimiter(read) => definition.read(kind.shortcut, |args| {
                    read(args, &self.resolvers, grammar == Grammar::Own)
                }),
                Reader::PerRoute(_) => return Some(Slot::PerRoute(definition, kind)),
            };
            Some(Slot::Ready(filter?, definition.node))
        };
        let source = list.source();
        let errors_before = source.error_count();
        let definitions = definitions(list, grammar.unknown_keys(), starts_next, is_ignored);
        let unreadable = (source.error_count() > errors_before).then_some(Slot::Broken);
        let slots = definitions
            .into_iter()
            .map(|definition| source.unless_errors(|| slot(definition)));
        slots
            .map(|slot| slot.unwrap_or(Slot::Broken))
            .chain(unreadable)
            .collect()
    }

    fn add_filter(&mut self, route: &mut Draft<'a>, slot: &Slot<'a>, grammar: Grammar) {
        match slot {
            Slot::Ready(filter, node) => route.filters.push((filter.clone(), node.clone())),
            Slot::PerRoute(
                definition,
                Kind {
                    shortcut,
                    reader: Reader::PerRoute(read),
                    ..
                },
            ) => {
                let mut context = RouteContext {
                    id: &route.id,
                    grammar,
                    response_timeout: route.timeouts.response,
                    spring: self.spring,
                    dialects: self.dialects,
                };
                let filter = definition.read(shortcut, |args| read(args, &mut context));
                route.is_sound &= filter.is_some();
                route
                    .filters
                    .extend(filter.map(|filter| (filter, definition.node.clone())));
            }
            Slot::Ignored => {}
            Slot::PerRoute(..) | Slot::Broken => route.is_sound = false,
        }
    }
}

/// A digest of what the route serves, not its place, so that its breaker and buckets stay its own
/// when routes are inserted. It is part of a fleet's keys, so it is FNV-1a and must never change.
fn default_id(uri: &Node<'_>, predicates: &Node<'_>) -> String {
    let texts = uri.unresolved_texts().chain(predicates.unresolved_texts());
    let bytes = texts.flat_map(|text| text.bytes().chain([0]));
    let digest = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |digest, byte| {
        (digest ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    format!("route-{:012x}", (digest ^ digest >> 48) & 0xffff_ffff_ffff)
}

fn metadata(node: &Node<'_>, grammar: Grammar, default: Timeouts) -> Timeouts {
    let timeouts = Timeouts {
        response: node
            .get("response-timeout")
            .parse(response_timeout)
            .unwrap_or(default.response),
        connect: node
            .get("connect-timeout")
            .parse(connect_timeout)
            .unwrap_or(default.connect),
    };
    if grammar == Grammar::Own {
        node.report_unknown_keys(Severity::Error);
    } else if node.get("cors").is_set() {
        // Any other key is the application's own business.
        node.get("cors")
            .warn("not supported: no CORS headers are added; answer CORS upstream");
    }
    timeouts
}

/// Reports each `{variable}` that no predicate of the route captures.
fn check_variables(route: &Draft<'_>, predicates_written: usize) {
    if route.predicates.len() < predicates_written {
        return;
    }
    let mut captured = HashSet::new();
    for predicate in &route.predicates {
        match predicate {
            Predicate::Path(patterns) => {
                captured.extend(patterns.iter().flat_map(|p| p.variables()))
            }
            Predicate::Host(patterns) => {
                captured.extend(patterns.iter().flat_map(|p| p.variables()))
            }
            _ => {}
        }
    }
    let check = |node: &Node<'_>, used: &mut dyn Iterator<Item = &str>| {
        for name in used.filter(|name| !captured.contains(name)).map(shorten) {
            node.error(format!(
                "route \"{}\" captures no {{{name}}}; put {{{name}}} in its Path or Host pattern",
                shorten(&route.id)
            ));
        }
    };
    if let Some(Target::Forward(path)) = &route.target {
        check(&route.node.get("uri"), &mut path.variables());
    }
    for (filter, node) in &route.filters {
        match filter {
            Filter::PrefixPath(path) | Filter::SetPath(path) => check(node, &mut path.variables()),
            Filter::CircuitBreaker(filter) => {
                check(
                    node,
                    &mut filter.fallback.iter().flat_map(|path| path.variables()),
                );
            }
            Filter::AddRequestHeader(_, value)
            | Filter::SetRequestHeader(_, value)
            | Filter::AddResponseHeader(_, value)
            | Filter::AddResponseHeaderIfAbsent(_, value)
            | Filter::SetResponseHeader(_, value)
            | Filter::AddRequestParameter(_, value) => check(node, &mut value.variables()),
            _ => {}
        }
    }
}
