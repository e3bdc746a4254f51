//! The policies to compare.

use std::collections::BTreeMap;
use std::path::PathBuf;

use breakerbox::{Mode, Settings};
use breakerbox_config::{Config, Loader};
use breakerbox_gateway::GatewayConfig;
use clap::{ValueEnum, value_parser};

use super::routes::{RouteLookup, RulesByRoute};
use crate::output::{CommandError, show_problems};
use crate::text::printable;

const MAX_FROM_CONFIG: usize = 100;

#[derive(clap::Args)]
#[command(next_help_heading = "Breakers")]
pub(super) struct ContenderOptions {
    /// Presets to compare; none is no breaker at all [default: all; the last two only
    /// for scenarios with workers; for random traffic default, adaptive and adaptive-pipeline]
    #[arg(long, value_name = "NAME", value_delimiter = ',', ignore_case = true)]
    preset: Vec<Preset>,
    /// Fixed bulkheads to compare too, each given as the calls that a client may have in flight
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = value_parser!(u32).range(1..))]
    bulkhead: Vec<u32>,
    /// A config file whose breakers are compared too; later files overlay earlier ones
    #[arg(long, value_name = "FILE")]
    config: Vec<PathBuf>,
    /// A profile of the config files
    #[arg(long, value_name = "NAME", requires = "config")]
    profile: Vec<String>,
    /// Breakers of the config files to compare [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "config")]
    breaker: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Preset {
    None,
    Default,
    Hystrix,
    Resilience4j,
    Adaptive,
    AdaptivePipeline,
    SizedBulkhead,
}

#[derive(Clone, Copy)]
pub(super) enum BulkheadKind {
    Adaptive,
    Fixed(u32),
    /// Twice the dependency's usual workers, divided among the clients.
    Sized,
}

pub(super) struct Contender {
    pub(super) name: String,
    /// `None` stands for no breaker at all.
    pub(super) settings: Option<Settings>,
    pub(super) limit: Option<BulkheadKind>,
    /// The rules of the routes that use this breaker, if any route does.
    pub(super) guarded: Option<RulesByRoute>,
}

impl Preset {
    pub(super) fn contender(self) -> Contender {
        let (settings, limit) = match self {
            Self::None => (None, None),
            Self::Default => (Some(Settings::default()), None),
            Self::Hystrix => (Some(Settings::hystrix()), None),
            Self::Resilience4j => (Some(Settings::resilience4j()), None),
            Self::Adaptive => (Some(Settings::adaptive()), None),
            Self::AdaptivePipeline => (Some(Settings::adaptive()), Some(BulkheadKind::Adaptive)),
            Self::SizedBulkhead => (None, Some(BulkheadKind::Sized)),
        };
        let value = self.to_possible_value().expect("no preset is hidden");
        Contender {
            name: value.get_name().into(),
            settings,
            limit,
            guarded: None,
        }
    }
}

/// The kind of traffic, which decides the presets that run unless some are chosen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TrafficKind {
    Outages,
    Workers,
    Random,
}

impl ContenderOptions {
    /// Loads the config as `check` does. Errors that concern only the gateway do not stop a simulation.
    pub(super) fn load_config(&self) -> Result<Option<GatewayConfig>, CommandError> {
        if self.config.is_empty() {
            return Ok(None);
        }
        let loader = self.config.iter().fold(Loader::new(), Loader::file);
        let loader = self.profile.iter().fold(loader, Loader::profile);
        let config = loader.load_gateway::<GatewayConfig>();
        if let Err(failure) = show_problems(&config.base.problems, "the config") {
            if loader.load().has_errors() {
                return Err(failure);
            }
            eprintln!(
                "warning: the gateway would refuse this config; routes with errors are left out, \
                 so a breaker that only they name gets every call, without their statuses and time limits"
            );
        }
        Ok(Some(config))
    }

    /// Returns at least one contender.
    pub(super) fn contenders(
        &self,
        kind: TrafficKind,
        config: Option<&GatewayConfig>,
        routes: &RouteLookup<'_>,
    ) -> Result<Vec<Contender>, CommandError> {
        let presets = match (&self.preset[..], kind) {
            ([], TrafficKind::Random) => {
                &[Preset::Default, Preset::Adaptive, Preset::AdaptivePipeline]
            }
            ([], _) => Preset::value_variants(),
            (chosen, _) => chosen,
        };
        let has_workers = kind != TrafficKind::Outages;
        let mut contenders: Vec<_> = presets.iter().map(|preset| preset.contender()).collect();
        if !has_workers && self.preset.is_empty() {
            contenders.retain(|contender| contender.limit.is_none());
        }
        if !has_workers && self.preset.contains(&Preset::SizedBulkhead) {
            let message =
                "sized-bulkhead needs a scenario with workers; give a size with --bulkhead";
            return Err(CommandError::Usage(message.into()));
        }
        contenders.extend(self.bulkhead.iter().map(|calls| Contender {
            name: format!("bulkhead of {calls}"),
            settings: None,
            limit: Some(BulkheadKind::Fixed(*calls)),
            guarded: None,
        }));
        let Some(config) = config else {
            return Ok(contenders);
        };
        let mut by_breaker = routes.by_breaker();
        for (mut name, settings) in self.configured(&config.base)? {
            let guarded = by_breaker.remove(name.as_str());
            if Preset::from_str(&name, false).is_ok() {
                name += " (config)";
            }
            contenders.push(Contender {
                name,
                settings: Some(settings),
                limit: None,
                guarded,
            });
        }
        Ok(contenders)
    }

    fn configured(&self, config: &Config) -> Result<BTreeMap<String, Settings>, CommandError> {
        let mut breakers = BTreeMap::new();
        // The default settings are compared only if the config declares no breaker, or `--breaker` asks for them.
        let are_meant = config.breakers.is_empty() || !self.breaker.is_empty();
        if are_meant && config.default_settings != Settings::default() {
            breakers.insert("default".to_owned(), config.default_settings.clone());
        }
        for (name, breaker) in config.breakers.clone() {
            if breaker.mode != Mode::Auto && self.wants(&name) {
                eprintln!(
                    "warning: {} starts as {}, but is simulated as {}",
                    printable(&name),
                    breaker.mode,
                    Mode::Auto
                );
            }
            breakers.insert(name, breaker.settings);
        }
        if breakers.is_empty() {
            return Err(CommandError::Input("the config has no breakers; declare one under breakerbox.breakers, or pass --profile".into()));
        }
        let is_unknown = |name: &&String| !breakers.contains_key(*name);
        if let Some(unknown) = self.breaker.iter().find(is_unknown) {
            let known = Vec::from_iter(breakers.keys().take(MAX_FROM_CONFIG).cloned()).join(", ");
            let message = format!("the config has no breaker called \"{unknown}\"; it has {known}");
            return Err(CommandError::Input(printable(&message)));
        }
        breakers.retain(|name, _| self.wants(name));
        if breakers.len() > MAX_FROM_CONFIG {
            return Err(CommandError::Input(format!(
                "{} breakers are over the limit of {MAX_FROM_CONFIG}; choose some with --breaker",
                breakers.len()
            )));
        }
        Ok(breakers)
    }

    fn wants(&self, name: &str) -> bool {
        self.breaker.is_empty() || self.breaker.iter().any(|wanted| wanted == name)
    }
}
