//! A registry and pipelines, built from a [`Config`].

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use breakerbox::internals::report::PolicyListener;
use breakerbox::{
    BlockingPipeline, ManualClock, Observable, Pipeline, PipelineBuilder, PolicyEvent, Registry,
    RegistryBuilder, Timer,
};

use crate::source::{nearest, shorten};
use crate::{Config, Error, Problem};

/// How many breakers the registry holds besides the declared breakers, unless the files set a
/// capacity.
const SPARE_CAPACITY: u32 = 10_000;

type SetTimer = dyn Fn(PipelineBuilder) -> PipelineBuilder + Send + Sync;

/// The breakers and pipelines of a set of files, ready for calls. Clones share their state.
#[derive(Clone)]
pub struct Policies {
    registry: Registry,
    pipelines: BTreeMap<String, PipelineBuilder>,
    /// Kept apart from the builders, since a blocking pipeline takes no timer.
    set_timer: Arc<SetTimer>,
    warnings: Vec<Problem>,
}

impl Config {
    /// Builds the breakers and pipelines. Each call builds new policies, with state of their own.
    ///
    /// With the `tokio` feature, all the policies follow `tokio::time::pause`.
    ///
    /// # Errors
    ///
    /// The files have errors; [`Error::problems`] lists them.
    pub fn build(&self) -> Result<Policies, Error> {
        // Use tokio's clock only where it can be paused. Elsewhere the system's clock tells the
        // same time, and is cheaper.
        #[cfg(feature = "tokio")]
        if breakerbox::internals::tokio_can_pause() {
            return self.assemble(Some(breakerbox::TokioTimer::new()));
        }
        self.assemble(None::<ManualClock>)
    }

    /// Like [`build`](Self::build), but every policy uses this timer: a [`ManualClock`] in tests,
    /// or the timer of a runtime other than tokio.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build).
    pub fn build_with_timer(&self, timer: impl Timer + Clone) -> Result<Policies, Error> {
        self.assemble(Some(timer))
    }

    fn assemble<T: Timer + Clone>(&self, timer: Option<T>) -> Result<Policies, Error> {
        if self.has_errors() {
            return Err(Error::in_files(self.problems.clone()));
        }
        let declared = u32::try_from(self.breakers.len()).unwrap_or(u32::MAX);
        let capacity = (self.capacity).unwrap_or(declared.saturating_add(SPARE_CAPACITY));
        let registry = Registry::builder()
            .defaults(self.default_settings.clone())
            .capacity(capacity)
            .timed(self.timed);
        let registry = timer.iter().cloned().fold(registry, RegistryBuilder::clock);
        let registry = registry.build().map_err(Error::new)?;
        for (name, config) in &self.breakers {
            let breaker = registry
                .configure(name, config.settings.clone())
                .map_err(Error::new)?;
            breaker.configure_mode(config.mode);
        }
        let mut pipelines = BTreeMap::new();
        for (name, config) in &self.pipelines {
            let mut pipeline = config.builder(name, timer.as_ref()).map_err(Error::new)?;
            if let Some(breaker) = &config.breaker {
                pipeline = pipeline.breaker(registry.get(breaker));
            }
            pipelines.insert(name.clone(), pipeline.share_totals().map_err(Error::new)?);
        }
        Ok(Policies {
            registry,
            pipelines,
            set_timer: Arc::new(move |pipeline| {
                timer.iter().cloned().fold(pipeline, PipelineBuilder::timer)
            }),
            warnings: self.problems.clone(),
        })
    }
}

impl Policies {
    /// The registry with the declared breakers. Other names get the default settings.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// The async pipeline of this name. All pipelines that are returned for one name share their
    /// state.
    ///
    /// # Errors
    ///
    /// No pipeline has this name. Or the pipeline has to sleep, and has neither the `tokio` feature
    /// nor a [timer](Config::build_with_timer).
    pub fn pipeline(&self, name: &str) -> Result<Pipeline, Error> {
        let built = (self.set_timer)(self.builder(name)?).build();
        built.map_err(|error| Error::new(format!("pipeline \"{}\": {error}", shorten(name))))
    }

    /// The pipeline of this name, for blocking calls. It shares its state with the async pipeline
    /// of the same name.
    ///
    /// # Errors
    ///
    /// No pipeline has this name. Or the pipeline has a deadline, a hedge or a timeout, which
    /// cannot interrupt a blocking call.
    pub fn blocking_pipeline(&self, name: &str) -> Result<BlockingPipeline, Error> {
        self.builder(name)?.build_blocking().map_err(|error| {
            let (name, setting) = (shorten(name), error.setting());
            Error::new(format!(
                "pipeline \"{name}\": {error}; set breakerbox.pipelines.{name}.{setting} to off"
            ))
        })
    }

    /// The names that have a pipeline, sorted.
    pub fn pipeline_names(&self) -> impl Iterator<Item = &str> {
        self.pipelines.keys().map(String::as_str)
    }

    /// [Adds a listener](Pipeline::on_event) to every pipeline, including pipelines that were
    /// returned earlier.
    pub fn on_event(&self, listener: impl Fn(&PolicyEvent<'_>) + Send + Sync + 'static) {
        let listener: PolicyListener = Arc::new(listener);
        (self.pipelines.values()).for_each(|pipeline| pipeline.preview().listen(&listener));
    }

    /// The warnings about settings that are ignored or may surprise. Log them when the program
    /// starts.
    pub fn warnings(&self) -> &[Problem] {
        &self.warnings
    }

    fn builder(&self, name: &str) -> Result<PipelineBuilder, Error> {
        self.pipelines.get(name).cloned().ok_or_else(|| {
            let near = nearest(name, self.pipeline_names())
                .map(|near| format!(", or use \"{}\"", shorten(near)));
            Error::new(format!(
                "there is no pipeline \"{}\"; declare it under breakerbox.pipelines{}",
                shorten(name),
                near.unwrap_or_default()
            ))
        })
    }
}

impl Observable for Policies {
    fn pipelines(&self) -> Vec<Pipeline> {
        Vec::from_iter(self.pipelines.values().map(PipelineBuilder::preview))
    }
}

impl fmt::Debug for Policies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policies")
            .field("registry", &self.registry)
            .field("pipelines", &self.pipelines.keys())
            .finish_non_exhaustive()
    }
}
