//! A view of all that stands under one key.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use super::key::{self, Segment, relaxed, similarity};
use super::placeholder::Resolver;
use super::{Entry, Place, Source, Value, looks_secret, shorten};
use crate::Severity;

/// The entries that start with one key; there may be none.
///
/// It remembers which keys it was asked for, so that the code that reads a block is also the only
/// list of that block's known keys.
#[derive(Clone)]
pub(crate) struct Node<'a> {
    source: &'a Source,
    entries: Vec<&'a Entry>,
    /// How many segments of each entry make up this node's key.
    depth: usize,
    asked: RefCell<Vec<&'static str>>,
    /// Whether keys must be spelled exactly.
    exact: bool,
}

impl<'a> Node<'a> {
    pub(super) fn root(source: &'a Source, entries: &'a [Entry]) -> Self {
        let entries = entries.iter().collect();
        Self {
            source,
            entries,
            depth: 0,
            asked: RefCell::default(),
            exact: false,
        }
    }

    fn below(&self, steps: usize, entries: Vec<&'a Entry>) -> Self {
        let depth = self.depth + steps;
        Self {
            entries,
            depth,
            asked: RefCell::default(),
            ..*self
        }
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
        if self.entries.is_empty() {
            return self.below(0, Vec::new());
        }
        let steps = self.steps(path);
        self.select(steps.len(), |rest| {
            self.shared_steps(rest, &steps) == steps.len()
        })
    }

    /// Marks keys as known that need no reading.
    pub(crate) fn accept(&self, paths: &[&'static str]) {
        self.asked.borrow_mut().extend(paths);
    }

    /// Whether the key is there at all, if only with an empty value.
    pub(crate) fn exists(&self) -> bool {
        !self.entries.is_empty()
    }

    /// Whether the key, or one below it, has a value.
    pub(crate) fn is_set(&self) -> bool {
        self.entries
            .iter()
            .any(|entry| !entry.text.trim().is_empty())
    }

    /// Whether the last word on this key is a plain value rather than keys below it.
    pub(crate) fn is_scalar(&self) -> bool {
        self.entries
            .last()
            .is_some_and(|entry| self.rest(entry).is_empty())
    }

    /// This node's own value and list items.
    pub(crate) fn without_named_children(&self) -> Self {
        self.select(0, |rest| {
            rest.first().is_none_or(|first| first.index().is_some())
        })
    }

    /// The keys below this node, without a value of its own.
    pub(crate) fn without_value(&self) -> Self {
        self.select(0, |rest| !rest.is_empty())
    }

    /// What the last document to mention this key says: lists are replaced, not merged.
    pub(crate) fn last_layer(&self) -> Self {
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
        children
            .map(|node| (node.entries[0].key[self.depth].text.as_str(), node))
            .collect()
    }

    /// As [`named`](Self::named), for names that may hold dots: a name runs up to the first later
    /// segment that `is_field`, or else takes `otherwise` segments at most.
    pub(crate) fn named_up_to(
        &self,
        is_field: impl Fn(&str) -> bool,
        otherwise: usize,
    ) -> Vec<(String, Self)> {
        let children = self.grouped(|rest| {
            let field = rest
                .iter()
                .skip(1)
                .position(|segment| is_field(&segment.text));
            field.map_or(rest.len().min(otherwise), |position| position + 1)
        });
        let name = |node: &Self| {
            let segments = node.entries[0].key[self.depth..node.depth].iter();
            segments
                .map(|segment| segment.text.as_str())
                .collect::<Vec<_>>()
                .join(".")
        };
        children
            .into_iter()
            .map(|node| (name(&node), node))
            .collect()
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
            let name: Vec<_> = rest[..name_length(rest)].iter().map(|s| &s.text).collect();
            let steps = name.len();
            let position = *positions.entry(name).or_insert(children.len());
            if position == children.len() {
                children.push(self.below(steps, Vec::new()));
            }
            children[position].entries.push(entry);
        }
        children
    }

    /// The items of a list. A plain value is a list of one.
    pub(crate) fn items(&self) -> Vec<Self> {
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
        let mut nodes = vec![self.below(0, plain)];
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
        if text.contains(char::REPLACEMENT_CHARACTER) {
            node.error("the value is not valid UTF-8; save the file as UTF-8");
            return None;
        }
        let is_secret = resolver.met_secret
            || entry
                .key
                .last()
                .is_some_and(|last| looks_secret(&last.text));
        let value = Value::new(self.source, node.key(), node.place(), text, is_secret);
        (!value.text().is_empty()).then_some(value)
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
        self.entries.iter().map(|entry| &*entry.text)
    }

    pub(crate) fn key(&self) -> String {
        self.entries
            .last()
            .map_or_else(String::new, |entry| key::join(&entry.key[..self.depth]))
    }

    /// Where the last document to mention this key first does.
    pub(crate) fn place(&self) -> Place {
        let layer = self.entries.last().map(|entry| entry.layer);
        let first = self.entries.iter().find(|entry| Some(entry.layer) == layer);
        Place {
            file: first.map_or(0, |entry| entry.file),
            line: first.and_then(|entry| Some(entry.key[..self.depth].last()?.line)),
        }
    }

    pub(crate) fn report(&self, severity: Severity, message: impl AsRef<str>) {
        let separator = if self.depth == 0 || !self.exists() {
            ""
        } else {
            ": "
        };
        let message = format!("{}{separator}{}", self.key(), message.as_ref());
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
        if self.entries.is_empty() {
            return;
        }
        let asked = self.asked.borrow();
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
