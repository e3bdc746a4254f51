//! Reads breakers and pipelines in three dialects (breakerbox's, Resilience4j's and Hystrix's), and
//! combines them.

mod hystrix;
mod misspellings;
mod native;
mod native_pipeline;
mod resilience4j;
mod validation;

use std::collections::BTreeMap;
use std::time::Duration;

use breakerbox::{Registry, Settings};

use crate::pipeline::PipelineConfig;
use crate::source::scalar::{count, spell};
use crate::source::{Node, Source, shorten};
use crate::{BreakerConfig, Config};
use misspellings::{warn_of_misplaced_keys, warn_of_missed_breakers, warn_of_similar_names};

pub use hystrix::Hystrix;
pub use native::settings as native_settings;
pub use resilience4j::Resilience4j;
pub use validation::{accepted, check_name};

/// The keys under `breakerbox` that only the gateway reads.
pub const GATEWAY_KEYS: &[&str] = &[
    "listen",
    "tls",
    "workers",
    "access-log",
    "limits",
    "upstream",
    "trusted-proxies",
    "admin",
    "fleet",
    "cors",
    "jwt",
    "services",
    "service-template",
    "fallbacks",
    "key-resolvers",
    "ignore-filters",
    "ignore-settings",
    "default-filters",
    "routes",
];

/// The node that declares each breaker, by the breaker's name.
type Declarations<'a> = BTreeMap<String, Node<'a>>;

/// The breakers and pipelines of all dialects. For one name, breakerbox's keys override
/// Resilience4j's keys, which override Hystrix's keys.
pub struct Dialects<'a> {
    source: &'a Source,
    pub resilience4j: Resilience4j<'a>,
    pub hystrix: Hystrix<'a>,
    pub breakers: BTreeMap<String, BreakerConfig>,
    pub pipelines: BTreeMap<String, PipelineConfig>,
    /// `breakerbox.registry.defaults`
    registry_defaults: Option<Settings>,
    capacity: Option<u32>,
    timed: bool,
}

impl<'a> Dialects<'a> {
    pub fn read(source: &'a Source) -> Self {
        let root = source.root();
        let mut dialects = Self {
            source,
            resilience4j: Resilience4j::read(&root.get("resilience4j")),
            hystrix: Hystrix::read(&root.get("hystrix")),
            breakers: BTreeMap::new(),
            pipelines: BTreeMap::new(),
            registry_defaults: None,
            capacity: None,
            timed: false,
        };
        let own = root.get("breakerbox");
        let registry = own.get("registry");
        let defaults = registry.get("defaults");
        dialects.registry_defaults =
            (defaults.is_set()).then(|| native::settings(&defaults, Settings::default()));
        defaults.reject_unknown_keys();
        let mut declarations = dialects.read_breakers(&own.get("breakers"));
        let pipelines = own.get("pipelines");
        dialects.add_adaptive_breakers(&pipelines, &mut declarations);
        dialects.read_pipelines(&pipelines);
        dialects.read_registry(&registry);
        own.accept(GATEWAY_KEYS);
        own.reject_unknown_keys();

        for pipeline in dialects.pipelines.values() {
            if let (Some(breaker), Some(timeout)) = (&pipeline.breaker, pipeline.timeout)
                && let Some(node) = declarations.get(breaker)
            {
                dialects.check_half_open_timeout(breaker, Some(timeout), node);
            }
        }
        warn_of_similar_names(&declarations);
        warn_of_misplaced_keys(&root);
        dialects
    }

    fn read_registry(&mut self, node: &Node<'_>) {
        self.timed = node.get("timed").is_true();
        let declared = self.breakers.len();
        self.capacity = node.get("capacity").parse(|text| {
            let capacity = count(text)?;
            Registry::builder()
                .capacity(capacity)
                .build()
                .map_err(|error| format!("is not allowed ({error})"))?;
            if (capacity as usize) < declared {
                return Err(format!(
                    "is less than the {declared} declared breakers; raise the capacity"
                ));
            }
            Ok(capacity)
        });
        node.reject_unknown_keys();
    }

