//! A pipeline for each key.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::PolicySet;
use crate::config_error::require;
use crate::registry::Preference;
use crate::report::Reporter;
use crate::{
    BlockingPipeline, Breaker, Bulkhead, ConfigError, DefaultClassifier, Hedge, Pipeline,
    PolicyEvent, RateLimiter, Registry,
};

/// A [`Pipeline`] for each host, tenant or other key, from
/// [`build_keyed`](crate::PipelineBuilder::build_keyed). Clones share their pipelines.
///
/// Keys share nothing, so a key that hangs fills only its own bulkhead, and spends only its own
/// retries. A key's policies are kept beside its breaker in the [`Registry`], and are evicted with
/// the breaker. They have the key as their name. The policies given to the builder count the totals
/// of all keys.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> anyhow::Result<()> {
/// use breakerbox::{Bulkhead, Pipeline, Registry};
///
/// let registry = Registry::new();
/// let hosts = Pipeline::builder().bulkhead(Bulkhead::new(20)?).build_keyed(registry.clone())?;
///
/// let reply = hosts.get("eu.example.com").run(|| async { Err::<(), _>("refused") }).await;
/// assert!(reply.is_err());
/// assert_eq!(registry.get("eu.example.com").failures(), 1);
/// # Ok(()) }
/// ```
pub struct KeyedPipeline<P = Pipeline, C = DefaultClassifier> {
    /// The pipeline to copy for each key. The address of its policies tells these copies from the
    /// copies of another keyed pipeline in the same registry.
    pub(crate) template: Pipeline<C>,
    registry: Registry,
    /// Set if the pipeline is adaptive.
    preference: Option<Arc<Preference>>,
    pipeline: PhantomData<fn() -> P>,
}

impl<P, C: Clone> Clone for KeyedPipeline<P, C> {
    fn clone(&self) -> Self {
        Self {
            template: self.template.clone(),
            registry: self.registry.clone(),
            preference: self.preference.clone(),
            pipeline: PhantomData,
        }
    }
}

impl<C: Clone> KeyedPipeline<Pipeline, C> {
    /// The pipeline of this key, which is created on first use.
    pub fn get(&self, key: &str) -> Pipeline<C> {
        self.pipeline_of(key)
    }

    /// The pipeline that is copied for each key. Its totals cover all keys together.
    pub fn template(&self) -> Pipeline {
        Pipeline::new(Arc::clone(&self.template.policies))
    }
}

impl<C: Clone> KeyedPipeline<BlockingPipeline, C> {
    /// The pipeline of this key, which is created on first use.
    pub fn get(&self, key: &str) -> BlockingPipeline<C> {
        BlockingPipeline(self.pipeline_of(key))
    }
}

impl<P> KeyedPipeline<P> {
    pub(super) fn new(
        template: Pipeline,
        registry: Registry,
        preference: Option<Preference>,
    ) -> Result<Self, ConfigError> {
        let range = "left out of a keyed pipeline, whose breakers come from the registry";
        require(template.breaker().is_none(), "breaker", "set", range)?;
        Ok(Self {
            template,
            registry,
            preference: preference.map(Arc::new),
            pipeline: PhantomData,
        })
    }
}

impl<P, C> KeyedPipeline<P, C> {
    /// Gives [a classifier](Pipeline::with_classifier) to the pipelines of all keys.
    pub fn with_classifier<Other>(self, classifier: Other) -> KeyedPipeline<P, Other> {
        KeyedPipeline {
            template: self.template.with_classifier(classifier),
            registry: self.registry,
            preference: self.preference,
            pipeline: PhantomData,
        }
    }

    /// The registry that holds the keys' breakers.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// [Adds a listener](Pipeline::on_event) to the pipelines of all keys, present and future.
    pub fn on_event(&self, listener: impl Fn(&PolicyEvent<'_>) + Send + Sync + 'static) {
        self.template.on_event(listener);
    }

    fn pipeline_of(&self, key: &str) -> Pipeline<C>
    where
        C: Clone,
    {
        let (template, preference) = (&self.template.policies, self.preference.as_deref());
        let policies = self.registry.attached(key, preference, template, copy_for);
        Pipeline::new(policies).with_classifier(self.template.classifier.clone())
    }
}

fn copy_for(template: &PolicySet, breaker: &Breaker) -> PolicySet {
    let mut copy = template.clone();
    copy.breaker = Some(breaker.clone());
    copy.rate_limiter.iter_mut().for_each(RateLimiter::detach);
    copy.bulkhead.iter_mut().for_each(Bulkhead::detach);
    let mut retry_budget = copy.retry.as_mut().and_then(|retry| retry.budget.as_mut());
    retry_budget.iter_mut().for_each(|budget| budget.detach());
    if let Some(Hedge {
        budget: Some(budget),
        earns,
        ..
    }) = &mut copy.hedge
    {
        match retry_budget {
            // The hedge shares the retry's budget in the template, so it does in the copy too.
            Some(shared) if !*earns => budget.share_tokens_of(shared),
            _ => budget.detach(),
        }
    }
    copy.visit_reporters(&breaker.name().into(), Reporter::name_for_key);
    copy.share_timeout();
    copy
}

impl<P, C> fmt::Debug for KeyedPipeline<P, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedPipeline")
            .field("template", &self.template)
            .field("registry", &self.registry)
            .finish()
    }
}
