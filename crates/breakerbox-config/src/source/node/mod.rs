//! A view of one key and the keys below it.

mod children;
mod problems;
mod unknown;
mod values;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::environment::{Override, Variable};
use super::key::{self, KeySegment, relaxed};
use super::store::{Entry, Source};

/// The entries and variables that start with one key; there may be none.
///
/// A node remembers which keys it was asked for. The code that reads a block is therefore also the
/// only list of that block's known keys.
#[derive(Clone)]
pub struct Node<'a> {
    source: &'a Source,
    entries: Vec<&'a Entry>,
    /// How many segments of each entry make up this node's key.
    depth: usize,
    /// The variables at or below this key, which override the entries.
    overrides: Vec<Override<'a>>,
    /// Whether [`is_set`](Self::is_set) has returned true only because of variables.
    set_by_variables: Cell<bool>,
    asked: RefCell<Vec<&'static str>>,
    /// Whether keys must be spelled exactly.
    exact: bool,
}

impl Source {
    pub fn root(&self) -> Node<'_> {
        Node::root(self, &self.entries, &self.variables)
    }
}

impl<'a> Node<'a> {
    pub(super) fn root(
        source: &'a Source,
        entries: &'a [Entry],
        variables: &'a [Variable],
    ) -> Self {
        Self {
            source,
            entries: entries.iter().collect(),
            depth: 0,
            overrides: variables.iter().map(Override::new).collect(),
            set_by_variables: Cell::new(false),
            asked: RefCell::default(),
            exact: false,
        }
    }

    fn below(&self, steps: usize, entries: Vec<&'a Entry>) -> Self {
        Self {
            entries,
            depth: self.depth + steps,
            overrides: Vec::new(),
            set_by_variables: Cell::new(false),
            asked: RefCell::default(),
            ..*self
        }
    }

    /// A node at the same key with only these variables, and no entries.
    fn only(&self, overrides: impl IntoIterator<Item = Override<'a>>) -> Self {
        self.below(0, Vec::new()).with(overrides)
    }

    fn with(mut self, overrides: impl IntoIterator<Item = Override<'a>>) -> Self {
        self.overrides.extend(overrides);
        self
    }

    /// The variables that set this key or a key below it.
    fn overrides(&self) -> impl Iterator<Item = Override<'a>> {
        self.overrides.iter().copied().filter(|o| o.counts_as_set())
    }

    /// The variable that gives this key's own value.
    fn own_override(&self) -> Option<Override<'a>> {
        self.overrides().find(|o| o.is_exact())
    }

    /// The variables that name a key below this one.
    fn deeper_overrides(&self) -> impl Iterator<Item = Override<'a>> {
        self.overrides.iter().copied().filter(|o| !o.is_exact())
    }

    fn rest(&self, entry: &'a Entry) -> &'a [Rc<KeySegment>] {
        &entry.key[self.depth..]
    }

    fn select(&self, steps: usize, keep: impl Fn(&[Rc<KeySegment>]) -> bool) -> Self {
        let kept = self.entries.iter().filter(|entry| keep(self.rest(entry)));
        self.below(steps, kept.copied().collect())
    }

    /// The same node, but matching its keys letter for letter.
    pub fn exact(self) -> Self {
        Self {
            exact: true,
            ..self
        }
    }

    pub fn source(&self) -> &'a Source {
        self.source
    }

    fn steps(&self, path: &str) -> Vec<String> {
        let spell = if self.exact { str::to_owned } else { relaxed };
        path.split('.').map(spell).collect()
    }

    /// How many of `steps` the key `rest` starts with.
    fn shared_steps(&self, rest: &[Rc<KeySegment>], steps: &[String]) -> usize {
        let spelled = rest
            .iter()
            .map(|s| if self.exact { &s.text } else { &s.relaxed });
        spelled
            .zip(steps)
            .take_while(|(segment, step)| segment == step)
            .count()
    }

    /// The node at a dotted `path` below this one.
    pub fn get(&self, path: &'static str) -> Self {
        if !self.asked.borrow().contains(&path) {
            self.asked.borrow_mut().push(path);
        }
        let overrides = self
            .overrides
            .iter()
            .filter_map(|o| o.below(path.split('.')));
        if self.entries.is_empty() {
            return self.only(overrides);
        }
        let steps = self.steps(path);
        self.select(steps.len(), |rest| {
            self.shared_steps(rest, &steps) == steps.len()
        })
        .with(overrides)
    }

    /// Marks keys as known without reading them.
    pub fn accept(&self, paths: &[&'static str]) {
        self.asked.borrow_mut().extend(paths);
    }

    /// Whether the key is present, even if its value is empty.
    pub fn exists(&self) -> bool {
        !self.entries.is_empty() || self.overrides().next().is_some()
    }

    /// Whether the key, or a key below it, has a value.
    pub fn is_set(&self) -> bool {
        let in_files = self.entries.iter().any(|it| !it.text.trim().is_empty());
        self.set_by_variables
            .set(!in_files && self.overrides().next().is_some());
        in_files || self.set_by_variables.get()
    }

    /// Whether the entry or variable that wins gives this key a plain value, and not keys below it.
    pub fn is_scalar(&self) -> bool {
        if self.overrides().next().is_some() {
            return self.overrides().all(Override::is_exact);
        }
        self.entries
            .last()
            .is_some_and(|entry| self.rest(entry).is_empty())
    }

    /// This node's own value and list items.
    pub fn without_named_children(&self) -> Self {
        self.select(0, |rest| {
            rest.first().is_none_or(|first| first.index().is_some())
        })
        .with(self.own_override())
    }

    /// The keys below this node, without a value of its own.
    pub fn without_value(&self) -> Self {
        self.select(0, |rest| !rest.is_empty())
            .with(self.deeper_overrides())
    }

    /// The entries of the last document that mentions this key. Lists are read this way, because a
    /// later list replaces an earlier list.
    pub fn last_layer(&self) -> Self {
        if let Some(own) = self.own_override() {
            return self.only([own]);
        }
        let layer = self.entries.last().map(|entry| &entry.layer);
        let mut entries = self.entries.clone();
        entries.retain(|entry| Some(&entry.layer) == layer);
        self.below(0, entries)
    }

    /// The same node without the entries and variables whose whole keys start with one of `prefixes`.
    pub fn except(&self, prefixes: &[String]) -> Self {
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

    /// The same node without the variables.
    pub fn in_files(&self) -> Self {
        self.below(0, self.entries.clone())
    }

    /// A node for each entry and variable, including entries that a later entry overrides.
    pub fn leaves(&self) -> Vec<Self> {
        let entries = self.entries.iter();
        let entries = entries.map(|&entry| self.below(self.rest(entry).len(), vec![entry]));
        let variables = self.overrides().map(|o| self.only([o]));
        entries.chain(variables).collect()
    }
}
