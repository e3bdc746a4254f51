//! A view of all that stands under one key.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use super::environment::{Override, Variable};
use super::key::{self, Segment, relaxed, similarity};
use super::placeholder::Resolver;
use super::{Entry, Place, Source, Value, looks_secret, shorten};
use crate::Severity;

/// The entries and variables that start with one key; there may be none.
///
/// It remembers which keys it was asked for, so that the code that reads a block is also the only
/// list of that block's known keys.
#[derive(Clone)]
pub(crate) struct Node<'a> {
    source: &'a Source,
    entries: Vec<&'a Entry>,
    /// How many segments of each entry make up this node's key.
    depth: usize,
    /// These beat the entries.
    overrides: Vec<Override<'a>>,
    /// [`is_set`](Self::is_set) said yes on account of variables alone.
    set_by_variables: Cell<bool>,
    asked: RefCell<Vec<&'static str>>,
    /// Whether keys must be spelled exactly.
    exact: bool,
}

impl<'a> Node<'a> {
    pub(super) fn root(
        source: &'a Source,
        entries: &'a [Entry],
        variables: &'a [Variable],
    ) -> Self {
        let entries = entries.iter().collect();
        Self {
            source,
            entries,
            depth: 0,
            overrides: variables.iter().map(Override::new).collect(),
            set_by_variables: Cell::new(false),
            asked: RefCell::default(),
            exact: false,
        }
    }

    fn below(&self, steps: usize, entries: Vec<&'a Entry>) -> Self {
        let depth = self.depth + steps;
        Self {
            entries,
            depth,
            overrides: Vec::new(),
            set_by_variables: Cell::new(false),
            asked: RefCell::default(),
            ..*self
        }
    }

    fn with(mut self, overrides: impl IntoIterator<Item = Override<'a>>) -> Self {
        self.overrides.extend(overrides);
        self
    }

