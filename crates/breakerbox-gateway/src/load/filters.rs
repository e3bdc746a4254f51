//! Reads lists of filters, and merges the default lists with a route's own.

use std::cell::OnceCell;
use std::collections::HashSet;

use breakerbox_config::source::{Node, nearest, similarity};

use crate::config::definition::{Definition, definitions};
use crate::config::keys::Grammar;
use crate::filter::reader::Reader;
use crate::filter::{Filter, FilterOrigin, ListedFilter, Syntax, syntaxes};

pub(super) struct FilterList<'a> {
    origin: FilterOrigin,
    grammar: Grammar,
    /// An ignored filter is `None`. It keeps its position, which matters when lists are interleaved.
    items: Vec<Option<WrittenFilter<'a>>>,
    has_errors: bool,
    /// The names of the filters that `ignore-filters` leaves out.
    pub(super) left_out: Vec<String>,
}

struct WrittenFilter<'a> {
    definition: Definition<'a>,
    syntax: &'static Syntax,
    /// Caches the filter, if reading it did not depend on the route. Otherwise a default filter's placeholders
    /// and patterns would count against the files' limits once for each route.
    on_any_route: OnceCell<Option<Filter>>,
}

impl WrittenFilter<'_> {
    fn read(&self, reader: &mut Reader<'_>) -> Option<Filter> {
        if let Some(filter) = self.on_any_route.get() {
            return filter.clone();
        }
        reader.route.was_used.set(false);
        let filter = self.syntax.read(&self.definition, reader);
        if !reader.route.was_used.get() {
            _ = self.on_any_route.set(filter.clone());
        }
        filter
    }
}

impl<'a> FilterList<'a> {
    /// `ignored` has names in lower case.
    pub(super) fn new(
        list: &Node<'a>,
        origin: FilterOrigin,
        grammar: Grammar,
        ignored: &HashSet<String>,
    ) -> Self {
        let is_ignored = |name: &str| ignored.contains(&name.to_ascii_lowercase());
        let item = |definition: Definition<'a>| {
            let syntax = (!is_ignored(&definition.name)).then(|| syntax_of(&definition))??;
            Some(WrittenFilter {
                definition,
                syntax,
                on_any_route: OnceCell::new(),
            })
        };
        let errors_before = list.error_count();
        let definitions = definitions(list, true, is_ignored);
        Self {
            origin,
            grammar,
            left_out: (definitions.iter().filter(|it| is_ignored(&it.name)))
                .map(Definition::shown_name)
                .collect(),
            items: definitions.into_iter().map(item).collect(),
            has_errors: list.error_count() > errors_before,
        }
    }
}

/// Merges the lists as Spring does: the first filter of each, then the second of each, and so on.
/// Returns `None` if any filter has an error.
pub(super) fn interleave<'l>(
    lists: [&'l FilterList<'_>; 3],
    reader: &mut Reader<'_>,
) -> Option<Vec<ListedFilter<'l>>> {
    let longest = lists.iter().map(|list| list.items.len()).max();
    let mut filters = Vec::new();
    for position in 0..longest.unwrap_or(0) {
        for list in lists {
            if let Some(Some(written)) = list.items.get(position) {
                reader.grammar = list.grammar;
                filters.push(written.read(reader).map(|filter| ListedFilter {
                    filter,
                    origin: list.origin,
                    node: &written.definition.node,
                }));
            }
        }
    }
    let is_sound = lists.iter().all(|list| !list.has_errors);
    is_sound.then(|| filters.into_iter().collect())?
}

/// Finds the filter that `definition` names, or reports that there is no such filter.
fn syntax_of(definition: &Definition<'_>) -> Option<&'static Syntax> {
    let syntax = syntaxes().find(|syntax| syntax.0.eq_ignore_ascii_case(&definition.name));
    if syntax.is_none() {
        let name = definition.shown_name();
        let near = nearest(&name, syntaxes().map(|syntax| syntax.0));
        let near = near.filter(|near| similarity(&name, near) > 0.75);
        let or_near = near
            .map(|near| format!("write {near} if that is meant, or "))
            .unwrap_or_default();
        definition.node.error(format!(
            "breakerbox has no filter \"{name}\"; {or_near}list it in breakerbox.ignore-filters \
             to serve the route without it. If it authenticates, first put breakerbox.jwt or \
             ForwardAuth in its place"
        ));
    }
    syntax
}
