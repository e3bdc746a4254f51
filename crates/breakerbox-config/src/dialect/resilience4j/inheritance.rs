//! Resolves `configs`, `instances` and `baseConfig`, which work alike in all of Resilience4j's
//! modules.

use std::collections::BTreeMap;

use crate::Severity;
use crate::source::scalar::{boolean, count};
use crate::source::{Node, Value, suggest_nearest};

/// The most `baseConfig` keys in one chain. The last step to the default config does not count.
const MAX_BASES: usize = 32;

/// The keys that one config or instance sets.
pub(super) trait Block {
    /// Whether an instance inherits from the config of its own name in place of `configs.default`,
    /// as a breaker does.
    const NAMED_CONFIG_STANDS_ALONE: bool = false;

    fn read(node: &Node<'_>) -> Self;
}

/// The blocks that apply to one name, nearest first.
pub(super) struct Inherited<'m, B>(Vec<&'m B>);

impl<B> Inherited<'_, B> {
    /// The value of the nearest block that sets `key`.
    pub(super) fn get<T>(&self, key: impl Fn(&B) -> Option<T>) -> Option<T> {
        self.0.iter().find_map(|block| key(block))
    }
}

struct Declared<'a, B> {
    node: Node<'a>,
    base: Option<Value<'a>>,
    /// There are two blocks if an instance is declared under both `instances` and an older name of
    /// that key.
    blocks: Vec<B>,
}

pub(super) struct Module<'a, B> {
    configs: BTreeMap<&'a str, Declared<'a, B>>,
    instances: BTreeMap<&'a str, Declared<'a, B>>,
}

impl<'a, B: Block> Module<'a, B> {
    /// `instance_keys` are `instances` and its older names.
    pub(super) fn read(node: &Node<'a>, instance_keys: &[&'static str]) -> Self {
        let mut module = Self {
            configs: BTreeMap::new(),
            instances: BTreeMap::new(),
        };
        for (name, config) in node.get("configs").named() {
            module.configs.insert(name, Declared::read(config));
        }
        for key in instance_keys {
            for (name, instance) in node.get(key).named() {
                let instance: Declared<B> = Declared::read(instance);
                match module.instances.get_mut(name) {
                    Some(first) => {
                        first.blocks.extend(instance.blocks);
                        first.base = first.base.take().or(instance.base);
                    }
                    None => drop(module.instances.insert(name, instance)),
                }
            }
        }
        node.accept(&["metrics", "tags"]);
        node.report_unknown_keys(Severity::Warning);
        module.check_bases();
        module
    }

    fn check_bases(&self) {
        for (name, declared) in self.configs.iter().chain(&self.instances) {
            let Some(base) = &declared.base else { continue };
            let bases = self
                .inheritance_chain(name, declared)
                .filter(|it| it.base.is_some());
            if !self.configs.contains_key(base.text()) {
                let suggestion = suggest_nearest("name", base.text(), self.configs.keys().copied());
                base.error(format!("is not under configs; add it there{suggestion}"));
            } else if B::NAMED_CONFIG_STANDS_ALONE && base.text() == *name {
                base.error(
                    "is the block's own name; remove the key, as that config applies anyway",
                );
            } else if bases.count() > MAX_BASES {
                base.error(format!(
                    "leads in a circle, or through more than {MAX_BASES} configs; remove one baseConfig"
                ));
            }
        }
    }

    /// Returns `declared`, and then the configs that it inherits from, nearest first. The chain
    /// ends after [`MAX_BASES`] steps, which also cuts every circle.
    fn inheritance_chain<'s>(
        &'s self,
        name: &'s &'a str,
        declared: &'s Declared<'a, B>,
    ) -> impl Iterator<Item = &'s Declared<'a, B>> {
        let config = |name: &str| self.configs.get_key_value(name);
        let mut next = Some((name, declared));
        let mut is_last = false;
        let mut bases = 0;
        std::iter::from_fn(move || {
            let (name, current) = next.take()?;
            bases += usize::from(current.base.is_some());
            if !is_last && bases <= MAX_BASES {
                next = match (&current.base, config(name)) {
                    (Some(base), _) => config(base.text()),
                    (None, own @ Some(_)) if B::NAMED_CONFIG_STANDS_ALONE => {
                        is_last = true;
                        own
                    }
                    (None, _) => {
                        config("default").filter(|(_, found)| !std::ptr::eq(*found, current))
                    }
                };
            }
            Some(current)
        })
    }

    pub(super) fn instances(&self) -> impl Iterator<Item = (&'a str, &Node<'a>)> {
        self.instances
            .iter()
            .map(|(name, declared)| (*name, &declared.node))
    }

    pub(super) fn has_default(&self) -> bool {
        self.configs.contains_key("default")
    }

    /// Returns the blocks that apply to `name`, and the node of the nearest block. The nearest
    /// block is the instance of that name, or else the config of that name, or else the default
    /// config.
    pub(super) fn resolve(&self, name: &str) -> (Inherited<'_, B>, Option<&Node<'a>>) {
        let found = (self.instances.get_key_value(name))
            .or_else(|| self.configs.get_key_value(name))
            .or_else(|| self.configs.get_key_value("default"));
        let inheritance_chain =
            (found.into_iter()).flat_map(|(name, declared)| self.inheritance_chain(name, declared));
        let blocks = inheritance_chain
            .flat_map(|declared| &declared.blocks)
            .collect();
        (Inherited(blocks), found.map(|(_, declared)| &declared.node))
    }

    /// Each instance, with the blocks that apply to it.
    pub(super) fn resolved(&self) -> impl Iterator<Item = (String, Inherited<'_, B>, &Node<'a>)> {
        (self.instances()).map(|(name, node)| (name.to_owned(), self.resolve(name).0, node))
    }
}

impl<'a, B: Block> Declared<'a, B> {
    fn read(node: Node<'a>) -> Self {
        let blocks = vec![B::read(&node)];
        let base = node.get("baseConfig").value();
        node.get("eventConsumerBufferSize").parse(count);
        node.get("writableStackTraceEnabled").parse(boolean);
        node.report_unknown_keys(Severity::Warning);
        Self { node, base, blocks }
    }
}
