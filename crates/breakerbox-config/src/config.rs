//! What the files come to.

use std::collections::BTreeMap;
use std::path::PathBuf;

use breakerbox::{Mode, Settings};

use crate::Problem;
use crate::pipeline::PipelineConfig;

/// What [`Loader::load`](crate::Loader::load) found. With errors, it is as much as could be resolved.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Every error and warning, by file and line.
    pub problems: Vec<Problem>,
    /// The files on disk that were read, or should have been: the ones to watch for changes.
    pub files: Vec<PathBuf>,
    /// The active profiles.
    pub profiles: Vec<String>,
    /// The breakers by name.
    pub breakers: BTreeMap<String, BreakerConfig>,
    /// The settings for other names: `breakerbox.registry.defaults`, Resilience4j's or Hystrix's
    /// `default`, or the library's.
    pub default_settings: Settings,
    /// Each declared breaker has one.
    #[doc(hidden)]
    pub pipelines: BTreeMap<String, PipelineConfig>,
    pub(crate) capacity: Option<u32>,
    pub(crate) timed: bool,
}

impl Config {
    /// Whether any problem is an error.
    pub fn has_errors(&self) -> bool {
        self.problems.iter().any(Problem::is_error)
    }
}

/// One breaker.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BreakerConfig {
    /// Its settings, which are valid.
    pub settings: Settings,
    /// The mode that it starts in.
    pub mode: Mode,
}

impl BreakerConfig {
    pub(crate) fn new(settings: Settings) -> Self {
        Self {
            settings,
            mode: Mode::Auto,
        }
    }
}
