//! The three ways to describe breakers and pipelines, and how they combine.

mod hystrix;
mod inheritance;
mod native;
mod native_pipeline;
mod resilience4j;
mod resilience4j_breaker;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use breakerbox::{Breaker, ConfigError, Registry, Settings};

use crate::pipeline::PipelineConfig;
use crate::source::scalar::{count, spell};
use crate::source::{Node, Source, relaxed, shorten, similarity};
use crate::{BreakerConfig, Config};

pub use hystrix::Hystrix;
pub use native::settings as native_settings;
pub use resilience4j::Resilience4j;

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

/// The breakers and pipelines of all dialects. On one name, breakerbox's keys beat
/// Resilience4j's, which beat Hystrix's.
pub struct Dialects<'a> {
    source: &'a Source,
    pub resilience4j: Resilience4j<'a>,
    pub hystrix: Hystrix<'a>,
    pub breakers: BTreeMap<String, BreakerConfig>,
    pub pipelines: BTreeMap<String, PipelineConfig>,
    /// `breakerbox.registry.defaults`
    own_defaults: Option<Settings>,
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
            own_defaults: None,
            capacity: None,
            timed: false,
        };
        let own = root.get("breakerbox");
        let registry = own.get("registry");
        let defaults = registry.get("defaults");
        dialects.own_defaults =
            (defaults.is_set()).then(|| native::settings(&defaults, Settings::default()));
        defaults.reject_unknown_keys();
        let mut declarations = dialects.read_breakers(&own.get("breakers"));
        let pipelines = own.get("pipelines");
        let adaptive = dialects.read_adaptive(&pipelines, &mut declarations);
        dialects.read_pipelines(&pipelines, &adaptive);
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
        warn_of_lookalikes(&declarations);
        warn_of_strays(&root);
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
                    "has no room for the {declared} declared breakers; raise it"
                ));
            }
            Ok(capacity)
        });
        node.reject_unknown_keys();
    }

    /// Returns where each breaker is declared.
    fn read_breakers(&mut self, own: &Node<'a>) -> BTreeMap<String, Node<'a>> {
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
                command.warn("Resilience4j's breaker of this name is used instead; remove one");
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

    /// Returns the pipelines that are adaptive, and declares a breaker for each that is given none.
    fn read_adaptive(
        &mut self,
        pipelines: &Node<'a>,
        declarations: &mut BTreeMap<String, Node<'a>>,
    ) -> HashSet<&'a str> {
        let mut adaptive = HashSet::new();
        for (name, node) in pipelines.named() {
            if !node.get("adaptive").is_true() {
                continue;
            }
            adaptive.insert(name);
            if !node.get("breaker").is_set() && !self.breakers.contains_key(name) {
                check_name(name, &node);
                self.breakers
                    .insert(name.to_owned(), BreakerConfig::new(Settings::adaptive()));
                declarations.insert(name.to_owned(), node);
            }
        }
        adaptive
    }

    fn read_pipelines(&mut self, own: &Node<'a>, adaptive: &HashSet<&str>) {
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
            native_pipeline::overlay(&node, adaptive.contains(name), pipeline, &self.breakers);
            match node.get("breaker").is_set() {
                true => declarations.remove(name),
                false => declarations.insert(name, node),
            };
        }
        declarations.retain(|name, _| self.pipelines[*name].breaker.is_none());
        self.warn_of_missed_breakers(&declarations);
    }

    /// Finds pipelines that have no breaker only because they are not spelt as it is.
    fn warn_of_missed_breakers(&self, pipelines: &BTreeMap<&str, Node<'_>>) {
        // Comparing every name with every other would take too long in a huge file.
        const MAX_COMPARISONS: usize = 100_000;
        let names = || self.breakers.keys().map(String::as_str);
        let spellings: HashMap<_, _> = names().map(|name| (relaxed(name), name)).collect();
        for (name, node) in pipelines {
            let mut candidates = names().take(MAX_COMPARISONS / pipelines.len());
            let meant = spellings.get(&relaxed(name)).copied();
            let meant = meant.or_else(|| candidates.find(|known| is_misspelt(name, known)));
            if let Some(meant) = meant.map(shorten) {
                let name = shorten(name);
                node.warn(format!(
                    "the pipeline \"{name}\" has no breaker; to use \"{meant}\", spell both alike, \
                     or else set breakerbox.pipelines.{name}.breaker to off"
                ));
            }
        }
    }

    /// What one of our own breakers has before any keys of its own.
    pub fn own_breaker(&self) -> BreakerConfig {
        BreakerConfig::new(self.own_defaults.clone().unwrap_or_default())
    }

    /// Warns at `node` if a probe that takes `call` (`None`: any time) would be given up on.
    pub fn check_half_open_timeout(&self, breaker: &str, call: Option<Duration>, node: &Node<'_>) {
        let found = self.breakers.get(breaker);
        let limit = found.and_then(|found| found.settings.half_open_timeout());
        if let Some(limit) = limit.filter(|limit| call.is_none_or(|call| *limit < call)) {
            node.warn(format!(
                "the half-open timeout of \"{}\" ({}) is shorter than a call may take ({}), so slow \
                 probes that succeed cannot close it; lengthen the one or shorten the other",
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
                .own_defaults
                .or(default.map(|breaker| breaker.settings))
                .unwrap_or_default(),
            pipelines: self.pipelines,
            capacity: self.capacity,
            timed: self.timed,
        }
    }
}

/// What the library built. If it refused, its reason is reported at `node`.
pub fn accepted<T>(built: Result<T, ConfigError>, node: &Node<'_>) -> Option<T> {
    let reason = |error: ConfigError| error.to_string().replace('_', "-");
    let report = |error| node.error(reason(error) + "; change the key that sets it");
    built.map_err(report).ok()
}

fn validated(settings: Settings, node: &Node<'_>) -> Option<Settings> {
    accepted(settings.validate(), node).map(|()| settings)
}

/// Reports a name that the library would not give a breaker.
pub fn check_name(name: &str, node: &Node<'_>) {
    if let Err(error) = Breaker::builder().name(name).build() {
        node.error(format!("the breaker's {error}; rename it"));
    }
}

fn warn_of_lookalikes(declarations: &BTreeMap<String, Node<'_>>) {
    let mut spellings = HashMap::new();
    for (name, node) in declarations {
        if let Some(other) = spellings.insert(relaxed(name), name) {
            let other = shorten(other);
            node.warn(format!(
                "this is another breaker than \"{other}\"; if one is meant, spell both alike"
            ));
        }
    }
}

/// Whether `name` differs from `known` by one typo, or by two if the name is long.
fn is_misspelt(name: &str, known: &str) -> bool {
    let start = |name| relaxed(name).chars().take(40).collect::<String>();
    let (name, known) = (start(name), start(known));
    let allowed = (known.len() / 4).min(1 + known.len() / 12).min(2);
    name.len().abs_diff(known.len()) <= allowed
        && (1..=allowed).contains(&strsim::osa_distance(&name, &known))
}

/// Finds settings that are meant for us but would pass for another program's.
fn warn_of_strays(root: &Node<'_>) {
    const ROOTS: [&str; 3] = ["breakerbox", "resilience4j", "hystrix"];
    let is_near = |name, known| (0.8..1.0).contains(&similarity(name, known));
    for (name, node) in root.named() {
        if let Some(known) = ROOTS.into_iter().find(|known| is_near(name, known)) {
            node.warn(format!(
                "unknown key, ignored; the nearest known key is {known}"
            ));
        }
    }
    let spring = root.get("spring");
    for parent in [spring.get("cloud"), spring.get("cloud.gateway"), spring] {
        for known in ROOTS {
            let stray = parent.get(known);
            if stray.is_set() {
                stray.warn(format!("ignored here; move {known} to the top level"));
            }
        }
    }
}
