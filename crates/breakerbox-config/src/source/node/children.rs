//! Lists the children of a map or a list.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::Node;
use crate::source::environment::Override;
use crate::source::key::KeySegment;
use crate::source::store::Entry;

impl<'a> Node<'a> {
    /// The children of a map by name, as spelled, in order of first appearance.
    pub fn named(&self) -> Vec<(&'a str, Self)> {
        let children = self.grouped(|_| 1).into_iter();
        let children = children.map(|node| (node.entries[0].key[self.depth].text.as_str(), node));
        self.assign_overrides(children.collect(), |o| o.words().next().unwrap_or_default())
    }

    /// Like [`named`](Self::named), for names that may hold dots. A name ends before the first
    /// later segment for which `is_field` is true. Without such a segment, a name has at most
    /// `otherwise` segments.
    pub fn named_up_to(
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
        self.assign_overrides(children.collect(), |o| {
            let length = name_length(o.words().collect());
            o.words().take(length).collect::<Vec<_>>().join(".")
        })
    }

    fn grouped(&self, name_length: impl Fn(&[Rc<KeySegment>]) -> usize) -> Vec<Self> {
        let mut positions = HashMap::new();
        let mut children: Vec<Self> = Vec::new();
        for &entry in &self.entries {
            let rest = self.rest(entry);
            if rest.is_empty() {
                if !entry.text.trim().is_empty() {
                    let message =
                        "takes no plain value; put names under it, each with its settings";
                    self.below(0, vec![entry]).error(message);
                }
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

    /// Gives each variable to the child with the longest name that matches the variable. If no
    /// child from the files matches, the variable makes a new child.
    fn assign_overrides<N: AsRef<str>>(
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
            } else if o.counts_as_set() {
                let name = new_name(o);
                let o = o.below([name.as_ref()]);
                match children
                    .iter_mut()
                    .find(|(other, _)| other.as_ref() == name.as_ref())
                {
                    Some((_, child)) => child.overrides.extend(o),
                    None => children.push((name, self.only(o))),
                }
            }
        }
        children
    }

    /// The items of a list. A plain value is a list of one.
    pub fn items(&self) -> Vec<Self> {
        for deeper in self.deeper_overrides().filter(|o| o.counts_as_set()) {
            // Spring would replace the whole list, and so drop a route's predicates and filters.
            let next_word = deeper.words().next();
            if next_word.is_some_and(|word| word.parse::<usize>().is_ok()) {
                self.only([deeper]).error(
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
}

fn texts(segments: &[Rc<KeySegment>]) -> Vec<&str> {
    segments.iter().map(|it| it.text.as_str()).collect()
}
