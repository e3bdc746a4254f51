//! The breakers to compare.

use breakerbox::Settings;
use clap::ValueEnum;

use crate::Failure;

#[derive(clap::Args)]
#[command(next_help_heading = "Breakers")]
pub(super) struct Choice {
    /// Presets to compare [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', ignore_case = true)]
    preset: Vec<Preset>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Preset {
    None,
    Default,
    Hystrix,
    Resilience4j,
}

pub(super) struct Contender {
    pub(super) name: String,
    /// `None` stands for no breaker at all.
    pub(super) settings: Option<Settings>,
}

impl Preset {
    fn contender(self) -> Contender {
        let (name, settings) = match self {
            Self::None => ("none", None),
            Self::Default => ("default", Some(Settings::default())),
            Self::Hystrix => ("hystrix", Some(Settings::hystrix())),
            Self::Resilience4j => ("resilience4j", Some(Settings::resilience4j())),
        };
        Contender {
            name: name.into(),
            settings,
        }
    }
}

impl Choice {
    /// At least one.
    pub(super) fn contenders(&self) -> Result<Vec<Contender>, Failure> {
        let presets = if self.preset.is_empty() {
            Preset::value_variants()
        } else {
            &self.preset
        };
        Ok(presets.iter().map(|preset| preset.contender()).collect())
    }
}