    /// The variables that set this key or one below it.
    fn overrides(&self) -> impl Iterator<Item = Override<'a>> {
        self.overrides.iter().copied().filter(|o| o.is_meant())
    }

    /// The variable that gives this key's own value.
    fn own_override(&self) -> Option<Override<'a>> {
        self.overrides().find(|o| o.is_exact())
    }

    /// The variables that name a key below this one.
    fn deeper_overrides(&self) -> impl Iterator<Item = Override<'a>> {
        self.overrides.iter().copied().filter(|o| !o.is_exact())
    }

    fn rest(&self, entry: &'a Entry) -> &'a [Rc<Segment>] {
        &entry.key[self.depth..]
    }

    fn select(&self, steps: usize, keep: impl Fn(&[Rc<Segment>]) -> bool) -> Self {
        let kept = self
            .entries
            .iter()
            .copied()
            .filter(|entry| keep(self.rest(entry)));
        self.below(steps, kept.collect())
    }

    /// The same node, but matching its keys letter for letter.
    pub(crate) fn exact(self) -> Self {
        Self {
            exact: true,
            ..self
        }
    }

    pub(crate) fn source(&self) -> &'a Source {
        self.source
    }

    fn steps(&self, path: &str) -> Vec<String> {
        path.split('.')
            .map(|step| {
                if self.exact {
                    step.into()
                } else {
                    relaxed(step)
                }
            })
            .collect()
    }

    /// How many of `steps` the key `rest` starts with.
    fn shared_steps(&self, rest: &[Rc<Segment>], steps: &[String]) -> usize {
        let spelled = rest
            .iter()
            .map(|s| if self.exact { &s.text } else { &s.relaxed });
        spelled
            .zip(steps)
            .take_while(|(segment, step)| segment == step)
            .count()
    }

    /// The node at a dotted `path` below this one.
    pub(crate) fn get(&self, path: &'static str) -> Self {
        self.asked.borrow_mut().push(path);
        let overrides = self
            .overrides
            .iter()
            .filter_map(|o| o.below(path.split('.')));
        if self.entries.is_empty() {
            return self.below(0, Vec::new()).with(overrides);
        }
        let steps = self.steps(path);
        self.select(steps.len(), |rest| {
            self.shared_steps(rest, &steps) == steps.len()
        })
        .with(overrides)
    }

    /// Marks keys as known that need no reading.
    pub(crate) fn accept(&self, paths: &[&'static str]) {
        self.asked.borrow_mut().extend(paths);
    }

    /// Whether the key is there at all, if only with an empty value.
    pub(crate) fn exists(&self) -> bool {
        !self.entries.is_empty() || self.overrides().next().is_some()
    }

    /// Whether the key, or one below it, has a value.
    pub(crate) fn is_set(&self) -> bool {
        let in_files = self
            .entries
            .iter()
            .any(|entry| !entry.text.trim().is_empty());
        self.set_by_variables
            .set(!in_files && self.overrides().next().is_some());
        in_files || self.set_by_variables.get()
    }

    /// Whether the last word on this key is a plain value rather than keys below it.
    pub(crate) fn is_scalar(&self) -> bool {
        if self.overrides().next().is_some() {
            return self.overrides().all(Override::is_exact);
        }
        self.entries
            .last()
            .is_some_and(|entry| self.rest(entry).is_empty())
    }

    /// This node's own value and list items.
    pub(crate) fn without_named_children(&self) -> Self {
        self.select(0, |rest| {
            rest.first().is_none_or(|first| first.index().is_some())
        })
        .with(self.own_override())
    }

    /// The keys below this node, without a value of its own.
    pub(crate) fn without_value(&self) -> Self {
        self.select(0, |rest| !rest.is_empty())
            .with(self.deeper_overrides())
    }

    /// What the last document to mention this key says: lists are replaced, not merged.
    pub(crate) fn last_layer(&self) -> Self {
        if let Some(own) = self.own_override() {
            return self.below(0, Vec::new()).with([own]);
        }
        let layer = self.entries.last().map(|entry| entry.layer);
        let entries = self
            .entries
            .iter()
            .copied()
            .filter(|entry| Some(entry.layer) == layer);
        self.below(0, entries.collect())
    }

    /// The children of a map by name, as spelled, in order of first appearance.
    pub(crate) fn named(&self) -> Vec<(&'a str, Self)> {
        let children = self.grouped(|_| 1).into_iter();
        let children = children.map(|node| (node.entries[0].key[self.depth].text.as_str(), node));
        self.share_overrides(children.collect(), |o| o.words().next().unwrap_or_default())
    }

    /// As [`named`](Self::named), for names that may hold dots: a name runs up to the first later
    /// segment that `is_field`, or else takes `otherwise` segments at most.
    pub(crate) fn named_up_to(
        &self,
        is_field: impl Fn(&str) -> bool,
        otherwise: usize,
    ) -> Vec<(String, Self)> {
        let name_length = |steps: Vec<&str>| {
            let field = steps.iter().skip(1).position(|step| is_field(step));
            field.map_or(steps.len().min(otherwise), |position| position + 1)
        };
        let children = self.grouped(|rest| name_length(texts(rest)));
        let children = children.into_iter().map(|node| {
            let segments = &node.entries[0].key[self.depth..node.depth];
            (texts(segments).join("."), node)
        });
        self.share_overrides(children.collect(), |o| {
            let length = name_length(o.words().collect());
            o.words().take(length).collect::<Vec<_>>().join(".")
        })
    }

    fn grouped(&self, name_length: impl Fn(&[Rc<Segment>]) -> usize) -> Vec<Self> {
        let mut positions = HashMap::new();
        let mut children: Vec<Self> = Vec::new();
        for &entry in &self.entries {
            let rest = self.rest(entry);
            if rest.is_empty() {
                self.reject_value(entry, "put names under it, each with its settings");
                continue;
            }
            let name = texts(&rest[..name_length(rest)]);
            let steps = name.len();
            let position = *positions.entry(name).or_insert(children.len());
            if position == children.len() {
                children.push(self.below(steps, Vec::new()));
            }
            children[position].entries.push(entry);
        }
        children
    }

    /// Gives each variable to the child of the files with the longest name that fits, or else to a
    /// new one.
    fn share_overrides<N: AsRef<str>>(
        &self,
        mut children: Vec<(N, Self)>,
        new_name: impl Fn(Override<'a>) -> N,
    ) -> Vec<(N, Self)> {
        let in_files = children.len();
        for &o in self.overrides.iter().filter(|o| !o.is_at_root()) {
            let fits = children[..in_files]
                .iter_mut()
                .filter_map(|(name, child)| Some((o.below([name.as_ref()])?, child)));
            if let Some((o, child)) = fits.min_by_key(|(o, _)| o.words().count()) {
                child.overrides.push(o);
            } else if o.is_exact() {
                o.mark_unmatched();
            } else if o.is_meant() {
                let name = new_name(o);
                let o = o.below([name.as_ref()]);
                match children
                    .iter_mut()
                    .find(|(other, _)| other.as_ref() == name.as_ref())
                {
                    Some((_, child)) => child.overrides.extend(o),
                    None => children.push((name, self.below(0, Vec::new()).with(o))),
                }
            }
        }
        children
    }

    /// The items of a list. A plain value is a list of one.
    pub(crate) fn items(&self) -> Vec<Self> {
        for deeper in self.deeper_overrides().filter(|o| o.is_meant()) {
            // Spring would replace the whole list, and so drop a route's predicates and filters.
            if deeper
                .words()
                .next()
                .is_some_and(|word| word.parse::<usize>().is_ok())
            {
                self.below(0, Vec::new()).with([deeper]).error(
                    "a variable cannot set one item of a list; put a ${placeholder} for it in the file",
                );
            } else {
                deeper.mark_unmatched();
            }
        }
        let list = self.last_layer();
        let mut items: BTreeMap<usize, Vec<&Entry>> = BTreeMap::new();
        let mut plain = Vec::new();
        for &entry in &list.entries {
            match self.rest(entry).first().map(|first| first.index()) {
                None => plain.push(entry),
                Some(Some(index)) => items.entry(index).or_default().push(entry),
                Some(None) => self.below(0, vec![entry]).error(
                    "takes a list; start each item with \"- \", or with [0], [1] in a .properties file",
                ),
            }
        }
        let mut nodes = vec![self.below(0, plain).with(self.own_override())];
        let mut next = 0;
        for (index, entries) in items {
            let item = self.below(1, entries);
            if index != next {
                item.error(format!(
                    "there is no item [{next}]; number a list from 0 without gaps, \
                     and repeat all of it in a file that overlays it"
                ));
            }
            next = index.saturating_add(1);
            nodes.push(item);
        }
        nodes.retain(|node| node.is_set() || (node.exists() && !node.is_scalar()));
        nodes
    }

    /// The values of a list, each split further at commas.
    pub(crate) fn list(&self) -> Vec<Value<'a>> {
        let values = self.items().into_iter().filter_map(|item| item.value());
        values
            .flat_map(|value| value.parts(value.text().split(',')))
            .collect()
    }

    /// The value with its placeholders resolved; `None` if it is absent, blank or in error.
    pub(crate) fn value(&self) -> Option<Value<'a>> {
        self.value_keeping(&|_| false)
    }

    /// As [`value`](Self::value), but leaving the placeholders whose names pass `keep`.
    pub(crate) fn value_keeping(&self, keep: &dyn Fn(&str) -> bool) -> Option<Value<'a>> {
        self.deeper_overrides().for_each(Override::mark_unmatched);
        let value = match self.own_override() {
            Some(own) => {
                own.mark_read();
                let Variable { name, text, .. } = own.variable;
                Value::new(
                    self.source,
                    shorten(name),
                    Place::ENVIRONMENT,
                    text.clone(),
                    looks_secret(name),
                )
            }
            // The reader counts on a value, so it must not go on without one in silence.
            None if self.set_by_variables.get() => {
                self.error("the name runs on past a key that needs a value; set that key");
                return None;
            }
            None => self.value_in_files(keep)?,
        };
        if value.text().contains(char::REPLACEMENT_CHARACTER) {
            let holder = if self.own_override().is_some() {
                "variable"
            } else {
                "file"
            };
            self.error(format!(
                "the value is not valid UTF-8; save the {holder} as UTF-8"
            ));
            return None;
        }
        (!value.text().is_empty()).then_some(value)
    }

    fn value_in_files(&self, keep: &dyn Fn(&str) -> bool) -> Option<Value<'a>> {
        let layer = self.last_layer();
        if let Some(&nested) = layer
            .entries
            .iter()
            .find(|entry| !self.rest(entry).is_empty())
        {
            let advice = "takes one plain value; write it on the key's own line";
            self.below(0, vec![nested]).error(advice);
        }
        let entry = *layer
            .entries
            .iter()
            .rfind(|entry| self.rest(entry).is_empty())?;
        let node = self.below(0, vec![entry]);
        let mut resolver = Resolver::new(self.source, keep);
        let text = resolver
            .resolve(&entry.text, 0)
            .map_err(|reason| node.error(reason))
            .ok()?;
        let is_secret = resolver.met_secret
            || entry
                .key
                .last()
                .is_some_and(|last| looks_secret(&last.text));
        let mut value = Value::new(self.source, node.key(), node.place(), text, is_secret);
        value.has_blank_placeholder = resolver.met_blank;
        Some(value)
    }

    /// Reads the value with `parse`, and reports its complaint.
    pub(crate) fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        self.value()?.parse(parse)
    }

    /// As [`parse`](Self::parse), and warns of a bare number so small that it looks like seconds.
    pub(crate) fn duration<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        let value = self.value()?;
        let parsed = value.parse(parse)?;
        if let Ok(number @ 1..100) = value.text().parse::<u8>() {
            value.warn(format!(
                "is in milliseconds; write {number}s if seconds are meant, or else {number}ms"
            ));
        }
        Some(parsed)
    }

    /// The texts of this key and all below it, as written.
    pub(crate) fn unresolved_texts(&self) -> impl Iterator<Item = &'a str> {
        let entries = self
            .entries
            .iter()
            .filter(|_| self.own_override().is_none());
        let variables = self.overrides().map(|o| o.variable.text.as_str());
        entries.map(|entry| &*entry.text).chain(variables)
    }

    pub(crate) fn key(&self) -> String {
        self.entries
            .last()
            .map_or_else(String::new, |entry| key::join(&entry.key[..self.depth]))
    }

    /// Where the last document to mention this key first does.
    pub(crate) fn place(&self) -> Place {
        if self.own_override().is_some() || (self.entries.is_empty() && self.exists()) {
            return Place::ENVIRONMENT;
        }
        let layer = self.entries.last().map(|entry| entry.layer);
        let first = self.entries.iter().find(|entry| Some(entry.layer) == layer);
        Place {
            file: first.map_or(0, |entry| entry.file),
            line: first.and_then(|entry| Some(entry.key[..self.depth].last()?.line)),
        }
    }

    /// What a message about this node starts with: its key, and the variables that have a part in it.
    fn subject(&self) -> String {
        if let Some(own) = self.own_override() {
            return shorten(&own.variable.name);
        }
        let overrides = self.overrides().filter(|o| !o.is_at_root());
        let names: Vec<_> = overrides.map(|o| o.variable.name.as_str()).collect();
        match (self.key(), shorten(&names.join(", "))) {
            (key, names) if key.is_empty() || names.is_empty() => key + &names,
            (key, names) => format!("{key} (with {names})"),
        }
    }

    pub(crate) fn report(&self, severity: Severity, message: impl AsRef<str>) {
        let message = match self.subject() {
            subject if subject.is_empty() => message.as_ref().to_owned(),
            subject => format!("{subject}: {}", message.as_ref()),
        };
        self.source.report(severity, self.place(), message);
    }

    pub(crate) fn error(&self, message: impl AsRef<str>) {
        self.report(Severity::Error, message);
    }

    pub(crate) fn warn(&self, message: impl AsRef<str>) {
        self.report(Severity::Warning, message);
    }

    fn reject_value(&self, entry: &'a Entry, mend: &str) {
        if !entry.text.trim().is_empty() {
            self.below(0, vec![entry])
                .error(format!("takes no plain value; {mend}"));
        }
    }

    /// Reports each key below this one that nobody asked for, with the nearest that somebody did.
    pub(crate) fn report_unknown_keys(&self, severity: Severity) {
        let asked = self.asked.borrow();
        // Only ever a warning, since the environment is shared with other programs.
        for o in self.overrides.iter().filter(|o| !o.is_at_root()) {
            if asked.iter().all(|path| o.below(path.split('.')).is_none()) {
                o.mark_unmatched();
            }
        }
        if self.entries.is_empty() {
            return;
        }
        let known: Vec<_> = asked.iter().map(|path| self.steps(path)).collect();
        let mut reported = HashSet::new();
        for &entry in &self.entries {
            let rest = self.rest(entry);
            if known
                .iter()
                .any(|steps| self.shared_steps(rest, steps) == steps.len())
            {
                continue;
            }
            let shared = known
                .iter()
                .map(|steps| self.shared_steps(rest, steps))
                .max()
                .unwrap_or(0);
            if shared == rest.len() {
                if !entry.text.trim().is_empty() {
                    let advice =
                        "takes keys, not a plain value; indent them under it, as `key: value`";
                    self.below(shared, vec![entry]).report(severity, advice);
                }
                continue;
            }
            let unknown = self.below(shared + 1, vec![entry]);
            // In `token:abc`, with no space, the "key" holds the value.
            if let Some((key, _)) = rest[shared].text.split_once([':', '=', '\u{ff1a}']) {
                let message = format!(
                    "{}: \"{}\" runs into its value; put \": \" between them",
                    self.key(),
                    shorten(key)
                );
                self.source.report(
                    severity,
                    unknown.place(),
                    message.trim_start_matches(": ").to_owned(),
                );
            } else if !self.source.is_full_of(severity)
                && reported.insert((entry.file, unknown.key()))
            {
                let advice = match nearest_path(rest, shared + 1, &asked) {
                    Some(path) => format!("the nearest known key is {path}"),
                    None => "remove it".to_owned(),
                };
                let effect = if severity == Severity::Error {
                    ""
                } else {
                    ", ignored"
                };
                unknown.report(severity, format!("unknown key{effect}; {advice}"));
            }
        }
    }
}