    fn read_breakers(&mut self, own: &Node<'a>) -> Declarations<'a> {
        let mut declarations = BTreeMap::new();
        for (name, node) in self.hystrix.commands() {
            self.breakers
                .insert(name.to_owned(), self.hystrix.breaker(name));
            declarations.insert(name.to_owned(), node.clone());
        }
        for (name, node) in self.resilience4j.breaker_instances() {
            self.breakers
                .insert(name.to_owned(), self.resilience4j.breaker(name));
            if let Some(command) = declarations.insert(name.to_owned(), node.clone()) {
                command.warn(
                    "Resilience4j's breaker of this name is used instead; remove one of the two",
                );
            }
        }
        for (name, node) in own.named() {
            let inherited = self.breakers.remove(name);
            let breaker = native::breaker(&node, inherited.unwrap_or_else(|| self.own_breaker()));
            self.breakers.insert(name.to_owned(), breaker);
            declarations.insert(name.to_owned(), node);
        }
        for (name, node) in &declarations {
            check_name(name, node);
        }
        declarations
    }

    /// Declares a breaker for each adaptive pipeline that has no breaker.
    fn add_adaptive_breakers(&mut self, pipelines: &Node<'a>, declarations: &mut Declarations<'a>) {
        for (name, node) in pipelines.named() {
            let has_breaker = node.get("breaker").is_set() || self.breakers.contains_key(name);
            if node.get("adaptive").is_true() && !has_breaker {
                check_name(name, &node);
                self.breakers
                    .insert(name.to_owned(), BreakerConfig::new(Settings::adaptive()));
                declarations.insert(name.to_owned(), node);
            }
        }
    }

    fn read_pipelines(&mut self, own: &Node<'a>) {
        for (name, _) in self.hystrix.commands() {
            self.pipelines
                .insert(name.to_owned(), self.hystrix.pipeline(name));
        }
        self.resilience4j.add_to(&mut self.pipelines);
        for name in self.breakers.keys() {
            self.pipelines.entry(name.clone()).or_default().breaker = Some(name.clone());
        }
        let others = self.resilience4j.other_instances();
        let mut declarations = BTreeMap::from_iter(others.map(|(name, node)| (name, node.clone())));
        for (name, node) in own.named() {
            let pipeline = self.pipelines.entry(name.to_owned()).or_default();
            native_pipeline::overlay(&node, pipeline, &self.breakers);
            match node.get("breaker").is_set() {
                true => declarations.remove(name),
                false => declarations.insert(name, node),
            };
        }
        declarations.retain(|name, _| self.pipelines[*name].breaker.is_none());
        warn_of_missed_breakers(&self.breakers, &declarations);
    }

    /// The settings that a breaker under `breakerbox.breakers` starts from.
    pub fn own_breaker(&self) -> BreakerConfig {
        BreakerConfig::new(self.registry_defaults.clone().unwrap_or_default())
    }

    /// Warns at `node` if the breaker's half-open timeout is shorter than `call`, the longest time
    /// that a call may take. `None` means that calls have no time limit.
    pub fn check_half_open_timeout(&self, breaker: &str, call: Option<Duration>, node: &Node<'_>) {
        let found = self.breakers.get(breaker);
        let limit = found.and_then(|found| found.settings.half_open_timeout());
        if let Some(limit) = limit.filter(|limit| call.is_none_or(|call| *limit < call)) {
            node.warn(format!(
                "the half-open timeout of \"{}\" ({}) is shorter than a call may take ({}), so slow \
                 probes that succeed cannot close the circuit; lengthen the half-open timeout, or \
                 shorten the call's timeout",
                shorten(breaker),
                spell(limit),
                call.map_or_else(|| "no limit".to_owned(), spell),
            ));
        }
    }

    pub fn into_config(self) -> Config {
        let default = self
            .resilience4j
            .default_breaker()
            .or_else(|| self.hystrix.default_breaker());
        Config {
            problems: self.source.problems(),
            files: self.source.files.clone(),
            profiles: self.source.profiles.clone(),
            breakers: self.breakers,
            default_settings: self
                .registry_defaults
                .or(default.map(|breaker| breaker.settings))
                .unwrap_or_default(),
            pipelines: self.pipelines,
            capacity: self.capacity,
            timed: self.timed,
        }
    }
}
