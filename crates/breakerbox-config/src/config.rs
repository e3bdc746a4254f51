//! The settings that result from the files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use breakerbox::{Mode, Settings};

use crate::Problem;
use crate::pipeline::PipelineConfig;

/// The result of [`Loader::load`](crate::Loader::load). If the files have errors, this holds as
/// much as could be resolved.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Every error and warning, by file and line.
    pub problems: Vec<Problem>,
    /// The files on disk that were read, or should have been read. Watch these files for changes.
    pub files: Vec<PathBuf>,
    /// The active profiles.
    pub profiles: Vec<String>,
    /// The breakers by name.
    pub breakers: BTreeMap<String, BreakerConfig>,
    /// The settings of breakers that are not declared. They come from
    /// `breakerbox.registry.defaults`, or else from Resilience4j's or Hystrix's `default`, or else
    /// from the library.
    pub default_settings: Settings,
    /// The pipelines by name. Each declared breaker has a pipeline.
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

/// The configuration of one breaker.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BreakerConfig {
    /// The breaker's settings, which are valid.
    pub settings: Settings,
    /// The mode that the breaker starts in.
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