#[cfg(feature = "gateway")]
impl Node<'_> {
    /// The same node without the entries and variables whose whole keys start with one of `prefixes`.
    pub(crate) fn except(&self, prefixes: &[String]) -> Self {
        let mut rest = self.clone();
        for prefix in prefixes.iter().take_while(|_| self.exists()) {
            let steps: Vec<_> = key::split(prefix).map(relaxed).collect();
            (rest.entries).retain(|entry| self.shared_steps(&entry.key, &steps) < steps.len());
            (rest.overrides).retain(|o| {
                Override::new(o.variable)
                    .below(key::split(prefix))
                    .is_none()
            });
        }
        rest
    }

    /// Each entry and variable by itself, those that a later one overlays included.
    pub(crate) fn leaves(&self) -> Vec<Self> {
        let entries = self.entries.iter();
        let entries = entries.map(|&entry| self.below(self.rest(entry).len(), vec![entry]));
        let variables = self
            .overrides()
            .map(|o| self.below(0, Vec::new()).with([o]));
        entries.chain(variables).collect()
    }
}

fn texts(segments: &[Rc<Segment>]) -> Vec<&str> {
    segments
        .iter()
        .map(|segment| segment.text.as_str())
        .collect()
}

/// The known path most like the key `rest`, taken whole or up to its first unknown segment.
fn nearest_path(
    rest: &[Rc<Segment>],
    unknown: usize,
    known: &[&'static str],
) -> Option<&'static str> {
    let spellings = [key::join(rest), key::join(&rest[..unknown])];
    let score = |path: &str| {
        spellings
            .iter()
            .map(|key| similarity(key, path))
            .fold(0.0, f64::max)
    };
    let scored = known.iter().map(|path| (score(path), *path));
    scored
        .min_by(|a, b| b.0.total_cmp(&a.0))
        .map(|(_, path)| path)
}
