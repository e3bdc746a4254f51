//! Resolves `configs`, `instances` and `baseConfig`, which work alike in all of Resilience4j's
//! modules.

use std::collections::BTreeMap;

use crate::Severity;
use crate::dialect::inherited::InheritedKeys;
use crate::source::scalar::{boolean, count};
use crate::source::{Node, Value, suggest_nearest};

/// The most `baseConfig` keys in one chain. The last step to the default config does not count.
const MAX_BASES: usize = 32;

/// Makes a policy's settings from its keys. The function must ask for every key that it knows, since
/// all other keys are reported as unknown.
pub(super) type ReadPolicy<T> = fn(&InheritedKeys<'_, '_>) -> T;

#[derive(Default)]
struct Declared<'a> {
    base: Option<Value<'a>>,
    /// There are two blocks if an instance is declared under both `instances` and an older name of
    /// that key.
    blocks: Vec<Node<'a>>,
}

pub(super) struct Module<'a, T> {
    configs: BTreeMap<&'a str, Declared<'a>>,
    instances: BTreeMap<&'a str, Declared<'a>>,
    read: ReadPolicy<T>,
    /// Whether an instance inherits from the config of its own name in place of `configs.default`,
    /// as a breaker does.
    named_config_stands_alone: bool,
}

impl<'a, T> Module<'a, T> {
    /// `instance_keys` are `instances` and its older names.
    pub(super) fn read(
        node: &Node<'a>,
        instance_keys: &[&'static str],
        named_config_stands_alone: bool,
        read: ReadPolicy<T>,
    ) -> Self {
        let declared = |keys: &[&'static str]| {
            let mut by_name = BTreeMap::<_, Declared<'_>>::new();
            for (name, block) in keys.iter().flat_map(|key| node.get(key).named()) {
                read(&InheritedKeys(vec![&block]));
                let base = block.get("baseConfig").value();
                block.get("eventConsumerBufferSize").parse(count);
                block.get("writableStackTraceEnabled").parse(boolean);
                block.report_unknown_keys(Severity::Warning);
                let declared = by_name.entry(name).or_default();
                declared.base = declared.base.take().or(base);
                declared.blocks.push(block);
            }
            by_name
        };
        let module = Self {
            configs: declared(&["configs"]),
            instances: declared(instance_keys),
            read,
            named_config_stands_alone,
        };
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
            } else if self.named_config_stands_alone && base.text() == *name {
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
        declared: &'s Declared<'a>,
    ) -> impl Iterator<Item = &'s Declared<'a>> {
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
                    (None, own @ Some(_)) if self.named_config_stands_alone => {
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
            .map(|(name, declared)| (*name, &declared.blocks[0]))
    }

    pub(super) fn has_default(&self) -> bool {
        self.configs.contains_key("default")
    }

    /// Returns the settings for `name`, and the nearest block. The nearest block is the instance of
    /// that name, or else the config of that name, or else the default config.
    pub(super) fn resolve(&self, name: &str) -> (T, Option<&Node<'a>>) {
        let found = (self.instances.get_key_value(name))
            .or_else(|| self.configs.get_key_value(name))
            .or_else(|| self.configs.get_key_value("default"));
        let chain = (found.into_iter()).flat_map(|(name, it)| self.inheritance_chain(name, it));
        let keys = InheritedKeys(chain.flat_map(|declared| &declared.blocks).collect());
        let (read, nearest) = (|| (self.read)(&keys), keys.0.first().copied());
        (nearest.map_or_else(read, |it| it.read_again(read)), nearest)
    }

    /// Each instance's name and settings.
    pub(super) fn resolved(&self) -> impl Iterator<Item = (String, T)> {
        (self.instances()).map(|(name, _)| (name.to_owned(), self.resolve(name).0))
    }
}
